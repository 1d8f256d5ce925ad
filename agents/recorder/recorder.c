/*
 * Records probe hits without entering the kernel. A hit that can't go in its thread's ring, for
 * whatever reason, is delivered through a site instead, where BPF first replays the ring and then
 * opens it again. So a hit is never lost, and never waits for sonde.
 */
#include "abi/recorder.h"
#include "abi/arch/hook_frame.h"
#include "agents/common/agent.h"

#define HOOK AGENT_EXPORT __attribute__((no_caller_saved_registers)) void
#define INLINE static inline __attribute__((always_inline))

AGENT_EXPORT const struct agent_needs agent_needs = {sizeof(struct recorder_rings),
                                                     .reads_ticks = true};

AGENT_SITE(site_recorder_deliver, const struct recorder_setup *setup,
           const struct recorded_hit *hit, uint64_t thread_pointer);

HOOK recorder_hit(const struct recorder_setup *setup, uint32_t spot, const uint64_t *stack,
                  uint64_t fourth, uint64_t fifth, uint64_t sixth);

INLINE volatile struct recorder_ring *find_ring(struct recorder_rings *rings, uint64_t owner)
{
    for (unsigned i = 0; owner && i < RECORDER_RINGS_TRIED; i++) {
        volatile struct recorder_ring *ring = &rings->rings[recorder_ring_index(owner, i)];

        if (ring->owner == owner)
            return ring;
    }
    return NULL;
}

INLINE bool is_known_target(const struct recorder_rings *rings, uint64_t target)
{
    return rings->known_targets[recorder_scatter(target, RECORDER_TARGET_BITS)] == target;
}

INLINE bool append(const struct recorder_setup *setup, volatile struct recorder_ring *ring,
                   const struct recorded_hit *hit)
{
    uint64_t head = ring->head;
    struct recorded_hit *slot = (struct recorded_hit *)&ring->hits[head % RECORDER_HITS_A_RING];
    struct timespec now = {0};
    unsigned cpu = 0;

    if (ring->epoch != __atomic_load_n(&setup->rings->epoch, __ATOMIC_RELAXED) ||
        head - __atomic_load_n(&ring->tail, __ATOMIC_ACQUIRE) >= RECORDER_HITS_A_RING)
        return false;
    *slot = *hit;
    setup->read_cpu(&cpu, NULL, NULL);
    setup->read_clock(CLOCK_MONOTONIC, &now);
    slot->cpu = cpu;
    slot->time_ns = now.tv_sec * UINT64_C(1000000000) + now.tv_nsec - setup->clock_offset_ns;
    __atomic_store_n(&ring->head, head + 1, __ATOMIC_RELEASE);
    return true;
}

HOOK recorder_hit(const struct recorder_setup *setup, uint32_t spot, const uint64_t *stack,
                  uint64_t fourth, uint64_t fifth, uint64_t sixth)
{
    if (*setup->state != RECORDER_LIVE || sonde_has_gone(&setup->liveness))
        return;

    const struct hook_frame *saved = (const struct hook_frame *)stack - 1;
    const struct recorded_hit hit = {
        .spot = spot,
        .flags = saved->flags,
        .stack = (uintptr_t)stack,
        .return_address = *stack,
        .result = spot & RECORDER_SPOT_JUMPS ? saved->target : saved->result,
        .arguments = {saved->first_argument, saved->second_argument, saved->third_argument, fourth,
                      fifth, sixth},
    };
    uint64_t thread_pointer = hook_thread_pointer();
    volatile struct recorder_ring *ring = find_ring(setup->rings, thread_pointer);
    bool is_recorded = false;

    if (ring && !ring->is_busy &&
        (!(spot & RECORDER_SPOT_JUMPS) || is_known_target(setup->rings, saved->target))) {
        ring->is_busy = true;
        is_recorded = append(setup, ring, &hit);
        ring->is_busy = false;
    }
    if (!is_recorded)
        site_recorder_deliver(setup, &hit, thread_pointer);
}
