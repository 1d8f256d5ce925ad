/* What the engine's own routine files share. */
#pragma once

#include "bpf/routine.h"

extern struct map_definition state;

static __always_inline void *array_at(void *map, __u32 index)
{
    return bpf_map_lookup_elem(map, &index);
}

/* A clause reads the clock once. Generated code does the same for `timestamp`. */
static __always_inline __u64 time_monotonic(struct workspace *space)
{
    if (!space->timestamp)
        space->timestamp = bpf_ktime_get_ns();
    return space->timestamp;
}

/* The handle of an active speculation that has room for `size` more bytes, or 0. */
ROUTINE speculation_reserve(struct workspace *space, __u64 id, __u64 size);
