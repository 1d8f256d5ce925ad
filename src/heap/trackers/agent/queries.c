/* See agent_queries.h. */
#include "heap/trackers/agent/queries.h"

#include <sys/stat.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "abi/heap/query.h"
#include "base/clock.h"
#include "base/kernel_features.h"
#include "providers/uprobe/uprobe.h"

extern const struct blob embedded_heap_query;

static bool load(struct agent_queries *queries)
{
    struct bpf_program *program = bpf_object__next_program(queries->object, NULL);
    struct heap_answers answers = {.key = clock_now_ns()};

    bpf_program__set_expected_attach_type(program, uprobe_firing().attach_type);
    if (bpf_object__load(queries->object) != 0)
        return false;
    queries->program_fd = bpf_program__fd(program);
    queries->answers_fd = bpf_object__find_map_fd_by_name(queries->object, "heap_answers");
    return bpf_map_update_elem(queries->answers_fd, &(uint32_t){0}, &answers, BPF_ANY) == 0;
}

void agent_queries_open(struct agent_queries *queries)
{
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "sonde_heap");
    struct error ignored;

    if (!kernel_check_privileges(&ignored))
        return;
    libbpf_set_print(NULL);
    queries->object =
        bpf_object__open_mem(embedded_heap_query.data, embedded_heap_query.size, &options);
    if (queries->object && !load(queries))
        agent_queries_close(queries);
}

bool agent_queries_serve(struct agent_queries *queries, const struct agent *agent)
{
    struct uprobe_place place = {agent_symbol(agent, "heap_query_site")};
    struct error ignored;
    struct stat file;

    if (!queries->object || fstat(agent->fd, &file) != 0)
        return false;

    void **is_probed = table_put(&queries->probed_agents, &file.st_ino, sizeof(file.st_ino));

    if (!*is_probed &&
        uprobe_attach(&(struct uprobe_target){agent->path}, &(struct uprobe_places){&place, 1},
                      queries->program_fd, NULL, &queries->links, &ignored))
        *is_probed = queries;
    return *is_probed != NULL;
}

void agent_queries_close(struct agent_queries *queries)
{
    uprobe_close_in_background(&queries->links);
    vector_close(&queries->links);
    table_close(&queries->probed_agents);
    bpf_object__close(queries->object);
    *queries = (struct agent_queries){0};
}
