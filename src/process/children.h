/* The running processes, and the threads and the children of one. */
#pragma once

#include "process/process.h"

struct process_ids {
    VECTOR_OF(pid_t);
};

/* All append. They find none if /proc belongs to another pid namespace. */
void process_list_all(struct process_ids *out);
void process_list_threads(const struct process *process, struct process_ids *out);
void process_list_children(const struct process *process, struct process_ids *out);

/* A first thread that has ended has none, although its process lives on. */
bool thread_has_memory(pid_t tid);

/* The oldest thread that has memory, as the likeliest to last; or else `pid`, which may be 0. */
pid_t process_live_thread(pid_t pid);
