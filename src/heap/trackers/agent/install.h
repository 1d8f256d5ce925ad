/* Everything that the agent's sensor changes in a process. Each function needs it stopped. */
#pragma once

#include "abi/heap/setup.h"
#include "heap/trackers/agent/channel.h"
#include "inject/agent.h"
#include "inject/code.h"

struct installation {
    struct stopped *stopped;
    const struct agent *agent;
    struct channel *channel;
    struct family *family;

    /* For install_agent. */
    int answers_fd; /* -1 if the agent's queries are not served */
    struct heap_borrowed_frame borrowed;
};

/* Fails with EBUSY if another sonde's agent is at work there. The process need not be stopped. */
bool install_check_unclaimed(struct process *process, struct error *error);

/* Loads and starts the agent. */
bool install_agent(const struct installation *installation, struct error *error);

/* Whether the process has an allocator that install_hooks would have to deal with. */
bool install_is_needed(struct family *family, const struct channel *channel,
                       const struct agent *agent, const struct process *process);

/* Patches the allocator functions that are not yet patched, and tells the agent where all are. */
bool install_hooks(const struct installation *installation, struct patches *patches,
                   struct error *error);

bool install_undo(const struct installation *installation, struct error *error);

/* Whether a thread is running the agent's code, and so may be using its channel. */
bool install_has_thread_in_agent(const struct stopped *stopped, const struct agent *agent,
                                 uint64_t base);
