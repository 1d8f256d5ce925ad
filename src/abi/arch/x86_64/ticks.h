/* The cheapest clock that is the same in every process. */
#pragma once

#include <stdint.h>

/* What the kernel calls it among its clock sources. */
#define TICKS_CLOCK_SOURCE "tsc"

static inline uint64_t timing_ticks(void)
{
    return __builtin_ia32_rdtsc();
}
