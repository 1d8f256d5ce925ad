/* Names the agent's stacks, whose frames are a file's number and an address. */
#pragma once

#include "heap/trackers/agent/channel.h"

/* Finds the libraries that the agent has listed since the last call. Call it soon after a load. */
void agent_names_find_files(struct channel *channel, const struct process *process);

void agent_names_of_stack(struct stacks *stacks, const struct channel *channel, uint32_t stack,
                          struct stack_frames *out);
