/*
 * The list of a sonde's patches, which the patched process maps read-only. Every version of sonde
 * undoes every other's by it: never change it.
 */
#pragma once

#include "abi/liveness.h"

#define JOURNAL_NAME "journal"

enum {
    JOURNAL_PATCH_BYTES = 24,
    JOURNAL_CAPACITY = 1 << 18,
};

struct journal_entry {
    uint64_t address;
    uint64_t size;
    uint8_t original[JOURNAL_PATCH_BYTES];
    uint8_t patched[JOURNAL_PATCH_BYTES];
};

struct journal {
    struct liveness liveness;
    uint64_t count;
    struct journal_entry entries[]; /* oldest first; the last may not have been applied */
};
