/* See bpf_stacks.h. */
#include "heap/trackers/ebpf/bpf_stacks.h"

#include "providers/uprobe/uprobe.h"

void bpf_stacks_open(struct bpf_stacks *stacks, struct family *family)
{
    *stacks = (struct bpf_stacks){family, family->host};
}

int bpf_stacks_load(struct bpf_stacks *stacks, const struct location *routine, struct error *error)
{
    struct firing *firing = ARENA_NEW(stacks->host->arena, struct firing);

    *firing = uprobe_firing();
    firing->passes_gate = true;
    firing->guard = routine;
    return stacks->host->load_hidden(stacks->host, firing, error);
}

uint32_t bpf_stacks_number(struct bpf_stacks *stacks, uint64_t id)
{
    void **slot = table_put(&stacks->numbers, &id, sizeof(id));

    if (!*slot) {
        *slot = (void *)(BPF_STACKS_FIRST + stacks->ids.count);
        vector_push(&stacks->ids, id);
        /* Its frames wait in another ring, which only the main thread may read. */
        family_wake(stacks->family);
    }
    return (uintptr_t)*slot;
}

void bpf_stacks_name(struct bpf_stacks *stacks, uint32_t number, struct stack_frames *out)
{
    if (!stacks->host)
        return;
    pthread_mutex_lock(&stacks->family->lock);

    uint32_t index = number - BPF_STACKS_FIRST;
    uint64_t id = index < stacks->ids.count ? stacks->ids.items[index] : 0;

    pthread_mutex_unlock(&stacks->family->lock);
    stacks_name(stacks->host->stacks, id, STACK_SOURCE, out);
}

void bpf_stacks_close(struct bpf_stacks *stacks)
{
    table_close(&stacks->numbers);
    vector_close(&stacks->ids);
    *stacks = (struct bpf_stacks){0};
}
