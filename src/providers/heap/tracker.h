/*
 * A tracker watches allocations and frees, and says on request what is outstanding. The session
 * starts and follows the targets, and the command does the rest: intervals, verdicts and reports.
 * The interface is here, below src/languages, so that a runtime with a heap of its own can have
 * one: a managed heap.
 *
 *     open, start -> (turn ..., count, name_stack ...) ... -> stop, count, name_stack ... -> close
 *
 * A managed heap's tracker is opened when its language first recognizes a followed process: before
 * the native tracker starts, or later in a follower's listener. It takes those of the follower's
 * `all` that it knows, where the workers are already, and listens for more. It is stopped first,
 * while a command that is to be killed still runs, and that is the time to search for holders.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "providers/heap/options.h"
#include "providers/heap/snapshot.h"
#include "providers/host.h"
#include "stacks/stacks.h"

#define DESCRIPTOR_TRACKER "descriptors"

struct tracker {
    const char *name;  /* as reports show it; of a managed heap, its language's */
    const char *title; /* of a managed heap: "Java heap" */
    bool keeps_peak;   /* a managed heap's, under --peak */

    /* Cheap. The arguments outlive the tracker. */
    void *(*open)(struct host *, const struct leaks_options *);

    /* When it returns, allocations are being seen, or will be once the runtime has started. A -c
     * command is still held. */
    bool (*start)(void *self, struct error *);

    /* Optional, for one that a script feeds: when its probes have been attached, and before they
     * go. */
    void (*begin)(void *self);
    void (*end)(void *self);

    /* Optional. On every turn of the session's loop. */
    void (*turn)(void *self);

    /* Optional: whether the run is over, for a tracker whose process is no target of the session.
     */
    bool (*has_ended)(void *self);

    /* Ends tracking, before the last count. */
    void (*stop)(void *self);

    /* Counts every outstanding block, names their processes, and notes what was dropped. */
    bool (*count)(void *self, struct snapshot *, struct error *);

    /* Asked once for each stack. The frames start at the allocator's caller, and are copied. */
    void (*name_stack)(void *self, uint64_t stack, struct stack_frames *out);

    /* Optional: the class or type of what the stack allocated, or NULL. It is escaped and copied.
     */
    const char *(*name_type)(void *self, uint64_t stack);

    /*
     * Optional: whether a mapping that the native tracker saw is part of this heap, and so is left
     * out there. It is asked after each count, so also after `stop` and of a process that has gone.
     */
    bool (*owns_mapping)(void *self, pid_t pid, uint64_t address, uint64_t size);

    /*
     * Optional: whether native memory that is taken under this frame is only the collector's own
     * record of this heap, which grows with it.
     */
    bool (*is_bookkeeping)(const struct stack_frame *);

    /* Also after a start that failed. */
    void (*close)(void *self);
};
