/*
 * Applies a stream of events to live heaps, with less work than one at a time takes.
 *
 * An allocator hands out the same addresses over and over. An allocation replaces whatever block a
 * live heap has at its address and a release removes it, so only the last of them needs applying.
 * Each waits in a small table for a later one to take its place. What leaves that table is applied
 * in batches, whose cache misses overlap. The events of one address keep their order.
 */
#pragma once

#include "providers/heap/blocks/live_heap.h"

enum {
    COALESCER_SLOTS = 1 << 17,
    COALESCER_BATCH = 32,
    COALESCER_GRAIN_BITS = 4, /* what malloc aligns to, as chunks part and join in new places */
};

struct pending_event {
    struct live_heap *live_heap; /* NULL in an empty slot */
    uint64_t subject;            /* as in the ring */
    uint64_t detail;
    uint32_t tick;
};

/* A zeroed one is empty. */
struct coalescer {
    uint32_t tick; /* of the events that are being added */
    size_t batch_count;
    struct pending_event batch[COALESCER_BATCH];
    uint64_t used[COALESCER_SLOTS / 64]; /* a bit for each slot that may hold an event */
    struct pending_event held[COALESCER_SLOTS];
};

/* Neighbours stay neighbours, but the arenas of threads, which are aligned alike, part. */
static inline size_t coalescer_index(uint64_t subject)
{
    uint64_t grain = (subject & HEAP_ADDRESS_MASK) >> COALESCER_GRAIN_BITS;

    return (grain + (heap_mix(grain / COALESCER_SLOTS) >> 32)) % COALESCER_SLOTS;
}

static inline void coalescer_prefetch(const struct coalescer *coalescer, uint64_t subject)
{
    __builtin_prefetch(&coalescer->held[coalescer_index(subject)], 1);
}

/* For coalescer_add. Moves an event to the batch, and leaves its place empty. */
void coalescer_pass_on(struct coalescer *coalescer, struct pending_event *event);

/* The live heap may lag until the next flush, and nothing else may change or free it till then. */
static inline void coalescer_add(struct coalescer *coalescer, struct live_heap *live_heap,
                                 union heap_slot slot)
{
    struct live_heap_event event = live_heap_event_in(&slot);
    size_t index = coalescer_index(slot.subject);
    struct pending_event *held = &coalescer->held[index];

    /* A peak depends on every event, and a release may be of a pool's block. */
    if ((event.kind != EVENT_ALLOCATE && event.kind != EVENT_RELEASE) || live_heap->keeps_peak ||
        live_heap->has_pool_blocks) {
        live_heap->has_pool_blocks |= event.kind == EVENT_POOL_ALLOCATE;
        if (held->live_heap)
            coalescer_pass_on(coalescer, held);
        coalescer_pass_on(coalescer, &(struct pending_event){live_heap, slot.subject, slot.detail,
                                                             coalescer->tick});
        return;
    }

    /* One branch, as whether the slot is in use can't be predicted. */
    uint64_t difference = ((held->subject ^ slot.subject) & HEAP_ADDRESS_MASK) |
                          ((uintptr_t)held->live_heap ^ (uintptr_t)live_heap);

    if (MIN(difference, (uintptr_t)held->live_heap))
        coalescer_pass_on(coalescer, held);
    *held = (struct pending_event){live_heap, slot.subject, slot.detail, coalescer->tick};
    coalescer->used[index / 64] |= UINT64_C(1) << index % 64;
}

/* Applies all that has been added. */
void coalescer_flush(struct coalescer *coalescer);
