/*
 * A copy of a process's memory at one instant: a child that shares its pages until either writes,
 * and that never runs. It has no exit signal, so the process gets no SIGCHLD and wait() does not
 * see it, and it takes no reference to any descriptor. If sonde dies, the child exits at once.
 *
 *     copy_check -> stopped_open, copy_make, stopped_close -> copy_find, read it -> copy_close
 */
#pragma once

#include "inject/stopped.h"

struct address_range {
    uint64_t start;
    uint64_t end;
};

/* A zeroed one has no child. */
struct copy {
    VECTOR(struct address_range) left_out; /* writable, but empty or missing in the child */
    uint64_t namespace_pid;
    pid_t pid;
};

/* Fails, with the reason, if a copy could harm the process. */
bool copy_check(struct copy *copy, const struct process *process, struct error *error);

bool copy_make(struct copy *copy, struct stopped *stopped, struct error *error);

/* The child, which the caller releases. */
struct process *copy_find(struct copy *copy, const struct process *process, struct error *error);

/* Only its parent can collect the child, so the process is stopped for another moment. */
bool copy_close(struct copy *copy, struct process *process, struct error *error);
