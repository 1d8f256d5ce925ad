target_compile_options(agent_zendmm PRIVATE -mcx16 -mprfchw)
