/* What sonde sets up for the agent that times native functions. */
#pragma once

#include "abi/liveness.h"
#include "abi/timing_deferral.h"

enum {
    TIMER_FUNCTION_BITS = 11,
    TIMER_MAX_FUNCTIONS = 1 << TIMER_FUNCTION_BITS,
    TIMER_CALL_BITS = 15,
    TIMER_THREAD_BITS = 12,
    TIMER_ARGUMENTS = 6,
    TIMER_FARTHEST_EXIT = INT32_MAX >> TIMER_FUNCTION_BITS,
};

/* What a hook is told: whose it is, and how far its instruction lies from that one's entry. */
static inline uint32_t timer_place(uint32_t function, int64_t offset)
{
    bool is_near = offset >= -TIMER_FARTHEST_EXIT && offset <= TIMER_FARTHEST_EXIT;

    return (is_near ? (uint32_t)offset << TIMER_FUNCTION_BITS : 0) | function;
}

/* Shared with sonde. The process maps only the functions that are in use. */
struct timer_results {
    struct liveness liveness;
    uint64_t first_selector; /* that of the first function, at the agent's sites */
    bool has_thread_pointer; /* hook_thread_pointer() works */
    uint64_t entries[TIMER_MAX_FUNCTIONS];
    struct timing_function functions[TIMER_MAX_FUNCTIONS];
};

/*
 * Unless a function's mode is TIMING_TOTALS, its probes are at site_timer_entry(selector, hit) and
 * site_timer_return(selector, hit).
 */
struct timer_hit {
    uint64_t arguments[TIMER_ARGUMENTS]; /* of a return, the offset and the result */
    uint64_t pc, sp, fp;                 /* as they would be without the patch */
    struct deferral deferral;
};

struct timer_call {
    _Alignas(32) uint64_t key; /* 0 if the slot is free */
    uint64_t return_address;
    uint64_t start_ticks;
    uint32_t entry_event;
    uint32_t mode; /* its own enum timing_mode, which is TIMING_PROBES if it is not deferred */
};

struct timer_thread {
    _Alignas(64) uint64_t thread_pointer; /* 0 if the slot is free */
    struct deferring_thread deferring;
};

/* Private to a process, and all zeroes in a child of fork, which is not timed. */
struct timer_state {
    struct timer_results *results;
    struct timer_call calls[1 << TIMER_CALL_BITS];

    /* The rest is mapped only if calls are deferred. */
    _Alignas(4096) uint64_t arguments[1 << TIMER_CALL_BITS][TIMER_ARGUMENTS];
    struct timer_thread threads[1 << TIMER_THREAD_BITS];
};
