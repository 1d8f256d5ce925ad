/*
 * Which pages can be read. The walks read no others, so a wrong frame pointer, or unwind tables
 * that are wrong or have gone, cut a stack short but can't crash the target.
 */
#pragma once

#include "agents/heap/heap.h"

enum {
    READABLE_PAGES = 1 << 12,
};

extern uint64_t pages_known[READABLE_PAGES];

/* These two ask the kernel. `size` is a page at most. */
bool pages_probe(uint64_t page);
bool pages_can_read(uint64_t address, uint64_t size);

void pages_forget(uint64_t address, uint64_t size);

static inline uint64_t *pages_slot(uint64_t page)
{
    return &pages_known[(page ^ page >> 11) % READABLE_PAGES];
}

/* Trusts an earlier answer, which is safe for the pages of a stack that is in use. */
static inline bool pages_is_readable(uint64_t page)
{
    return (page && LOAD(*pages_slot(page)) == page) || pages_probe(page);
}
