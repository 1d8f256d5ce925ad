/* What a profile asks of its targets' languages, while their processes are there to be read. */
#pragma once

#include "commands/profile/sampler.h"
#include "languages/thread_names.h"

/* With `host` and `sampling` set and the rest zeroed, it is ready. */
struct runtimes {
    struct host *host;
    const struct sampling *sampling;
    struct thread_names names;
    const char *caveat; /* about its samples, or NULL */
    uint64_t next_look_ns;
};

/* Whether a target has, or may come to have, longer names for its threads than the kernel. */
bool runtimes_name_threads(const struct runtimes *runtimes);

/* The language whose requests only probes can tell, if a target has or may come to have it. */
const struct language *runtimes_probed_for_requests(const struct runtimes *runtimes);

/* Fails if the locks, allocations or exactness that were asked for can't be had in any target. */
bool runtimes_check(const struct runtimes *runtimes, struct error *error);

/* Writes a clause for each probe of allocations, whose `body` has this->class and this->bytes. */
void runtimes_write_allocations(const struct runtimes *runtimes, const char *body,
                                struct text *script);

/* For --exact: writes what asks the targets' providers for that. */
void runtimes_write_exactness(const struct runtimes *runtimes, struct text *script);

/* Call it often, and with `is_last` once at the end. */
void runtimes_look(struct runtimes *runtimes, bool is_last);
