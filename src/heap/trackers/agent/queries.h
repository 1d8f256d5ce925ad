/* sonde's end of abi/heap/query.h. */
#pragma once

#include "inject/agent.h"
#include "providers/host.h"

/* The program for one of the agent's sites. It is loaded when it is first needed. */
struct answerer {
    const char *site;
    const char *routine;
    int program_fd;
    bool has_failed;
    size_t probed_agents;
};

struct agent_queries {
    struct host *host;
    int answers_fd;              /* -1 if sonde may not use BPF */
    VECTOR(struct agent) agents; /* sonde's own file, and those that earlier ones left loaded */
    struct answerer of_queries;
    struct answerer of_walks;
};

void agent_queries_open(struct agent_queries *queries, struct host *host);

/* Whether this agent's queries are answered from now on, in every process that maps its file. */
bool agent_queries_serve(struct agent_queries *queries, const struct agent *agent);

/*
 * Whether the process has a language, and the walker is ready to take its stacks for the agent. If
 * it can't be, a notice says why. Call it again for a fork, and when the libraries have changed.
 */
bool agent_queries_serve_walks(struct agent_queries *queries, struct process *process);

void agent_queries_close(struct agent_queries *queries);
