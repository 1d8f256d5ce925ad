# The page that flame_graph.c fills in.
sonde_embed(flame_graph_page ${CMAKE_CURRENT_LIST_DIR}/flame_graph.html)

# The messages of pprof. They are made while configuring, so that the lint finds them unbuilt.
set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated}/fresh)
execute_process(COMMAND protoc-c --c_out=${generated}/fresh pprof.proto
  WORKING_DIRECTORY ${CMAKE_CURRENT_LIST_DIR} RESULT_VARIABLE failure)
if(failure)
  message(FATAL_ERROR "protoc-c failed or is missing. Run scripts/install-packages build.")
endif()
# Only a change is copied, or each configuring would link sonde again.
foreach(file pprof.pb-c.c pprof.pb-c.h)
  file(COPY_FILE ${generated}/fresh/${file} ${generated}/${file} ONLY_IF_DIFFERENT)
endforeach()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/pprof.proto)
target_sources(sonde_core PRIVATE ${generated}/pprof.pb-c.c)
target_include_directories(sonde_core PRIVATE ${generated})
