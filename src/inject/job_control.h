/*
 * A tracee waits for its tracer, so Ctrl-Z must not stop sonde while it traces anything. Only the
 * main thread takes signals.
 */
#pragma once

#include <signal.h>

/* Puts off SIGTSTP, SIGTTIN and SIGTTOU. */
void job_control_block(sigset_t *earlier);

/* Takes any that has come, unless it was blocked earlier too. */
void job_control_restore(const sigset_t *earlier);

/* While they are blocked: stops sonde now, if one has come. */
void job_control_obey(void);
