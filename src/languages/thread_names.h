/* The whole names that a runtime has for its threads, of which the kernel keeps 15 bytes. */
#pragma once

#include "process/process.h"

/* A zeroed one is ready. It remembers names after their threads have gone. */
struct thread_names {
    struct table by_tid; /* struct thread_name */
    struct arena arena;
    pid_t last_pid;
    uint64_t rests_until_ns;
};

/*
 * `kernel_name` is the thread's own, or NULL if that is not known. The result is untrusted, lasts
 * until the next call, and is `kernel_name` if there is no better. `process` may be NULL.
 */
const char *thread_names_get(struct thread_names *names, struct process *process, pid_t tid,
                             const char *kernel_name);
void thread_names_close(struct thread_names *names);
