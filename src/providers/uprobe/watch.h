/*
 * Keeps a provider up with the processes that it probes. A thread that loads a library, or runs a
 * new program, hits a uprobe in the dynamic loader and waits there until the new code has its
 * probes. It waits two seconds at most, and not at all for a sonde that can't answer (listener.h).
 */
#pragma once

#include "process/process.h"
#include "providers/host.h"
#include "providers/provider.h"
#include "providers/uprobe/request.h"

struct watch;

/* `kind` tells this provider's requests from those of others. */
struct watch *watch_open(struct host *host, enum request_kind kind);
void watch_close(struct watch *watch);

/*
 * Call it from `match`, with "" if nothing matched. The loader is only probed if the pattern could
 * mean a module that is not there yet. Other changes are noticed a moment later.
 */
void watch_process(struct watch *watch, struct process *process, const char *module_pattern);

/* Has tail calls served too. */
typedef void watch_tail_call(void *context, const struct request *request);
bool watch_tail_calls(struct watch *watch, watch_tail_call *serve, void *context,
                      struct error *error);

/* An instruction at which threads ask for a refresh. */
struct hold_point {
    uint64_t address;
    uint64_t word;     /* if given, they only ask while the 32 bits there are 0, */
    bool holds_if_set; /* or are not */
};

struct hold_points {
    VECTOR_OF(struct hold_point);
};

bool watch_add_hold_points(struct watch *watch, const struct module *module,
                           const struct hold_points *hold_points, struct links *out,
                           struct error *error);

/* Sets *changed if modules have changed, and returns whether the processes were looked at. */
bool watch_refresh(struct watch *watch, bool *changed);

/* Once the probes are live: lets the waiting threads go on. */
bool watch_start(struct watch *watch, struct error *error);

/* Lets them go on if `start` is not going to be called. */
void watch_release(struct watch *watch);

/* Hands the loader's probes to the engine, to be closed. */
void watch_stop(struct watch *watch);
