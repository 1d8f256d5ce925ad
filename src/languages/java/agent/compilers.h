/* Probes in compiled methods. */
#pragma once

#include "languages/java/agent/jvm.h"

/*
 * Hooks pass on more arguments than any release's function has, so that one serves them all. Extra
 * ones are read from the caller's frame, and ignored.
 */
#define ANY_PARAMETERS                                                                        \
    long a0, long a1, long a2, long a3, long a4, long a5, long a6, long a7, long a8, long a9, \
        long a10, long a11, long a12, long a13, long a14, long a15, double real
#define ANY_ARGUMENTS a0, a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, a15, real

typedef long any_function(ANY_PARAMETERS);

/* Before the hooks are applied. */
void compilers_start(void);

/* At a safepoint: makes the compilations that are under way fail, to be tried again. */
void compilers_invalidate(void);

/* After that, and outside the safepoint. */
void compilers_wait_for_installs(void);

/* Whether one is translating a traced method. It needs every hook until it has finished. */
bool compilers_are_adding_probes(void);

void compilers_hook_flags(char *environment);
any_function compilers_hook_c1_compile;
any_function compilers_hook_c1_inline;
any_function compilers_hook_c1_unwind_code;
any_function compilers_hook_c2_parse;
any_function compilers_hook_c2_call;
any_function compilers_hook_c2_intrinsic;
any_function compilers_hook_c2_unwind;
any_function compilers_hook_c2_probe;
void compilers_hook_c2_kill_locals(void);
any_function compilers_hook_install;
