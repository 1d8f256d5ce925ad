/*
 * Which shard of a histogram a thread records in. Atomic additions are a third of what timing a
 * call costs, so the first threads to prove busy each get a shard that nobody else adds to.
 * sonde therefore never resets a sum.
 */
#pragma once

#include "abi/timing.h"

enum {
    LANES_SHARED = 4,
    LANES_OWNED = TIMING_SHARDS - LANES_SHARED, /* these come first */
    LANE_CLAIM_PERIOD = 1 << 12,                /* in calls */
};

static inline unsigned lane_shared(unsigned thread_number)
{
    return LANES_OWNED + thread_number % LANES_SHARED;
}

static inline void lane_enter(struct timing_function *function, unsigned lane)
{
    if (lane < LANES_OWNED)
        timing_shard(function, lane)->entered++;
    else
        timing_enter(function, lane);
}

static inline __attribute__((always_inline)) void
lane_leave(struct timing_function *function, unsigned lane, uint64_t ticks, bool is_unwound)
{
    struct timing_shard *shard = &function->shards[lane];

    /* Anything but an ordinary time, as the first in a shard never is, takes the general path. */
    if (lane >= LANES_OWNED || is_unwound || ticks > shard->max_ticks ||
        ~ticks > shard->inverted_min_ticks) {
        timing_leave(function, lane, ticks, is_unwound);
        return;
    }
    shard->total_ticks += ticks;
    shard->buckets[timing_bucket(ticks)]++;
}
