/* Gives the padding of undone hops (inject/patcher.h) back, where nothing can return to them. */
#pragma once

#include "inject/stopped.h"

/* Addresses in the process. No short jump leads to any of them. */
struct hops {
    VECTOR_OF(uint64_t);
};

/* Any that stays still leads back to its instruction, so this can't fail. */
void hops_erase(struct stopped *stopped, struct hops *hops);
