/*
 * Records probe hits without entering the kernel. A hit that can't go in its thread's lane, for
 * whatever reason, is delivered through a site instead, where BPF first replays the lane and then
 * opens it again. So a hit is never lost, and never waits for sonde.
 */
#include "abi/recorder.h"
#include "agents/common/agent.h"

#ifdef __x86_64__
#include "abi/arch/x86_64/hook_frame.h"
#endif

#define HOOK AGENT_EXPORT __attribute__((no_caller_saved_registers)) void
#define INLINE static inline __attribute__((always_inline))

AGENT_EXPORT const struct agent_needs agent_needs = {sizeof(struct recorder_lanes),
                                                     .reads_ticks = true};

AGENT_SITE(site_recorder_deliver, const struct recorder_setup *setup,
           const struct recorded_hit *hit, uint64_t thread_pointer);

HOOK recorder_hit(const struct recorder_setup *setup, uint32_t spot, const uint64_t *stack,
                  uint64_t fourth, uint64_t fifth, uint64_t sixth);

INLINE volatile struct recorder_lane *find_lane(struct recorder_lanes *lanes, uint64_t owner)
{
    for (unsigned i = 0; owner && i < RECORDER_LANES_TRIED; i++) {
        volatile struct recorder_lane *lane = &lanes->lanes[recorder_lane_index(owner, i)];

        if (lane->owner == owner)
            return lane;
    }
    return NULL;
}

INLINE bool is_known_target(const struct recorder_lanes *lanes, uint64_t target)
{
    return lanes->known_targets[recorder_scatter(target, RECORDER_TARGET_BITS)] == target;
}

INLINE bool append(const struct recorder_setup *setup, volatile struct recorder_lane *lane,
                   const struct recorded_hit *hit)
{
    uint64_t head = lane->head;
    struct recorded_hit *slot = (struct recorded_hit *)&lane->hits[head % RECORDER_HITS_A_LANE];
    struct timespec now = {0};
    unsigned cpu = 0;

    if (lane->epoch != __atomic_load_n(&setup->lanes->epoch, __ATOMIC_RELAXED) ||
        head - __atomic_load_n(&lane->tail, __ATOMIC_ACQUIRE) >= RECORDER_HITS_A_LANE)
        return false;
    *slot = *hit;
    setup->read_cpu(&cpu, NULL, NULL);
    setup->read_clock(CLOCK_MONOTONIC, &now);
    slot->cpu = cpu;
    slot->time_ns = now.tv_sec * UINT64_C(1000000000) + now.tv_nsec - setup->clock_offset_ns;
    __atomic_store_n(&lane->head, head + 1, __ATOMIC_RELEASE);
    return true;
}

HOOK recorder_hit(const struct recorder_setup *setup, uint32_t spot, const uint64_t *stack,
                  uint64_t fourth, uint64_t fifth, uint64_t sixth)
{
    if (*setup->state != RECORDER_LIVE || lifeline_is_cut(&setup->lifeline))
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
    volatile struct recorder_lane *lane = find_lane(setup->lanes, thread_pointer);
    bool is_recorded = false;

    if (lane && !lane->is_busy &&
        (!(spot & RECORDER_SPOT_JUMPS) || is_known_target(setup->lanes, saved->target))) {
        lane->is_busy = true;
        is_recorded = append(setup, lane, &hit);
        lane->is_busy = false;
    }
    if (!is_recorded)
        site_recorder_deliver(setup, &hit, thread_pointer);
}
