/* What a tracker has missed, and how a missed free is kept from looking like a leak. */
#pragma once

#include "abi/heap/drops.h"
#include "providers/heap/blocks/live_heap.h"

/* Since the start. */
struct losses {
    uint64_t allocations;
    uint64_t releases;
    uint64_t blocks_set_aside;
    uint64_t stacks;
    uint64_t processes;
};

struct missed {
    uint64_t *releases; /* NULL, or bits that the caller frees */
    bool unmaps;
};

/*
 * Takes over what has been dropped since `counted`. The caller then drains its ring, where every
 * block that those releases were for has been sent, and sets them aside in each live heap.
 */
struct missed losses_take(struct losses *losses, struct heap_drops *drops,
                          struct heap_drop_counts *counted);
void losses_set_aside(struct losses *losses, const struct missed *missed,
                      struct live_heap *live_heap);

void losses_note(const struct losses *losses, struct snapshot *snapshot);
