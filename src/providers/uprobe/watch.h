/*
 * Holds threads that are not under ptrace. One that loads a library, or runs a new program, hits a
 * uprobe in the dynamic loader and waits there until the new code has its probes. It waits two
 * seconds at most, and not at all for a sonde that can't answer (listener.h).
 *
 * The engine has one, host->code_watch, and calls watch_listen and watch_release around each
 * refresh.
 */
#pragma once

#include "process/process.h"
#include "providers/host.h"
#include "providers/provider.h"
#include "providers/uprobe/request.h"

struct watch;

struct watch *watch_open(struct host *host);
void watch_close(struct watch *watch);

/*
 * Call it from `match`, with "" if nothing matched. The loader is only probed if the pattern could
 * mean a module that is not there yet. The follower finds other changes a moment later.
 */
void watch_process(struct watch *watch, struct process *process, const char *module_pattern);

/* Before the first watch_release: drops what matches that were only tried have asked for. */
void watch_reset(struct watch *watch);

/* Appends the links that it had in the process. */
void watch_forget(struct watch *watch, pid_t pid, struct links *out);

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

/* That of the hold points' program, if watch_release is likely to load it; or NULL. */
const struct firing *watch_wanted_firing(struct watch *watch);

/* Takes the threads' requests, and has the follower look at their processes. */
void watch_listen(struct watch *watch);

/* Whether a thread waits at a hold point. */
bool watch_is_asked(const struct watch *watch);

/* Once the probes are live: probes the loaders, and lets the waiting threads go on. */
bool watch_release(struct watch *watch, struct error *error);

void watch_renew_anchors(struct watch *watch);

/* Hands the loaders' probes to the engine, to be closed. */
void watch_stop(struct watch *watch);
