file(GLOB_RECURSE java_agent_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.[cS])
sonde_agent(java ${java_agent_sources})

# The JVM's own loader binds it to whichever libc is there. It stays, as stubs may be in use.
target_link_options(agent_java PRIVATE LINKER:-z,undefs,-z,now,-z,nodelete)
target_compile_options(agent_java PRIVATE -fno-plt -fno-tree-vectorize)
