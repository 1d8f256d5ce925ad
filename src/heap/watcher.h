/*
 * Follows a -p process and its descendants by looking at /proc now and then. Unlike ptrace, this
 * never makes a process in production wait for sonde. It finds a new program a moment late.
 */
#pragma once

#include <stdint.h>

#include "heap/lineage.h"
#include "process/process.h"

struct watched {
    struct process *process;
    uint64_t image; /* changes at exec */
};

struct watcher {
    struct lineage_observer observer;
    struct processes *processes;
    VECTOR(struct watched) watched;
    VECTOR(struct process *) ignored; /* children from before the start that run other programs */
    uint64_t next_look_ns;
};

/* Children that already run the same program, such as a server's workers, are told of at once. */
void watcher_start(struct watcher *watcher, struct process *process);

void watcher_pump(struct watcher *watcher);

static inline bool watcher_is_over(const struct watcher *watcher)
{
    return watcher->watched.count == 0;
}

void watcher_close(struct watcher *watcher);
