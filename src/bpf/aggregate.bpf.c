/* The aggregating functions that take more than an addition (codegen/aggregate.c). */
#include "bpf/buckets.h"
#include "bpf/routine.h"

enum {
    /* Only a probe that interrupts this one, on this CPU and with this key, can spoil a try. */
    TRIES = 8,
};

struct extreme {
    __s64 value;
};

struct moments {
    __u64 count, sum, squares_low, squares_high;
};

ROUTINE aggregate_quantize_bucket(__s64 value)
{
    return quantize_bucket(value);
}

ROUTINE aggregate_lquantize_bucket(__s64 value, __s64 base, __u64 step, __u64 levels)
{
    return lquantize_bucket(value, base, step, levels);
}

ROUTINE aggregate_llquantize_bucket(__s64 value, __u64 factor, __u64 low, __u64 high, __u64 steps)
{
    return llquantize_bucket(value, (struct llquantize_shape){factor, low, high, steps});
}

static __always_inline __u64 keep_extreme(struct workspace *space, struct extreme *entry,
                                          __s64 value, bool wants_least)
{
    if (!space || !entry)
        return 0;
    for (int i = 0; i < TRIES; i++) {
        __s64 seen = *(volatile __s64 *)&entry->value;

        if (wants_least ? seen <= value : seen >= value)
            return 0;
        if (__sync_val_compare_and_swap(&entry->value, seen, value) == seen)
            return 0;
    }
    return count_drop(space, DROP_AGGREGATION);
}

ROUTINE aggregate_min(struct workspace *space, struct extreme *entry, __s64 value)
{
    return keep_extreme(space, entry, value, true);
}

ROUTINE aggregate_max(struct workspace *space, struct extreme *entry, __s64 value)
{
    return keep_extreme(space, entry, value, false);
}

ROUTINE aggregate_stddev(struct workspace *space, struct moments *entry, __s64 value)
{
    if (!space || !entry)
        return 0;

    __u64 magnitude = value < 0 ? 0 - (__u64)value : (__u64)value;
    __u64 upper = magnitude >> 32;
    __u64 lower = (__u32)magnitude;
    __u64 cross = upper * lower; /* it counts twice, 32 bits up */
    __u64 low = lower * lower + (cross << 33);
    __u64 high = upper * upper + (cross >> 31) + (low < cross << 33);

    __sync_fetch_and_add(&entry->count, 1);
    __sync_fetch_and_add(&entry->sum, value);
    high += __sync_fetch_and_add(&entry->squares_low, low) + low < low;
    __sync_fetch_and_add(&entry->squares_high, high);
    return 0;
}
