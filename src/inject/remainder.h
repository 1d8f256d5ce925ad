/* Works out what is left of a system call that a stop has ended early. */
#pragma once

#include "arch/continuation.h"
#include "inject/stopped.h"

struct ended_call {
    const struct process *process;
    pid_t tid;
    struct system_call call;
    int64_t result; /* a count, or -EINTR */
    const struct sleeper *sleeper;
    uint64_t deadline_ns; /* if an earlier stop has worked it out */
};

/* Adds steps to an empty plan, or none if the call is over or can simply be made again. */
enum stop_effect remainder_plan(const struct ended_call *ended, struct continuation_plan *plan);
