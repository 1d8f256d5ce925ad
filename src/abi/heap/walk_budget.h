/*
 * A language's frames take a probe and a walk in BPF, which cost a hundred times what the agent's
 * own walk does. So sonde says which allocations get them (trackers/agent/walk_budget.c).
 *
 * A site is a native stack that has such frames, with the order of magnitude of a block's size: one
 * JNI function serves many lines, and those that leak seldom ask for what the busiest do.
 */
#pragma once

#include <stdint.h>

#include "abi/heap/event.h"

enum {
    HEAP_SITE_BITS = 16,

    /* What the allocating thread pays, roughly. */
    HEAP_WALK_COST_NS = 3000,
    HEAP_FRAME_COST_NS = 1500,
};

struct heap_walk_budget {
    /* The agent's. */
    uint64_t walks;
    uint64_t spent_ns;

    /* sonde's. A site's blocks are walked with a chance of 1 in 2 to the power of its entry. */
    _Alignas(64) uint64_t allowed_ns;
    uint8_t thinning[1 << HEAP_SITE_BITS];
};

static inline uint16_t heap_site_of(uint32_t native_stack, uint64_t size)
{
    return (heap_mix(native_stack) >> (64 - HEAP_SITE_BITS)) + __builtin_clzll(size | 1);
}
