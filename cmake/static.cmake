# sonde-static: the same objects, linked with static libraries. scripts/build-static prepares it.
set(SONDE_STATIC_ZYDIS "" CACHE FILEPATH "libZydis.a, for the target sonde-static")
if(SONDE_STATIC_ZYDIS)
  add_executable(sonde-static EXCLUDE_FROM_ALL $<TARGET_OBJECTS:sonde> $<TARGET_OBJECTS:sonde_core>)
  set_target_properties(sonde-static PROPERTIES LINKER_LANGUAGE C)
  add_dependencies(sonde-static sonde)
  target_link_options(sonde-static PRIVATE -static -s)
  target_link_libraries(sonde-static PRIVATE
    bpf dw elf ${SONDE_STATIC_ZYDIS} iberty jansson event_extra event_core
    protobuf-c z lzma bz2 zstd deflate m Threads::Threads)
endif()
