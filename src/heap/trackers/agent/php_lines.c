/* See php_lines.h. */
#include "heap/trackers/agent/php_lines.h"

#include <sys/stat.h>

#include <bpf/bpf.h>

#include "arch/registers.h"
#include "heap/trackers/ebpf/abi.h"
#include "languages/php/zend/runtime.h"
#include "providers/uprobe/uprobe.h"

static bool load(struct php_lines *lines, struct family *family, struct error *error)
{
    bpf_stacks_open(&lines->stacks, family);

    struct host *host = lines->stacks.host;
    const struct location *note = location_routine(
        host->arena, "heap_note_mapping", register_argument_location(host->arena, 0), NULL);

    return (lines->program_fd = bpf_stacks_load(&lines->stacks, note, error)) >= 0 &&
           (lines->map_fd = host->map_fd(host, "heap_mapping_stacks", error)) >= 0 &&
           host->start_hidden(host, error);
}

/* Only the family's processes map this file, so one probe serves them all, later forks too. */
static bool probe(struct php_lines *lines, const struct agent *agent, struct error *error)
{
    struct uprobe_place place = {agent_symbol(agent, "site_heap_mapped")};
    struct links links = {0};
    struct stat file = {0};

    fstat(agent->fd, &file);

    void **is_probed = table_put(&lines->probed_agents, &file.st_ino, sizeof(file.st_ino));

    if (!*is_probed &&
        uprobe_attach(&(struct uprobe_target){agent->path}, &(struct uprobe_places){&place, 1},
                      lines->program_fd, NULL, &links, error))
        *is_probed = lines;
    vector_for_each(link, &links)
        lines->stacks.host->keep_link(lines->stacks.host, *link);
    vector_close(&links);
    return *is_probed != NULL;
}

bool php_lines_prepare(struct php_lines *lines, struct family *family, const struct agent *agent,
                       struct process *process)
{
    struct error error;

    if (lines->has_failed || !php_runtime_module(process))
        return false;
    if ((lines->stacks.host || load(lines, family, &error)) && probe(lines, agent, &error)) {
        php_lines_follow(lines, process->pid);
        return true;
    }
    notice(family->notifier, "stacks will have no PHP frames: %s", error.message);
    lines->has_failed = true;
    return false;
}

void php_lines_follow(struct php_lines *lines, pid_t pid)
{
    stacks_follow(lines->stacks.host->stacks, processes_find(lines->stacks.host->processes, pid));
}

uint32_t php_lines_stack(struct php_lines *lines, pid_t pid, uint64_t address, uint32_t agents_own)
{
    struct heap_mapping_key key = {pid, address};
    uint64_t id;

    if (bpf_map_lookup_elem(lines->map_fd, &key, &id) != 0 || id == 0)
        return agents_own;
    return bpf_stacks_number(&lines->stacks, id);
}

void php_lines_close(struct php_lines *lines)
{
    bpf_stacks_close(&lines->stacks);
    table_close(&lines->probed_agents);
}
