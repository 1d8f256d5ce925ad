/*
 * ZGC moves an object and leaves the references to it as they were, for its load barrier to mend.
 * This does what the barrier would, by reading only.
 */
#pragma once

#include "languages/java/hotspot/hotspot.h"

enum zgc_generation {
    ZGC_YOUNG, /* or the only one */
    ZGC_OLD,
    ZGC_GENERATIONS,
};

/* As the collector was when this was opened. */
struct zgc {
    const struct hotspot *vm;
    bool is_generational;
    char letter;      /* with which HotSpot's names for it start */
    uint64_t base;    /* objects are at this address plus an offset; 0 unless it is open */
    uint64_t offsets; /* how many there may be */
    uint64_t offset_mask;
    struct {
        uint64_t settled_colours; /* a reference that has one needs no forwarding here */
        uint64_t table;           /* a word for each granule; 0 if it was not found */
    } generations[ZGC_GENERATIONS];
    struct table forwardings; /* by the address of a granule's word */
    struct arena arena;
};

/* Does nothing for another collector. */
void zgc_open(struct zgc *zgc, const struct hotspot *vm, bool is_generational);

/* Whether references that are stale can be followed. */
bool zgc_has_tables(const struct zgc *zgc);

/* For a word that may be anything: whether it has the bits of the heap's addresses. */
bool zgc_may_be_reference(const struct zgc *zgc, uint64_t word);

/* Where the object is now, or 0 for null. */
uint64_t zgc_resolve(struct zgc *zgc, uint64_t reference);

/* For an address that has no colour to tell: where the object would be now, if it is stale. */
uint64_t zgc_forward(struct zgc *zgc, enum zgc_generation generation, uint64_t address);

void zgc_close(struct zgc *zgc);
