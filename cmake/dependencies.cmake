# The libraries that sonde links, as one interface target.
find_package(Threads REQUIRED)
add_library(sonde_dependencies INTERFACE)

# Loading a library slows every start, so small ones that few runs use are linked in if they can be.
set(linked_in iberty jansson event_extra event_core protobuf-c)
foreach(name bpf dw elf Zydis ${linked_in} deflate lzma zstd z)
  if(name IN_LIST linked_in)
    find_library(SONDE_LINK_${name} NAMES lib${name}.a ${name})
  else()
    find_library(SONDE_LINK_${name} ${name})
  endif()
  if(NOT SONDE_LINK_${name})
    message(FATAL_ERROR "lib${name} is missing. Run scripts/install-packages build.")
  endif()
  list(APPEND libraries ${SONDE_LINK_${name}})
endforeach()
set(SONDE_LIBRARIES "${libraries}" CACHE INTERNAL "In link order, for tests that link sonde_core")
target_link_libraries(sonde_dependencies INTERFACE ${libraries} Threads::Threads m)
