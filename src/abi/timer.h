/* What sonde sets up for the agent that times native functions. */
#pragma once

#include "abi/liveness.h"
#include "abi/timing.h"

enum {
    TIMER_MAX_FUNCTIONS = 1 << 11,
    TIMER_CALL_BITS = 15,
};

/* Shared with sonde. The process maps only the functions that are in use. */
struct timer_results {
    struct liveness liveness;
    struct timing_function functions[TIMER_MAX_FUNCTIONS];
};

struct timer_call {
    _Alignas(32) uint64_t key; /* 0 if the slot is free */
    uint64_t return_address;
    uint64_t start_ticks;
};

/* Private to a process, and all zeroes in a child of fork, which is not timed. */
struct timer_state {
    struct timer_results *results;
    struct timer_call calls[1 << TIMER_CALL_BITS];
};
