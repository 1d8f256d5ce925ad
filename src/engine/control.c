/* Reading what programs write as they run. */
#include "engine/control.h"

#include "base/clock.h"

static const uint64_t spin_ns = 20 * NS_PER_US;
static const uint64_t nap_ns = 100 * NS_PER_US;

static uint64_t sequence_of(const struct control *control, uint32_t slot)
{
    return __atomic_load_n(&control->claims[slot].sequence, __ATOMIC_ACQUIRE);
}

static bool is_abandoned(const struct fence *fence, struct fence_wait wait)
{
    vector_for_each(other, &fence->abandoned)
        if (other->slot == wait.slot && other->sequence == wait.sequence)
            return true;
    return false;
}

static void forget_finished(struct fence_waits *waits, const struct control *control)
{
    for (size_t i = waits->count; i-- > 0;)
        if (sequence_of(control, waits->items[i].slot) != waits->items[i].sequence)
            waits->items[i] = waits->items[--waits->count];
}

void fence_set(struct fence *fence, const struct control *control)
{
    fence->time_ns = clock_now_ns();
    fence->waits.count = 0;
    control->catch_up(control->context);
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    forget_finished(&fence->abandoned, control);
    for (uint32_t slot = 0; slot < control->claim_count; slot++) {
        struct fence_wait wait = {slot, sequence_of(control, slot)};

        if (wait.sequence % 2 == 1 && !is_abandoned(fence, wait))
            vector_push(&fence->waits, wait);
    }
}

bool fence_wait(struct fence *fence, const struct control *control, uint64_t patience_ns)
{
    for (;;) {
        forget_finished(&fence->waits, control);
        if (fence->waits.count == 0)
            return true;

        uint64_t waited_ns = clock_now_ns() - fence->time_ns;

        if (waited_ns >= patience_ns)
            return false;
        if (waited_ns >= spin_ns) {
            control->meanwhile(control->context);
            clock_sleep_ns(nap_ns);
        }
    }
}

void fence_abandon(struct fence *fence)
{
    vector_for_each(wait, &fence->waits)
        vector_push(&fence->abandoned, *wait);
    fence->waits.count = 0;
}

void fence_close(struct fence *fence)
{
    vector_close(&fence->waits);
    vector_close(&fence->abandoned);
}

void control_settle(const struct control *control, struct fence *fence)
{
    fence_set(fence, control);
    if (!fence_wait(fence, control, NS_PER_SECOND))
        fence_abandon(fence);
}

uint64_t control_firings(const struct control *control)
{
    uint64_t firings = 0;

    for (uint32_t slot = 0; slot < control->claim_count; slot++)
        firings += sequence_of(control, slot) / 2;
    return firings;
}

uint64_t control_drops(const struct control *control, uint32_t cpu, enum drop kind)
{
    return __atomic_load_n(&control->drops[cpu * DROP_KINDS + kind], __ATOMIC_RELAXED);
}

enum activity control_activity(const struct control *control)
{
    return __atomic_load_n(&control->state->activity, __ATOMIC_ACQUIRE);
}
