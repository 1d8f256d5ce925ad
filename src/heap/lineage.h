/* How the two ways of following a process's children (follower.h, watcher.h) tell of them. */
#pragma once

#include <sys/types.h>

#include "arch/thread.h"
#include "base/error.h"
#include "base/vector.h"

struct last_threads {
    VECTOR_OF(struct thread_registers);
    pid_t held_tid; /* keeps the process's memory in being */
};

struct lineage_observer {
    void *context;

    /* The child has a copy of its parent's memory. */
    void (*forked)(void *context, pid_t parent, pid_t child);

    /* The process has given up its program. It may not have been told of before. */
    void (*replaced)(void *context, pid_t pid);

    /* Its new program can be tracked from now on, unless there is a `failure`. */
    void (*executed)(void *context, pid_t pid, const struct error *failure);

    /* No thread will run again, but the memory is still there. Only the follower sees this. */
    void (*ending)(void *context, pid_t pid, const struct last_threads *threads);

    void (*ended)(void *context, pid_t pid);
};
