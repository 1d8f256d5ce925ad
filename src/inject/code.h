/* Puts generated code, such as a patcher's trampolines, into a process. */
#pragma once

#include "arch/trampoline.h"
#include "inject/stopped.h"

#define CODE_MAPPING_NAME "heap-code"

/*
 * Maps what `write` makes for an address near `near`, as code. An earlier sonde's copy can never be
 * unmapped, as a thread may be in it, so it is used again if it is the same.
 */
bool code_install(struct stopped *stopped, uint64_t near, size_t size,
                  bool (*write)(void *context, struct code *), void *context, struct error *error);
