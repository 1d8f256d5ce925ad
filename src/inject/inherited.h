/* What a command starts with, which is what it would have had if sonde's parent had started it. */
#pragma once

#include "process/process.h"

/* Notes which signals are ignored and blocked, before sonde changes any. */
void inherited_signals_save(void);

/* In a new child. */
void inherited_signals_restore(void);

/* The kernel unblocks SIGTRAP at a breakpoint, and no longer ignores it. */
struct trap_setting {
    bool is_ignored;
    bool is_blocked;
};

struct trap_setting inherited_trap_setting(const struct process *process);

/* The caller holds the process's first thread. */
void inherited_trap_restore(pid_t pid, struct trap_setting setting);

/* After an exec: fails if the program was denied its privileges because sonde traces it. */
bool inherited_check_privilege(const struct process *process, struct error *error);
