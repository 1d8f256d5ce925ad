/* The code that the kernel has a function return to under a uretprobe. */
#pragma once

#include <stdbool.h>

/*
 * From Linux 6.11 it makes a system call, and until a later fix seccomp filters judge that like any
 * other, so one that does not know it ends the process. This tries it once, in a child.
 */
bool return_trampoline_is_filtered(void);
