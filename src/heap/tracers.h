/* Recognises processes that use ptrace themselves, which fails on one that the follower traces. */
#pragma once

#include "process/process.h"

/* Whether its program calls ptrace, as gdb and strace do. */
bool tracers_can_trace(const struct process *process);

/* LeakSanitizer does at exit, from a task that no tracer is told of. */
bool tracers_will_trace_itself(const struct process *process);

/* For a thread stopped at a system call: the thread that the call would start tracing, or 0. */
pid_t tracers_wanted_thread(pid_t tid);
