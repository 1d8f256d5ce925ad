/* The session has no script and no targets: the family says which processes to probe. */
#include "heap/trackers/ebpf/bpf_stacks.h"

#include <assert.h>
#include <signal.h>

#include "engine/session.h"
#include "providers/uprobe/uprobe.h"

bool bpf_stacks_open(struct bpf_stacks *stacks, struct family *family, struct error *error)
{
    stacks->family = family;
    stacks->session = session_open(&(struct session_settings){.notifier = family->notifier}, error);
    stacks->host = stacks->session ? session_host(stacks->session) : NULL;
    return stacks->session != NULL;
}

int bpf_stacks_load(struct bpf_stacks *stacks, const struct location *routine, struct error *error)
{
    assert(stacks->firing_count < COUNT_OF(stacks->firings));

    struct firing *firing = &stacks->firings[stacks->firing_count++];

    *firing = uprobe_firing();
    firing->passes_gate = true;
    firing->guard = routine;
    return stacks->host->load_hidden(stacks->host, firing, error);
}

bool bpf_stacks_start(struct bpf_stacks *stacks, struct error *error)
{
    return session_start(stacks->session, NULL, error);
}

uint64_t bpf_stacks_dropped_firings(struct bpf_stacks *stacks)
{
    return session_drops(stacks->session, DROP_FIRING);
}

void bpf_stacks_follow(struct bpf_stacks *stacks, pid_t pid)
{
    struct error ignored;
    struct process *process = processes_get(stacks->host->processes, pid, &ignored);

    if (process && process_refresh(process, &ignored))
        stacks_follow(stacks->host->stacks, process);
}

void bpf_stacks_refresh(struct bpf_stacks *stacks)
{
    if (stacks->session)
        stacks_refresh(stacks->host->stacks);
}

uint32_t bpf_stacks_number(struct bpf_stacks *stacks, uint64_t id)
{
    void **slot = table_put(&stacks->numbers, &id, sizeof(id));

    if (!*slot) {
        *slot = (void *)(BPF_STACKS_FIRST + stacks->ids.count);
        vector_push(&stacks->ids, id);
        /* Its frames wait in another ring, which only the main thread may read. */
        pthread_kill(stacks->family->main_thread, SIGCHLD);
    }
    return (uintptr_t)*slot;
}

void bpf_stacks_name(struct bpf_stacks *stacks, uint32_t number, struct stack_frames *out)
{
    if (!stacks->session)
        return;
    pthread_mutex_lock(&stacks->family->lock);

    uint32_t index = number - BPF_STACKS_FIRST;
    uint64_t id = index < stacks->ids.count ? stacks->ids.items[index] : 0;

    pthread_mutex_unlock(&stacks->family->lock);
    stacks_name(stacks->host->stacks, id, STACK_SOURCE, out);
}

void bpf_stacks_close(struct bpf_stacks *stacks)
{
    session_close(stacks->session);
    table_close(&stacks->numbers);
    vector_close(&stacks->ids);
    *stacks = (struct bpf_stacks){0};
}
