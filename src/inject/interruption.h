/* Hides a ptrace stop from the system call that it has interrupted. */
#pragma once

#include "inject/stopped.h"

/*
 * The thread is in a ptrace stop, and needs nothing more of sonde afterwards. `find_stub` gives
 * the stub's address or 0, and is only called if there is use for it.
 */
void interruption_hide(struct stopped *stopped, const struct stopped_thread *thread,
                       uint64_t (*find_stub)(struct stopped *));

/* Tells the user what could not be hidden, once for each process. It may block, so do it last. */
void interruption_report(struct stopped *stopped);
