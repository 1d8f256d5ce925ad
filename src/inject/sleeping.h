/*
 * How long a thread had been asleep when sonde stopped it, which says how much of a timeout is
 * left. The scheduler notes when each thread last ran, by a clock that each CPU has of its own.
 */
#pragma once

#include <stdint.h>

#include "process/process.h"

/* Of a zeroed one, nothing is known. */
struct sleeper {
    char directory[48];
    uint64_t last_ran_ns;
    uint64_t sleeps;
    int cpu;
    bool was_awake;
};

/*
 * Call it shortly before the stop, with the thread's name in /proc and its `status` file. False for
 * a worker of the kernel's, such as io_uring's: it runs no code of the process, and is best left
 * be.
 */
bool sleeper_observe(struct sleeper *sleeper, const struct process *process, const char *thread,
                     const char *status);

static inline bool sleeper_is_known(const struct sleeper *sleeper)
{
    return sleeper->was_awake || sleeper->last_ran_ns;
}

/* Once it has stopped. It errs on the short side, and is 0 if the kernel does not tell. */
uint64_t sleeper_slept_ns(const struct sleeper *sleeper, pid_t tid);
