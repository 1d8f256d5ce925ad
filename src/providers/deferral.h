/* For a provider whose agent defers probes (abi/timing_deferral.h). */
#pragma once

#include "abi/timing_deferral.h"
#include "dlang/firing.h"

/* Gives a return probe its arguments, from the struct deferral at an address that may be NULL. */
static inline void deferral_describe(struct arena *arena, const struct location *address,
                                     struct firing *firing)
{
    for (unsigned i = 0; i < DEFERRAL_WORDS; i++)
        firing->arguments[DEFERRAL_ARGUMENT + i] = location_choice(
            arena, address,
            location_user(arena, address, i * sizeof(uint64_t), sizeof(uint64_t), false),
            location_constant(arena, 0));
}
