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
           const struct recorded_hit *hit, uint64_t thread_pointer, const void *logical_word);

HOOK recorder_hit(const struct recorder_setup *setup, uint32_t spot, const uint64_t *stack,
                  uint64_t fourth, uint64_t fifth, uint64_t sixth);

INLINE bool is_known_target(const struct recorder_rings *rings, uint64_t target)
{
    return rings->known_targets[recorder_scatter(target, RECORDER_TARGET_BITS)] == target;
}

INLINE bool append(const struct recorder_setup *setup, uint64_t owner,
                   const struct recorded_hit *hit)
{
    unsigned index = recorder_find_ring(setup->rings, owner);
    struct recorder_ring *ring = setup->rings->rings + index;
    struct recorded_hit *slot =
        index < RECORDER_RINGS ? recorder_reserve(setup->rings, ring) : NULL;

    if (!slot)
        return false;
    *slot = *hit;
    recorder_commit(ring, slot, &setup->clock);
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

    if ((spot & RECORDER_SPOT_JUMPS && !is_known_target(setup->rings, saved->target)) ||
        !append(setup, thread_pointer, &hit))
        site_recorder_deliver(setup, &hit, thread_pointer, NULL);
}
