/* See losses.h. */
#include "providers/heap/blocks/losses.h"

#include "base/memory.h"

/* Adds what a counter has gained to a total, and says whether it has. */
static bool take_count(const __u64 *counter, __u64 *counted, uint64_t *total)
{
    uint64_t count = __atomic_load_n(counter, __ATOMIC_SEQ_CST);

    if (count <= *counted)
        return false;
    *total += count - *counted;
    *counted = count;
    return true;
}

struct missed losses_take(struct losses *losses, struct heap_drops *drops,
                          struct heap_drop_counts *counted)
{
    struct missed missed = {
        .unmaps = take_count(&drops->counts.unmaps, &counted->unmaps, &losses->releases)};

    take_count(&drops->counts.allocations, &counted->allocations, &losses->allocations);
    take_count(&drops->counts.stacks, &counted->stacks, &losses->stacks);
    if (!take_count(&drops->counts.releases, &counted->releases, &losses->releases))
        return missed;
    missed.releases = memory_alloc(sizeof(drops->missed));
    for (size_t i = 0; i < HEAP_MISSED_WORDS; i++)
        if (__atomic_load_n(&drops->missed[i], __ATOMIC_RELAXED))
            missed.releases[i] = __atomic_exchange_n(&drops->missed[i], 0, __ATOMIC_SEQ_CST);
    return missed;
}

static bool may_be_released(const struct block *block, const void *context)
{
    const uint64_t *releases = context;
    uint64_t bit = heap_missed_bit(block->address);

    return releases[bit / 64] >> bit % 64 & 1;
}

void losses_set_aside(struct losses *losses, const struct missed *missed,
                      struct live_heap *live_heap)
{
    if (missed->releases)
        losses->blocks_set_aside +=
            blocks_remove_if(&live_heap->blocks, may_be_released, missed->releases);
    if (!missed->unmaps)
        return;
    vector_for_each(mapping, &live_heap->mappings)
        losses->blocks_set_aside += mapping->stack != 0;
    live_heap->mappings.count = 0;
}

void losses_note(const struct losses *losses, struct snapshot *snapshot)
{
    snapshot_note_drop(snapshot, "allocations", "allocations were dropped; raise --buffer-size",
                       losses->allocations);
    snapshot_note_drop(snapshot, "frees", "frees were dropped; raise --buffer-size",
                       losses->releases);
    snapshot_note_drop(snapshot, "blocks_set_aside",
                       "blocks are left out, because a dropped free may have been theirs",
                       losses->blocks_set_aside);
    snapshot_note_drop(snapshot, "stacks",
                       "allocations have no stack, as the table of stacks was full",
                       losses->stacks);
    snapshot_note_drop(snapshot, "processes", "processes could not be tracked", losses->processes);
}
