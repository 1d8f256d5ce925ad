/*
 * `leaks --holders` for a JVM: what keeps each object alive. The heap is read from outside, so this
 * needs no agent, and covers the objects from before sonde came.
 */
#pragma once

#include "process/process.h"
#include "providers/heap/holders.h"
#include "providers/heap/options.h"
#include "providers/host.h"

struct java_held_sample {
    uint64_t handle; /* a JNI weak reference, which must last until the search is over */
    uint64_t stack;
    struct amount amount;
    bool is_held; /* set by the search */
};

struct java_held_samples {
    VECTOR_OF(struct java_held_sample);
};

/* Zeroed but for the first two members, it is empty. It gathers the searches of all JVMs. */
struct java_holders {
    const struct leaks_options *options;
    const struct host *host;
    struct holders found;
    uint64_t unsearched;
    uint64_t unreadable;
    pid_t announced;
};

/* Says how long java_holders_find would stop the process, and fails if that needs a flag. */
bool java_holders_announce(struct java_holders *holders, struct process *process,
                           struct error *error);

/* `process` is NULL if it has gone. If this fails it has said why, and `is_held` means nothing. */
bool java_holders_find(struct java_holders *holders, pid_t pid, struct process *process,
                       struct java_held_samples *samples);

void java_holders_note(const struct java_holders *holders, struct snapshot *snapshot);
void java_holders_close(struct java_holders *holders);
