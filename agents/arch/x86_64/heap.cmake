target_sources(agent_heap PRIVATE agents/arch/x86_64/heap_thunks.S)
target_compile_options(agent_heap PRIVATE -mcx16 -mprfchw)
