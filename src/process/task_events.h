/*
 * The kernel's word of every fork, exec and exit, from a perf event on each CPU that counts
 * nothing. It needs no BPF, and makes no process wait. A zeroed one is closed.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/vector.h"

enum task_event_kind {
    TASK_FORKED,
    TASK_EXECUTED,            /* the old program has gone, and the new one may not be mapped yet */
    TASK_FIRST_THREAD_EXITED, /* which is usually, but not always, the end of the process */
};

struct task_event {
    uint64_t time_ns;
    enum task_event_kind kind;
    pid_t pid;
    pid_t parent; /* of a fork */
};

struct task_event_list {
    VECTOR_OF(struct task_event);
};

struct task_ring {
    int fd;
    struct perf_event_mmap_page *page;
};

struct task_events {
    VECTOR(struct task_ring) rings;
};

/* It stays closed without the privilege. Its descriptors join the epoll, with 0 as their data. */
void task_events_open(struct task_events *events, int epoll_fd);
void task_events_close(struct task_events *events);

/* Fills in those up to now, oldest first. False if it is closed, or some have been lost. */
bool task_events_take(struct task_events *events, struct task_event_list *out);
