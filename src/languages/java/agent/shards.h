/*
 * Which shard of a histogram a thread records in. Atomic additions are a third of what timing a
 * call costs, so the first threads to prove busy each get a shard that nobody else adds to.
 * sonde therefore never resets a sum.
 */
#pragma once

#include "abi/timing_deferral.h"

enum {
    SHARDS_SHARED = 4,
    SHARDS_OWNED = TIMING_SHARDS - SHARDS_SHARED, /* these come first */
    SHARD_CLAIM_PERIOD = 1 << 12,                 /* in calls */
};

static inline unsigned shard_shared(unsigned thread_number)
{
    return SHARDS_OWNED + thread_number % SHARDS_SHARED;
}

static inline void shard_enter(struct timing_function *function, unsigned shard_index)
{
    if (shard_index < SHARDS_OWNED)
        timing_shard(function, shard_index)->entered++;
    else
        timing_enter(function, shard_index);
}

static inline void shard_count_deferred(struct timing_function *function, unsigned shard_index,
                                        bool is_slow)
{
    if (shard_index < SHARDS_OWNED && !is_slow)
        timing_shard(function, shard_index)->faster++;
    else
        deferral_count(function, shard_index, is_slow);
}

static inline __attribute__((always_inline)) void
shard_leave(struct timing_function *function, unsigned shard_index, uint64_t ticks, bool is_unwound)
{
    struct timing_shard *shard = &function->shards[shard_index];

    /* Anything but an ordinary time, as the first in a shard never is, takes the general path. */
    if (shard_index >= SHARDS_OWNED || is_unwound || ticks > shard->max_ticks ||
        ~ticks > shard->inverted_min_ticks) {
        timing_leave(function, shard_index, ticks, is_unwound);
        return;
    }
    shard->total_ticks += ticks;
    shard->buckets[timing_bucket(ticks)]++;
}
