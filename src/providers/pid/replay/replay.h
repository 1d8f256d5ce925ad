/*
 * The cheapest probes of -x fastprobes: a trampoline only records the hit (agents/recorder), for
 * src/providers/replay. Each function here accepts NULL, which stands for a run that replays
 * nothing.
 */
#pragma once

#include "providers/pid/fast/area.h"
#include "providers/pid/pid.h"

/* NULL unless some of the placements can be replayed. It does not touch the process. */
struct replay *replay_open(struct pid_provider *provider, struct tracee *tracee,
                           const struct placements *placements);

/* Loads the recorder, and gives the area a hook for each instruction that is to be recorded. */
void replay_install(struct replay *replay, struct stopped *stopped);
void replay_add_hooks(const struct replay *replay, struct area *area);

/* Takes over, and removes, the located placements that are at recorded instructions. */
void replay_take(struct replay *replay, struct placements *placements);

/* Puts a flush in front of the others. */
void replay_add_flushes(struct replay *replay, struct placements *placements);

/* Says whether the exits at an address can fire any chain, so that no tail call need wait. */
void replay_know_target(struct replay *replay, uint64_t address, bool is_known);

/* Runs the clauses of every hit that has been recorded. */
void replay_catch_up(struct replay *replay);

bool replay_release(struct replay *replay, struct stopped *stopped, struct error *error);
void replay_stop(struct replay *replay);
void replay_close(struct replay *replay);
