/*
 * Entering the kernel costs more than most clauses do. So an agent only records hits, in a ring for
 * each thread (abi/recorder_rings.h), and BPF runs the clauses of many at a time (replay.bpf.c).
 * This is sonde's end of that. Processes that don't trust each other must not share rings, and
 * there is one set, so a run has at most one replayer.
 */
#pragma once

#include "abi/recorder_writer.h"
#include "providers/host.h"
#include "providers/provider.h"
#include "providers/replay/tables.h"
#include "providers/uprobe/uprobe.h"

/* A zeroed one is closed. */
struct replayer {
    struct host *host;
    struct replay_plan *plan;
    struct recorder_rings *rings;
    int rings_fd;
    int flusher_fd; /* replays the running thread's ring; it also serves the agent's site */
    int catch_up_fd;
    struct links links;
};

/* Whether the session and its script leave room for one. */
bool replayer_is_possible(struct host *host);

/* Fails if the process can't tell the time and the CPU by itself. */
bool replayer_find_clock(const struct process *process, struct recorder_clock *out,
                         struct error *error);

/* Loads the programs, in which a step's `part` counts these from 1. */
bool replayer_open(struct replayer *replayer, struct host *host, const struct firing_part *parts,
                   size_t part_count, struct error *error);

/* Has a routine run at a raw tracepoint, in any process. */
bool replayer_watch(struct replayer *replayer, const char *tracepoint,
                    const struct location *routine, struct error *error);

/* Serves an agent's recorder_site, for the calls that pass this tag. */
bool replayer_attach(struct replayer *replayer, const struct uprobe_target *target, uint64_t offset,
                     uint64_t tag, struct error *error);

/* Runs the clauses of every hit that has been recorded. */
void replayer_catch_up(const struct replayer *replayer);

/* Results are the same without batches, so this is said only with -x verbose. */
void replayer_explain(struct host *host, pid_t pid, const struct error *cause);

/* Hands the links to the engine, which owns all the rest. */
void replayer_stop(struct replayer *replayer);
