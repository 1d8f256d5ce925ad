sonde_agent(heap
  agents/heap/hooks.c agents/heap/layouts.c agents/heap/objects.c agents/heap/pages.c
  agents/heap/query.c agents/heap/sample.c agents/heap/send.c agents/heap/walk.c src/abi/cfi.c)
target_compile_options(agent_heap PRIVATE -mgeneral-regs-only)
include(agents/arch/${CMAKE_SYSTEM_PROCESSOR}/heap.cmake)
target_sources(agent_heap PRIVATE agents/heap/frames_end.S) # must be linked last
