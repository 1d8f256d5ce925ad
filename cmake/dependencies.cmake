# The libraries that sonde links, as one interface target.
find_package(Threads REQUIRED)
add_library(sonde_dependencies INTERFACE)

foreach(name bpf dw elf Zydis iberty jansson event_extra event_core protobuf-c lzma zstd deflate z)
  find_library(SONDE_LIBRARY_${name} ${name})
  if(NOT SONDE_LIBRARY_${name})
    message(FATAL_ERROR "lib${name} is missing. Run scripts/install-packages build.")
  endif()
  target_link_libraries(sonde_dependencies INTERFACE ${SONDE_LIBRARY_${name}})
endforeach()
target_link_libraries(sonde_dependencies INTERFACE Threads::Threads m)
