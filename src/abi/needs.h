/*
 * An agent that sonde can do without exports `const struct agent_needs agent_needs`, and is not
 * loaded into a process that it could harm.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct agent_needs {
    uint64_t bytes;   /* of address space, beside its own */
    bool reads_ticks; /* itself or through the vDSO, which PR_SET_TSC turns into a fault */
};
