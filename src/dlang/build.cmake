# Embeds every D library (these, the languages' and this processor's) with a table of them.
file(GLOB d_libraries CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/library/*.d
     ${PROJECT_SOURCE_DIR}/src/languages/*/*.d ${PROJECT_SOURCE_DIR}/src/arch/${CMAKE_SYSTEM_PROCESSOR}/*.d)

# One more has the numbers of errors and signals, as the C library defines them.
execute_process(COMMAND ${CMAKE_C_COMPILER} -E -dM -include errno.h -include signal.h -xc /dev/null
                OUTPUT_VARIABLE macros COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "#define (E|SIG)[A-Z0-9]+ ([0-9][0-9]?[0-9]?|[A-Z]+)\n" macros "${macros}")
string(REGEX REPLACE "#define ([^ ]+) ([^\n]+)\n;?" "inline int \\1 = \\2;\n" numbers "${macros}")
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/embedded/numbers.d CONTENT "${numbers}")
list(APPEND d_libraries ${PROJECT_BINARY_DIR}/embedded/numbers.d)

set(d_library_blobs "")
set(d_library_rows "")
foreach(path ${d_libraries})
  get_filename_component(stem ${path} NAME_WE)
  string(MAKE_C_IDENTIFIER library_${stem} blob)
  sonde_embed(${blob} ${path})
  string(APPEND d_library_blobs "extern const struct blob embedded_${blob};\n")
  string(APPEND d_library_rows "    {\"${stem}.d\", &embedded_${blob}},\n")
endforeach()

file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/embedded/libraries.c CONTENT [[
#include "dlang/front_end.h"

@d_library_blobs@
const struct embedded_library embedded_libraries[] = {
@d_library_rows@    {0},
};
]] @ONLY)
target_sources(sonde_core PRIVATE ${PROJECT_BINARY_DIR}/embedded/libraries.c)
