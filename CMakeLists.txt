cmake_minimum_required(VERSION 3.21)
project(sonde VERSION 0.2.0 LANGUAGES C ASM)

option(SONDE_WERROR "Treat warnings as errors" OFF)
option(SONDE_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
# Assertions stay on: stopping on our own bug is better than misreading a target.
set(CMAKE_C_FLAGS_RELEASE "-O2 -g1")
set(CMAKE_C_STANDARD 17)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

set(SONDE_WARNINGS -Wall -Wextra -Wshadow -Wformat=2 -Wno-format-nonliteral -Wvla
    -Wstrict-prototypes -Wno-missing-field-initializers)
if(SONDE_WERROR)
  list(APPEND SONDE_WARNINGS -Werror)
endif()

include(cmake/dependencies.cmake)
include(cmake/embed.cmake)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
list(FILTER sources EXCLUDE REGEX "\\.bpf\\.c$|/src/languages/[^/]+/agent/|/src/cli/main\\.c$")
add_library(sonde_core STATIC ${sources})
target_include_directories(sonde_core PUBLIC src ${PROJECT_SOURCE_DIR})
target_compile_definitions(sonde_core PUBLIC _GNU_SOURCE SONDE_VERSION="${PROJECT_VERSION}")
target_compile_options(sonde_core PUBLIC ${SONDE_WARNINGS} -Wmissing-prototypes)
target_link_libraries(sonde_core PUBLIC sonde_dependencies)
if(SONDE_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_compile_options(sonde_core PUBLIC ${sanitizers} -O0)
  target_link_options(sonde_core PUBLIC ${sanitizers})
endif()

include(cmake/bpf.cmake)

# A part that needs more than compiling, such as an agent, says so in its own build.cmake.
file(GLOB_RECURSE parts CONFIGURE_DEPENDS src/*build.cmake agents/*build.cmake)
foreach(part ${parts})
  include(${part})
endforeach()

add_executable(sonde src/cli/main.c)
target_link_libraries(sonde PRIVATE sonde_core)

include(cmake/unit_tests.cmake)
include(cmake/static.cmake)
include(cmake/install.cmake)
