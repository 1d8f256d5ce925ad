/*
 * Replay for a language's provider, whose agent uses abi/batch_writer.h. Its probes appear as code
 * is loaded, so the programs hold every clause that could be replayed, and each probe picks its
 * own. A probe keeps its plain program too, for a process that could not be given the rings.
 */
#pragma once

#include "providers/replay/replayer.h"

struct batches;

/* An agent's recorder_site, and the tag that its channel passes. */
struct batch_site {
    struct uprobe_target target;
    uint64_t offset;
    uint64_t tag;
};

/*
 * NULL if nothing is to be batched, which the other functions accept. `provider` is a name without
 * its pid. It does not touch the process, and lasts as long as the host.
 */
struct batches *batches_open(struct host *host, const char *provider, const struct process *process,
                             const struct batch_site *site);

/* Of the struct recorder_rings that the agent is to map, or -1. */
int batches_rings_fd(const struct batches *batches);

/* Batches an attached probe, which the agent knows by `number`, if its clauses allow that. */
void batches_add(struct batches *batches, const struct probe *probe, uint32_t number,
                 bool is_entry);

void batches_catch_up(const struct batches *batches);
void batches_stop(struct batches *batches);
