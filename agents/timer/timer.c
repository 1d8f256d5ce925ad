/*
 * Times native calls. Trampolines call in at a function's entry and at each instruction that can
 * return from it. An open call is kept under its stack pointer, so the stack is never changed, and
 * threads, signal handlers and fibers need no care. A call that an exception or a longjmp ended is
 * noticed when another takes its place.
 */
#include "abi/timer.h"
#include "agents/common/agent.h"

#define HOOK AGENT_EXPORT __attribute__((no_caller_saved_registers)) void
#define INLINE static inline __attribute__((always_inline))

enum {
    ADDRESS_BITS = 48,
    SLOTS_TRIED = 8,
    SMALLEST_STACK_BITS = 16,
};

AGENT_EXPORT const struct agent_needs agent_needs = {sizeof(struct timer_state),
                                                     .reads_ticks = true};

HOOK timer_enter(struct timer_state *state, uint64_t function, const uint64_t *stack);
HOOK timer_leave(struct timer_state *state, uint64_t function, const uint64_t *stack);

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

__attribute__((flatten)) HOOK timer_enter(struct timer_state *state, uint64_t function,
                                          const uint64_t *stack)
{
    struct timer_results *results = live_results(state);
    struct timing_function *times;
    struct timer_call *call;

    if (!results)
        return;
    times = &results->functions[function];
    call = find_call(state, key_of(function, stack));
    if (call)
        timing_add(&times->abandoned, 1);
    else
        call = claim_call(state, key_of(function, stack));
    if (!call) {
        timing_add(&times->untimed, 1);
        return;
    }
    timing_enter(times, shard_of(stack));
    call->return_address = *stack;
    call->start_ticks = timing_ticks();
}

/* Also called when a function that the timed one may tail-call returns from any other call. */
__attribute__((flatten)) HOOK timer_leave(struct timer_state *state, uint64_t function,
                                          const uint64_t *stack)
{
    struct timer_results *results = live_results(state);
    struct timer_call *call;
    struct timing_function *times;

    if (!results || !(call = find_call(state, key_of(function, stack))))
        return;
    times = &results->functions[function];
    if (call->return_address == *stack)
        timing_leave(times, shard_of(stack), timing_ticks() - call->start_ticks, false);
    else
        timing_add(&times->abandoned, 1);
    __atomic_store_n(&call->key, 0, __ATOMIC_RELEASE);
}
