/*
 * Ctrl-C and its kin. They ask the run to end; only a third one ends the process, for when a
 * system call is stuck. Signals belong to the process, so this state does too.
 */
#pragma once

#include <stdbool.h>

/* Returns a descriptor that becomes readable with the first signal, or -1 with errno set. */
int interrupts_open(void);
void interrupts_close(void);

unsigned interrupts_count(void);

/* Whether one was SIGTERM or SIGHUP, so that nobody may be there to read. */
bool interrupts_are_unattended(void);

/* Whether a command died of a signal that sonde got too, as at Ctrl-C. */
bool interrupts_explain(int wait_status);
