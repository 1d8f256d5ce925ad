file(GLOB zendmm_agent_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c)
sonde_agent(zendmm ${zendmm_agent_sources})
include(${CMAKE_CURRENT_LIST_DIR}/arch/${CMAKE_SYSTEM_PROCESSOR}/options.cmake)
