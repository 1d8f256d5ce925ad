/*
 * A tracker watches allocations and frees, and says on request what is outstanding. The session
 * starts and follows the targets, and the command does the rest: intervals, verdicts and reports.
 * The interface is here, below src/languages, so that a runtime with a heap of its own can have
 * one.
 *
 *     open -> (turn ..., count, name_stack ...) ... -> stop, count, name_stack ... -> close
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "providers/heap/options.h"
#include "providers/heap/snapshot.h"
#include "providers/host.h"
#include "stacks/stacks.h"

struct tracker {
    const char *name; /* as reports show it */

    /* Cheap. The arguments outlive the tracker. */
    void *(*open)(struct host *, const struct leaks_options *);

    /* When it returns, allocations are being seen. A -c command is still held. */
    bool (*start)(void *self, struct error *);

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

    /* Also after a start that failed. */
    void (*close)(void *self);
};
