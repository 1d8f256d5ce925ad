/*
 * Times native calls. Trampolines call in at a function's entry and at each instruction that can
 * return from it. An open call is kept under its stack pointer, so the stack is never changed, and
 * threads, signal handlers and fibers need no care. A call that an exception or a longjmp ended is
 * noticed when another takes its place.
 */
#include "abi/timer.h"
#include "abi/arch/hook_frame.h"
#include "agents/common/agent.h"

#define HOOK AGENT_EXPORT __attribute__((no_caller_saved_registers)) void
#define APART static __attribute__((noinline, no_caller_saved_registers)) void
#define INLINE static inline __attribute__((always_inline))

enum {
    ADDRESS_BITS = 48,
    SLOTS_TRIED = 8,
    SMALLEST_STACK_BITS = 16,
};

AGENT_EXPORT const struct agent_needs agent_needs = {sizeof(struct timer_state),
                                                     .reads_ticks = true};

AGENT_SITE(site_timer_entry, uint64_t selector, const struct timer_hit *hit);
AGENT_SITE(site_timer_return, uint64_t selector, const struct timer_hit *hit);

HOOK timer_enter(struct timer_state *state, uint32_t function, const uint64_t *stack,
                 uint64_t fourth, uint64_t fifth, uint64_t sixth);
HOOK timer_leave(struct timer_state *state, uint32_t place, const uint64_t *stack);

INLINE uint64_t key_of(uint64_t function, const uint64_t *stack)
{
    return (uintptr_t)stack ^ function << ADDRESS_BITS;
}

INLINE uint64_t scatter(uint64_t number, unsigned bits)
{
    return number * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits);
}

INLINE unsigned shard_of(const uint64_t *stack)
{
    return scatter((uintptr_t)stack >> SMALLEST_STACK_BITS, 3);
}

INLINE struct timer_call *slot_of(struct timer_state *state, uint64_t key, unsigned attempt)
{
    return &state->calls[scatter(key, TIMER_CALL_BITS) ^ attempt];
}

INLINE struct timer_call *find_call(struct timer_state *state, uint64_t key)
{
    for (unsigned i = 0; i < SLOTS_TRIED; i++)
        if (__atomic_load_n(&slot_of(state, key, i)->key, __ATOMIC_RELAXED) == key)
            return slot_of(state, key, i);
    return NULL;
}

INLINE struct timer_call *claim_call(struct timer_state *state, uint64_t key)
{
    for (unsigned i = 0; i < SLOTS_TRIED; i++) {
        uint64_t none = 0;

        if (__atomic_compare_exchange_n(&slot_of(state, key, i)->key, &none, key, false,
                                        __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
            return slot_of(state, key, i);
    }
    return NULL;
}

/* Read once, since sonde may blank the state at any instruction. NULL if nothing is timed. */
INLINE struct timer_results *live_results(struct timer_state *state)
{
    struct timer_results *results = __atomic_load_n(&state->results, __ATOMIC_RELAXED);

    return results && !sonde_has_gone(&results->liveness) ? results : NULL;
}

/* A later thread with the same pointer takes the slot over, in the script too. NULL if none. */
INLINE struct deferring_thread *find_thread(struct timer_state *state,
                                            const struct timer_results *results)
{
    uint64_t pointer = results->has_thread_pointer ? hook_thread_pointer() : 0;

    for (unsigned i = 0; pointer && i < SLOTS_TRIED; i++) {
        struct timer_thread *thread = &state->threads[scatter(pointer, TIMER_THREAD_BITS) ^ i];
        uint64_t none = 0;

        if (__atomic_load_n(&thread->thread_pointer, __ATOMIC_RELAXED) == pointer ||
            __atomic_compare_exchange_n(&thread->thread_pointer, &none, pointer, false,
                                        __ATOMIC_RELAXED, __ATOMIC_RELAXED))
            return &thread->deferring;
    }
    return NULL;
}

/* Returns a struct deferral's `events`. */
INLINE uint64_t leave_view(struct timer_state *state, const struct timer_results *results,
                           const struct timer_call *call)
{
    struct deferring_thread *thread =
        call->mode == TIMING_DEFERS_IN_VIEW ? find_thread(state, results) : NULL;

    return thread ? deferral_leave(thread, call->entry_event) : 0;
}

/* The script notices that for itself, of a call whose entry has fired. */
INLINE void abandon(struct timer_state *state, const struct timer_results *results,
                    struct timing_function *times, const struct timer_call *call)
{
    if (call->mode != TIMING_PROBES)
        timing_add(&times->abandoned, 1);
    leave_view(state, results, call);
}

/* These are apart from the hooks, which would otherwise save every register for a site's sake. */
APART fire_entry(const struct timer_results *results, uint32_t function, const uint64_t *arguments,
                 const uint64_t *stack)
{
    struct timer_hit hit = {.pc = results->entries[function], .sp = (uintptr_t)stack};

    for (unsigned i = 0; i < TIMER_ARGUMENTS; i++)
        hit.arguments[i] = arguments[i];
    site_timer_entry(results->first_selector + function, &hit);
}

APART fire_return(const struct timer_results *results, uint32_t place, const uint64_t *stack,
                  uint64_t frame_pointer, const struct deferral *deferral)
{
    uint32_t function = place % TIMER_MAX_FUNCTIONS;
    int64_t offset = (int32_t)place >> TIMER_FUNCTION_BITS;
    struct timer_hit hit = {{offset, hook_registers_at(stack)->result},
                            results->entries[function] + offset,
                            (uintptr_t)stack,
                            frame_pointer,
                            *deferral};

    site_timer_return(results->first_selector + function, &hit);
}

__attribute__((flatten)) HOOK timer_enter(struct timer_state *state, uint32_t function,
                                          const uint64_t *stack, uint64_t fourth, uint64_t fifth,
                                          uint64_t sixth)
{
    struct timer_results *results = live_results(state);

    if (!results)
        return;

    struct timing_function *times = &results->functions[function];
    struct timer_call *call = find_call(state, key_of(function, stack));
    enum timing_mode mode = timing_mode_of(times);

    if (call) {
        abandon(state, results, times, call);
        mode = call->mode == TIMING_PROBES ? TIMING_PROBES : mode;
    } else if (!(call = claim_call(state, key_of(function, stack)))) {
        timing_add(&times->untimed, 1);
        return;
    }
    call->return_address = *stack;
    if (mode != TIMING_TOTALS) {
        const struct hook_registers *saved = hook_registers_at(stack);
        uint64_t *kept = state->arguments[call - state->calls];
        struct deferring_thread *thread =
            mode == TIMING_DEFERS_IN_VIEW ? find_thread(state, results) : NULL;

        kept[0] = saved->first_argument;
        kept[1] = saved->second_argument;
        kept[2] = saved->third_argument;
        kept[3] = fourth;
        kept[4] = fifth;
        kept[5] = sixth;
        if (!deferral_is_allowed(mode, thread)) {
            call->mode = TIMING_PROBES;
            fire_entry(results, function, kept, stack);
            return;
        }
        if (thread)
            call->entry_event = deferral_enter(thread);
    }
    call->mode = mode;
    timing_enter(times, shard_of(stack));
    call->start_ticks = timing_ticks();
}

/* For a call that is in no totals. Returns whether its return fires, and fires a deferred entry. */
INLINE bool end_deferral(struct timer_state *state, struct timer_results *results,
                         uint32_t function, const struct timer_call *call, const uint64_t *stack,
                         struct deferral *out)
{
    struct timing_function *times = &results->functions[function];

    if (call->mode == TIMING_PROBES) {
        *out = (struct deferral){
            deferral_introduce(timing_mode_of(times), find_thread(state, results))};
        return true;
    }

    uint64_t ticks = timing_ticks() - call->start_ticks;
    uint64_t events = leave_view(state, results, call);
    bool is_slow = deferral_is_slow(times, ticks);

    deferral_count(times, shard_of(stack), is_slow);
    if (is_slow) {
        *out = (struct deferral){0, ticks, events};
        fire_entry(results, function, state->arguments[call - state->calls], stack);
    }
    return is_slow;
}

/* Also called when a function that the timed one may tail-call returns from any other call. */
__attribute__((flatten)) HOOK timer_leave(struct timer_state *state, uint32_t place,
                                          const uint64_t *stack)
{
    struct timer_results *results = live_results(state);
    uint32_t function = place % TIMER_MAX_FUNCTIONS;
    struct timer_call *call;
    struct timing_function *times;
    struct deferral deferral;

    if (!results || !(call = find_call(state, key_of(function, stack))))
        return;
    times = &results->functions[function];
    if (call->return_address != *stack)
        abandon(state, results, times, call);
    else if (call->mode == TIMING_TOTALS)
        timing_leave(times, shard_of(stack), timing_ticks() - call->start_ticks, false);
    else if (end_deferral(state, results, function, call, stack, &deferral))
        fire_return(results, place, stack, *(const uint64_t *)__builtin_frame_address(0),
                    &deferral);
    __atomic_store_n(&call->key, 0, __ATOMIC_RELEASE);
}
