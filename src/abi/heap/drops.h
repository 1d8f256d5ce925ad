/*
 * The account of events that found a tracker's ring full, kept where sonde can read it. Also
 * compiled for BPF.
 */
#pragma once

#include "abi/heap/event.h"

enum {
    HEAP_MISSED_BITS = 24,
    HEAP_MISSED_WORDS = (1 << HEAP_MISSED_BITS) / 64,
};

struct heap_drop_counts {
    __u64 allocations;
    __u64 releases;
    __u64 unmaps;
    __u64 stacks;
};

struct heap_drops {
    struct heap_drop_counts counts;
    __u64 missed[HEAP_MISSED_WORDS]; /* a bit for each dropped release, by heap_missed_bit() */
};

HEAP_INLINE __u64 heap_missed_bit(__u64 address)
{
    return heap_mix(address & HEAP_ADDRESS_MASK) >> (64 - HEAP_MISSED_BITS);
}

HEAP_INLINE void heap_count_drop(struct heap_drops *drops, enum heap_event_kind kind, __u64 address)
{
    __u64 bit = heap_missed_bit(address);

    if (kind == EVENT_RELEASE || kind == EVENT_POOL_RELEASE || kind == EVENT_RESIZE) {
        __sync_fetch_and_or(&drops->missed[bit / 64], 1ULL << bit % 64);
        __sync_fetch_and_add(&drops->counts.releases, 1);
    } else if (kind == EVENT_UNMAP || kind == EVENT_REMAP) {
        __sync_fetch_and_add(&drops->counts.unmaps, 1);
    } else if (kind < EVENT_EXIT) {
        __sync_fetch_and_add(&drops->counts.allocations, 1);
    }
}
