file(GLOB php_agent_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c)
sonde_agent(php ${php_agent_sources})
