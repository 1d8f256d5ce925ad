/* The threads of a process that are asleep, and where. No probe can fire in them until they wake.
 */
#pragma once

#include "stacks/stacks.h"

struct blocked_thread {
    pid_t tid;
    char name[16];
    uint64_t stack; /* its id. Native frames only, and cut short at generated code */
};

struct blocked_threads {
    VECTOR_OF(struct blocked_thread);
};

/* Appends them without stopping or waking any. It finds none if /proc is another namespace's. */
void blocked_threads_list(struct stacks *stacks, struct process *process,
                          struct blocked_threads *out);
