/* Maps and unmaps the memory of the agent's sessions, which the agent makes no system call for. */
#pragma once

#include "inject/agent.h"
#include "languages/php/zend/runtime.h"

/* Gives the address; or 0, and the agent counts what it misses. */
uint64_t php_mappings_add(struct stopped *stopped, size_t size);

/* The same for the rings of batches, unless the descriptor is -1. The agent can do without. */
uint64_t php_mappings_add_rings(struct stopped *stopped, int rings_fd);

void php_mappings_remove(struct stopped *stopped, uint64_t memory, size_t size); /* accepts 0 */

/* Unmaps what the sessions that are over have left, but for the channel at `kept_channel`. */
void php_mappings_release(struct stopped *stopped, const struct agent *agent, uint64_t agent_base,
                          uint64_t kept_channel);

/* The same in all of a pool, once its channel is over. What has to stay is the next sonde's. */
void php_mappings_release_pool(const struct php_runtime *target, const struct agent *agent);
