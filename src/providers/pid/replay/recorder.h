/* Putting the agent that records hits (agents/recorder) into a process, and taking its rings out.
 */
#pragma once

#include "arch/trampoline.h"
#include "inject/agent.h"
#include "inject/shared.h"

/* Addresses are in the process. A zeroed one is closed. */
struct recorder {
    struct agent agent;
    struct shared setup;
    uint64_t agent_address;
    uint64_t setup_address;
};

/* Fails, having changed nothing, if hits can't be recorded in this process. */
bool recorder_open(struct recorder *recorder, struct arena *arena, struct process *process,
                   struct error *error);
bool recorder_load(struct recorder *recorder, struct stopped *stopped, int rings_fd,
                   struct error *error);

/* What a trampoline must call to record a hit of the spot. */
struct trampoline_call recorder_call(const struct recorder *recorder, uint32_t spot);

/* The mapping of the rings keeps their kernel memory alive. */
bool recorder_release(const struct recorder *recorder, struct stopped *stopped,
                      struct error *error);
bool recorder_release_abandoned(struct stopped *stopped, struct error *error);

void recorder_close(struct recorder *recorder);
