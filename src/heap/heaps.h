/*
 * The heaps of one run, each with its tracker and its history. The first is the native one, even if
 * it is not tracked; or else the kernel's, or the descriptors. A managed heap joins when its
 * runtime appears.
 */
#pragma once

#include "abi/stacks.h"
#include "heap/report/findings.h"

enum {
    MOST_HEAPS = STACK_KINDS,
};

struct heap {
    const struct tracker *tracker;
    void *tracking;
    struct history history;
    uint64_t rest_until_ns;
};

struct heaps {
    struct host *host;
    const struct leaks_options *options;
    struct heap items[MOST_HEAPS];
    size_t count;
    bool was_tried[STACK_KINDS]; /* by a language's kind */
    uint64_t end_ns;
    struct error refusal; /* why a managed heap is not tracked, if the message is set */
};

/* What every heap holds at one moment. The first report leads to the others. */
struct heap_reports {
    struct snapshot snapshots[MOST_HEAPS];
    struct report items[MOST_HEAPS];
};

/* The caller sets `host` and `options`. */
bool heaps_start(struct heaps *heaps, struct error *error);

/* Around the session's loop. */
void heaps_begin(struct heaps *heaps);
void heaps_end(struct heaps *heaps);

bool heaps_turn(struct heaps *heaps, struct error *error);
bool heaps_have_ended(const struct heaps *heaps);

void heaps_stop(struct heaps *heaps);
void heaps_close(struct heaps *heaps);

/* `model` has what report_build wants from its caller, but for the snapshot. The final one fails if
 * only managed heaps were wanted, and none was tracked. */
bool heaps_report(struct heaps *heaps, const struct report *model, struct heap_reports *out,
                  struct error *error);
void heap_reports_close(struct heap_reports *reports);
