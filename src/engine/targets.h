/* The processes of -c and -p: starting them, and noticing their end. */
#pragma once

#include "engine/session.h"
#include "providers/host.h"

/* A zeroed one is closed. */
struct targets {
    struct host *host;
    VECTOR(int) descriptors; /* one for each of host->targets, readable once it has exited */
};

/* Fills in host->targets. Children are left held. */
bool targets_open(struct targets *targets, struct host *host,
                  const struct session_settings *settings, struct error *error);
void targets_release(struct targets *targets);

/* Returns a target that has exited since the last call, or NULL. */
const struct host_target *targets_next_exit(struct targets *targets);

/* False if there are none. */
bool targets_have_all_exited(const struct targets *targets);

/* Ends and reaps the children. */
void targets_close(struct targets *targets);
