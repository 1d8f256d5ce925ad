/*
 * Call times that an agent gathers in a mapping shared with sonde, for work too hot for a uprobe.
 * The agent keeps the start of each open call, and calls timing_enter and timing_leave. Updates
 * are atomic, so threads and forked workers can share a function. An agent may give a thread a
 * shard of its own and do without, so sonde never resets its counts of calls or `total_ticks`.
 * Zeroed memory is ready, and pages that no call touches cost nothing.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* For timing_ticks. sonde measures the rate of that clock, and checks first that it is steady. */
#include "abi/arch/ticks.h"

enum {
    TIMING_SHARDS = 16,
    /* 32 buckets for each power of two put a bucket's middle within 1.6% of all that it holds. */
    TIMING_STEP_BITS = 5,
    TIMING_LARGEST_BIT = 47,
    TIMING_BUCKETS = (TIMING_LARGEST_BIT - TIMING_STEP_BITS + 2) << TIMING_STEP_BITS,
};

struct timing_shard {
    _Alignas(64) uint64_t entered;
    uint64_t faster, slow; /* deferred calls that have ended, which are in no bucket */
    uint64_t unwound;      /* left by an exception; these are in the buckets too */
    uint64_t total_ticks;
    uint64_t inverted_min_ticks; /* ~min, so that 0 means none */
    uint64_t max_ticks;
    uint64_t buckets[TIMING_BUCKETS];
};

enum timing_mode {
    TIMING_TOTALS,

    /* For abi/timing_deferral.h. sonde goes from the first to one of the others, once. */
    TIMING_PROBES,
    TIMING_DEFERS,
    TIMING_DEFERS_IN_VIEW,
};

struct timing_function {
    uint64_t mode;        /* sonde's enum timing_mode */
    uint64_t fast_ticks;  /* sonde's too: the most that a deferred call takes without firing */
    uint64_t used_shards; /* a bit for each, so that the reader leaves the others' pages alone */
    uint64_t untimed;     /* calls that the agent saw but could not time, and so did not enter */
    uint64_t abandoned;   /* calls that were entered, and are known to have gone without leaving */
    struct timing_shard shards[TIMING_SHARDS];
};

static inline unsigned timing_bucket(uint64_t ticks)
{
    if (ticks >> (TIMING_LARGEST_BIT + 1))
        return TIMING_BUCKETS - 1;

    unsigned shift = 63 - __builtin_clzll(ticks | 1 << TIMING_STEP_BITS) - TIMING_STEP_BITS;

    return (shift << TIMING_STEP_BITS) + (unsigned)(ticks >> shift);
}

/* The smallest time in the bucket. */
static inline uint64_t timing_bucket_start(unsigned bucket)
{
    unsigned shift = bucket >> TIMING_STEP_BITS ? (bucket >> TIMING_STEP_BITS) - 1 : 0;

    return (uint64_t)(bucket - (shift << TIMING_STEP_BITS)) << shift;
}

static inline enum timing_mode timing_mode_of(const struct timing_function *function)
{
    return __atomic_load_n(&function->mode, __ATOMIC_ACQUIRE);
}

static inline void timing_add(uint64_t *counter, uint64_t amount)
{
    __atomic_fetch_add(counter, amount, __ATOMIC_RELAXED);
}

static inline void timing_raise(uint64_t *highest, uint64_t value)
{
    uint64_t seen = __atomic_load_n(highest, __ATOMIC_RELAXED);

    while (value > seen && !__atomic_compare_exchange_n(highest, &seen, value, true,
                                                        __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        continue;
}

/* `shard` is any number that tends to differ between threads that run at once. */
static inline struct timing_shard *timing_shard(struct timing_function *function,
                                                unsigned shard_index)
{
    struct timing_shard *shard = &function->shards[shard_index % TIMING_SHARDS];
    uint64_t bit = UINT64_C(1) << shard_index % TIMING_SHARDS;

    /* The bit is on another page, and was set before the first call was entered. */
    if (__builtin_expect(!__atomic_load_n(&shard->entered, __ATOMIC_RELAXED), 0) &&
        !(__atomic_load_n(&function->used_shards, __ATOMIC_RELAXED) & bit))
        __atomic_fetch_or(&function->used_shards, bit, __ATOMIC_ACQUIRE);
    return shard;
}

/* Read the clock after this, and before timing_leave, to keep both out of the call's time. */
static inline void timing_enter(struct timing_function *function, unsigned shard_index)
{
    timing_add(&timing_shard(function, shard_index)->entered, 1);
}

/* Only for a call that was entered. Its shard may have changed since. */
static inline void timing_leave(struct timing_function *function, unsigned shard_index,
                                uint64_t ticks, bool is_unwound)
{
    struct timing_shard *shard = timing_shard(function, shard_index);

    if ((int64_t)ticks < 0) /* the thread moved to a CPU whose clock is a little behind */
        ticks = 0;
    timing_raise(&shard->max_ticks, ticks);
    timing_raise(&shard->inverted_min_ticks, ~ticks);
    if (is_unwound)
        timing_add(&shard->unwound, 1);
    timing_add(&shard->total_ticks, ticks);
    timing_add(&shard->buckets[timing_bucket(ticks)], 1);
}
