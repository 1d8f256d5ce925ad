sonde_agent(heap
  agents/heap/hooks.c agents/heap/objects.c agents/heap/pages.c agents/heap/query.c
  agents/heap/sample.c agents/heap/send.c agents/heap/walk.c agents/arch/x86_64/heap_thunks.S src/abi/cfi.c)
target_compile_options(agent_heap PRIVATE -mgeneral-regs-only -mcx16 -mprfchw)
target_sources(agent_heap PRIVATE agents/heap/frames_end.S) # must be linked last
