/* See queries.h. */
#include "heap/trackers/agent/queries.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include <bpf/bpf.h>

#include "abi/heap/query.h"
#include "arch/registers.h"
#include "base/clock.h"
#include "languages/language.h"
#include "providers/uprobe/uprobe.h"

void agent_queries_open(struct agent_queries *queries, struct host *host)
{
    struct heap_answers answers = {.key = clock_now_ns()};
    struct error ignored;

    *queries = (struct agent_queries){
        .host = host,
        .answers_fd = host->map_fd(host, "heap_answers", &ignored),
        .of_queries = {"heap_query_site", "heap_answer_query"},
        .of_walks = {"heap_walk_site", "heap_answer_walk"},
    };
    if (queries->answers_fd >= 0)
        bpf_map_update_elem(queries->answers_fd, &(uint32_t){0}, &answers, BPF_ANY);
}

static bool load(struct host *host, struct answerer *answerer, struct error *error)
{
    const struct location *query = register_argument_location(host->arena, 0);

    answerer->program_fd = uprobe_load_routine(
        host, location_routine(host->arena, answerer->routine, query, NULL), error);
    return answerer->program_fd >= 0 && host->start_hidden(host, error);
}

/* Only tracked processes map an agent's file, so one probe serves them all, later forks too. */
static bool answer(struct agent_queries *queries, struct answerer *answerer, struct error *error)
{
    struct links links = {0};
    bool ok =
        !answerer->has_failed && (answerer->program_fd || load(queries->host, answerer, error));

    while (ok && answerer->probed_agents < queries->agents.count) {
        const struct agent *agent = &queries->agents.items[answerer->probed_agents++];
        struct uprobe_place place = {agent_symbol(agent, answerer->site)};

        ok = uprobe_attach(&(struct uprobe_target){agent->path}, &(struct uprobe_places){&place, 1},
                           answerer->program_fd, NULL, &links, error);
    }
    queries->host->keep_links(queries->host, &links);
    answerer->has_failed = !ok;
    return ok;
}

static ino_t inode_of(const struct agent *agent)
{
    struct stat file;

    return fstat(agent->fd, &file) == 0 ? file.st_ino : 0;
}

bool agent_queries_serve(struct agent_queries *queries, const struct agent *agent)
{
    struct agent copy = *agent;
    struct error ignored;
    bool is_known = false;

    vector_for_each(known, &queries->agents)
        is_known |= inode_of(known) == inode_of(agent);
    if (!is_known) {
        copy.fd = fcntl(agent->fd, F_DUPFD_CLOEXEC, 0);
        snprintf(copy.path, sizeof(copy.path), "/proc/self/fd/%d", copy.fd);
        vector_push(&queries->agents, copy);
    }
    return answer(queries, &queries->of_queries, &ignored);
}

static const struct language *language_with_frames(const struct process *process)
{
    for_each_language(language)
        if (language->frames && language->recognize(process))
            return language;
    return NULL;
}

bool agent_queries_serve_walks(struct agent_queries *queries, struct process *process)
{
    const struct language *language = language_with_frames(process);
    struct error error;

    if (!language || queries->of_walks.has_failed)
        return false;
    if (answer(queries, &queries->of_walks, &error))
        stacks_follow(queries->host->stacks, process);
    else
        notice(queries->host->notifier, "stacks will have no %s frames: %s", language->name,
               error.message);
    return !queries->of_walks.has_failed;
}

void agent_queries_close(struct agent_queries *queries)
{
    vector_for_each(agent, &queries->agents)
        agent_close(agent);
    vector_close(&queries->agents);
}
