# sonde_agent(NAME SOURCE...) builds an agent that src/inject/agent.h can load, and embeds it as
# `const struct blob embedded_agent_NAME`. Its CMake target is agent_NAME, for further options.
function(sonde_agent name)
  set(target agent_${name})
  add_library(${target} MODULE ${ARGN} ${PROJECT_SOURCE_DIR}/agents/common/string.c)
  set_target_properties(${target} PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY agents)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(${target} PRIVATE _GNU_SOURCE NDEBUG)
  target_compile_options(${target} PRIVATE ${SONDE_WARNINGS} -O2 -g0 -U_FORTIFY_SOURCE
    -fvisibility=hidden -fno-stack-protector -fno-strict-aliasing -fasynchronous-unwind-tables
    -ffunction-sections $<$<C_COMPILER_ID:GNU>:-fno-tree-loop-distribute-patterns>)
  target_link_options(${target} PRIVATE -nostdlib
    LINKER:--no-undefined,-Bsymbolic,--gc-sections,--build-id,-z,norelro,-z,noexecstack)
  sonde_embed(${target} ${PROJECT_BINARY_DIR}/agents/${target}.so ${target})
endfunction()

# Without this, a compiler turns each of these functions into a call of itself.
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/string.c PROPERTIES
  COMPILE_OPTIONS -ffreestanding)

# sonde_bpf_object(NAME SOURCE) embeds a whole BPF object, for libbpf to load, as `embedded_NAME`.
function(sonde_bpf_object name source)
  set(object ${PROJECT_BINARY_DIR}/bpf/${name}.o)
  add_custom_command(OUTPUT ${object}
    COMMAND ${SONDE_CLANG} ${SONDE_BPF_FLAGS} ${SONDE_WARNINGS} -g
            -fdebug-prefix-map=${PROJECT_SOURCE_DIR}=. -MD -MF ${object}.d -c ${source} -o ${object}
    DEPENDS ${source} DEPFILE ${object}.d VERBATIM)
  sonde_embed(${name} ${object})
endfunction()
