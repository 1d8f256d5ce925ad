/* How an agent puts a hit in a ring. Nothing here makes a system call, or waits for sonde. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#include "abi/recorder_rings.h"

#define RECORDER_INLINE static inline __attribute__((always_inline))

/* The vDSO's functions. */
struct recorder_clock {
    int (*read_clock)(clockid_t clock, struct timespec *now);
    int (*read_cpu)(unsigned *cpu, unsigned *node, void *unused);
    int64_t offset_ns; /* of the process's time namespace */
};

/*
 * Where a hit goes that is not put in a ring, for whatever reason. BPF replays the thread's ring,
 * opens one for `owner`, and runs the hit. With no hit and no owner it only replays.
 * `logical_word` is NULL, or as for thread_follow_logical (bpf/routine.h).
 */
typedef void recorder_site(uint64_t tag, const struct recorded_hit *hit, uint64_t owner,
                           const void *logical_word);

/* RECORDER_RINGS if it has none. */
RECORDER_INLINE unsigned recorder_find_ring(const volatile struct recorder_rings *rings,
                                            uint64_t owner)
{
    for (unsigned i = 0; owner && i < RECORDER_RINGS_TRIED; i++)
        if (rings->rings[recorder_ring_index(owner, i)].owner == owner)
            return recorder_ring_index(owner, i);
    return RECORDER_RINGS;
}

/* For the ring's owner: the place of the next hit, which it must then commit; or NULL. */
RECORDER_INLINE struct recorded_hit *recorder_reserve(const volatile struct recorder_rings *rings,
                                                      volatile struct recorder_ring *ring)
{
    if (ring->is_busy)
        return NULL;
    ring->is_busy = true;

    uint64_t head = ring->head;

    if (ring->epoch == rings->epoch &&
        head - __atomic_load_n(&ring->tail, __ATOMIC_ACQUIRE) < RECORDER_HITS_A_RING)
        return (struct recorded_hit *)&ring->hits[head % RECORDER_HITS_A_RING];
    ring->is_busy = false;
    return NULL;
}

RECORDER_INLINE void recorder_commit(volatile struct recorder_ring *ring, struct recorded_hit *hit,
                                     const struct recorder_clock *clock)
{
    struct timespec now = {0};
    unsigned cpu = 0;

    clock->read_cpu(&cpu, NULL, NULL);
    clock->read_clock(CLOCK_MONOTONIC, &now);
    hit->cpu = cpu;
    hit->time_ns = now.tv_sec * UINT64_C(1000000000) + now.tv_nsec - clock->offset_ns;
    __atomic_store_n(&ring->head, ring->head + 1, __ATOMIC_RELEASE);
    ring->is_busy = false;
}
