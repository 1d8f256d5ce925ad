/*
 * Loading an agent: a position-independent image, built by sonde_agent() (agents/common), that
 * needs no libc and no dynamic linker. An agent is never unloaded, since a thread may be inside
 * it; the next sonde of the same build uses it again.
 */
#pragma once

#include "base/blob.h"
#include "inject/stopped.h"

enum {
    AGENT_SITE_NOP_BYTES = 10,
};

/* One agent as a file, which any number of processes can map. */
struct agent {
    const struct blob *image;
    char name[64]; /* "agent-NAME-HASH": the prefix "agent-NAME-" finds every build */
    int fd;
    char path[32]; /* for attaching uprobes */
};

/*
 * If the process (which may be NULL) already holds this build, this opens that very file, so that
 * uprobes on `path` fire there.
 */
bool agent_open(struct agent *agent, const char *name, const struct blob *image,
                struct process *process, struct error *error);
void agent_close(struct agent *agent); /* accepts a zeroed one */

/* Where the process has this file loaded, or 0. A child of fork has its parent's. */
uint64_t agent_find(const struct agent *agent, struct process *process);

size_t agent_size(const struct agent *agent); /* once loaded */

/*
 * Maps and relocates the agent, within 1 GiB of `near` unless that is 0, and runs none of it. If
 * it is there already, it only gives the address, and the agent's variables are as they were left.
 * It fails if the process can't meet the agent's needs (abi/needs.h).
 */
bool agent_load(const struct agent *agent, struct stopped *stopped, uint64_t near, uint64_t *base,
                struct error *error);

/*
 * How far an AGENT_EXPORT symbol, which must exist, is from the base. For code this is also the
 * offset in the file, as a uprobe wants it.
 */
uint64_t agent_symbol(const struct agent *agent, const char *name);

/* A copy for agent_open whose AGENT_SITEs hold `nop`. Older kernels can't probe the usual one. */
const struct blob *agent_with_sites(struct arena *arena, const struct blob *image,
                                    const uint8_t nop[AGENT_SITE_NOP_BYTES]);

/* False if it has switched its time stamp counter off, which makes the vDSO's clock fault too. */
bool agent_may_read_ticks(struct stopped *stopped);
