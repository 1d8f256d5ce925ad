/*
 * Hands out speculation ids and counts their bytes; the consumer holds the records. An id is free
 * again as soon as it is settled, so a handle also says which use of the id it belongs to.
 */
#include "bpf/engine.h"

/* Each value has the bytes used in its low half, then the number of its use, and then ACTIVE. */
extern struct map_definition speculations;

#define ACTIVE (1ULL << 63)

static __always_inline __u64 handle_of(__u64 id, __u64 value)
{
    return value & ACTIVE ? (value >> 32 & 0xffff) << 16 | id : 0;
}

static long begin_step(__u64 index, void *unused)
{
    __u64 *value = array_at(&speculations, index);

    (void)unused;
    if (!value || *value & ACTIVE)
        return 0;

    __u64 old = *(volatile __u64 *)value & ~ACTIVE;

    return __sync_val_compare_and_swap(value, old, ACTIVE | ((old >> 32) + 1) << 32) == old;
}

ROUTINE speculation_begin(struct workspace *space)
{
    /* The last round is beyond the array, so only a failure gets that far. */
    __u64 rounds = bpf_loop(CONSTANT(SPECULATION_COUNT) + 1, begin_step, NULL, 0);

    if (rounds <= CONSTANT(SPECULATION_COUNT))
        return rounds;
    if (space)
        count_drop(space, DROP_SPECULATION_UNAVAILABLE);
    return 0;
}

ROUTINE speculation_reserve(struct workspace *space, __u64 id, __u64 size)
{
    __u64 *value = array_at(&speculations, id - 1);

    if (!space || !value || !(*value & ACTIVE))
        return 0;
    if ((__u32)*value + size <= CONSTANT(SPECULATION_BYTES))
        return handle_of(id, __sync_fetch_and_add(value, size));
    count_drop(space, DROP_SPECULATION);
    return 0;
}

ROUTINE speculation_is_active(struct workspace *space, __u64 id)
{
    __u64 *value = array_at(&speculations, id - 1);

    return space && value && (*value & ACTIVE);
}

/* For commit() and discard(): frees the id, and returns its handle. */
ROUTINE speculation_settle(struct workspace *space, __u64 id)
{
    if (space && id > CONSTANT(SPECULATION_COUNT))
        return raise_fault(space, FAULT_ILLEGAL_OPERATION, id);

    __u64 *value = array_at(&speculations, id - 1);

    return value ? handle_of(id, __sync_fetch_and_and(value, ~ACTIVE)) : 0;
}
