# Each tests/unit/NAME_test.c is a cmocka program, built by the target unit_tests.
add_custom_target(unit_tests)
file(GLOB unit_sources CONFIGURE_DEPENDS tests/unit/*_test.c)
foreach(source ${unit_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} EXCLUDE_FROM_ALL ${source})
  target_link_libraries(${name} PRIVATE sonde_core cmocka)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY unit)
  add_dependencies(unit_tests ${name})
endforeach()
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  target_compile_options(leaks_test PRIVATE -mcx16) # it writes to a ring, as an agent does
endif()
