/* The code between a patched allocator function and the heap agent. */
#pragma once

#include "abi/heap/event.h"
#include "arch/trampoline.h"

/* Addresses in the process. */
struct heap_stub_agent {
    uint64_t wrap_thunk;
    uint64_t observe_thunk;
    uint64_t stripes;
    uint64_t filter;
};

/*
 * Appends a stub, which the function's own instructions must follow, and returns where it starts.
 * With `skips_unsampled`, a plain allocation or release that is not sampled never enters the agent.
 */
uint64_t heap_stub_emit(struct code *code, struct heap_function function,
                        const struct heap_stub_agent *agent, bool skips_unsampled);
