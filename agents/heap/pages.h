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

/* The end of the page that holds a return address, which lies just below `sp`. */
static inline uint64_t pages_end_below(uint64_t sp)
{
    return ((sp - 1) | (HEAP_PAGE_BYTES - 1)) + 1;
}

/* Notes the end of the page that holds a frame's top, if all that may be read there can be. */
static inline bool quick_reach(void *readable_end, __u64 cfa, __u64 words);

static inline __u64 quick_word(void *context, __u64 address)
{
    (void)context;
    return *(const uint64_t *)address;
}

#include "abi/heap/quick_walk.h"

static inline bool quick_reach(void *readable_end, __u64 cfa, __u64 words)
{
    uint64_t last = (cfa - 1) / HEAP_PAGE_BYTES;
    uint64_t first = (cfa - (sizeof(uint64_t) << QUICK_SLOT_BITS)) / HEAP_PAGE_BYTES;

    (void)words;
    if (__builtin_expect(cfa <= *(uint64_t *)readable_end, 1))
        return true;
    *(uint64_t *)readable_end = (last + 1) * HEAP_PAGE_BYTES;
    return pages_is_readable(last) && (first == last || pages_is_readable(first));
}
