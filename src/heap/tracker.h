/*
 * A tracker watches allocations and frees, and says on request what is outstanding. The command
 * does the rest: intervals, verdicts and every form of report.
 *
 *     open -> start -> (poll ..., count, name_stack ...) ... -> finish, count, name_stack ... ->
 * close
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/notice.h"
#include "heap/blocks/snapshot.h"
#include "heap/options.h"
#include "stacks/stacks.h"

struct tracker {
    const char *name; /* as reports show it */

    /* The arguments outlive the tracker. */
    void *(*open)(const struct leaks_options *, const struct notifier *);

    /* When it returns, allocations are being seen. */
    bool (*start)(void *self, struct error *);

    /*
     * Does its work for at most about `wait_ns`, which is never more than a tenth of a second. It
     * sets *is_over when nothing is left to track.
     */
    bool (*poll)(void *self, uint64_t wait_ns, bool *is_over, struct error *);

    /* Optional. Ends tracking, before the last count. Returns the -c command's exit status. */
    int (*finish)(void *self);

    /* Counts every outstanding block, names their processes, and notes what was dropped. */
    bool (*count)(void *self, struct snapshot *, struct error *);

    /* Asked once for each stack. The frames start at the allocator's caller, and are copied. */
    void (*name_stack)(void *self, uint64_t stack, struct stack_frames *out);

    /* Also after a start that failed. */
    void (*close)(void *self);
};

extern const struct tracker process_tracker;
extern const struct tracker kernel_tracker;

/* --pin and --unpin, which make no report. */
bool kernel_tracker_pin(const struct leaks_options *, const struct notifier *, struct error *);
bool kernel_tracker_unpin(const struct notifier *, struct error *);
