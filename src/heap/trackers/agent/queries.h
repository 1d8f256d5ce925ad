/* sonde's end of agents/heap/query.h. */
#pragma once

#include "inject/agent.h"
#include "providers/provider.h"

/* A zeroed one answers nothing. */
struct agent_queries {
    struct bpf_object *object; /* NULL if sonde may not use BPF */
    int program_fd;
    int answers_fd;
    struct links links;
    struct table probed_agents; /* by inode */
};

void agent_queries_open(struct agent_queries *queries);

/* Whether this agent's queries are answered from now on, in every process that maps its file. */
bool agent_queries_serve(struct agent_queries *queries, const struct agent *agent);

void agent_queries_close(struct agent_queries *queries);
