/* Takes a profile on the engine: writes its D script, runs it, and gathers its stacks. */
#pragma once

#include "commands/profile/sample.h"
#include "engine/session.h"
#include "report/weighted_stacks.h"

struct sampling {
    bool is_off_cpu;
    bool is_of_locks; /* and so off the CPU too */
    bool is_of_allocations;
    bool is_exact; /* even if that takes an agent */
    uint64_t hz;
    enum sample_name grouped_by_name;
    bool is_grouped_by_uri;
    bool is_served;  /* --listen */
    const char *uri; /* a glob, or NULL */
};

/* Sets the unit and period of `out` too, and its duration if it has samples, even on failure. */
bool sampler_run(struct session *session, const struct sampling *sampling,
                 struct weighted_stacks *out, struct error *error);
