/* Heap allocation that never returns NULL. */
#include "base/memory.h"

#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    HUGE_PAGE_BYTES = 2 << 20,
};

static void (*exhaustion_handler)(size_t wanted);

static void *require(void *block, size_t wanted)
{
    if (block)
        return block;
    if (exhaustion_handler)
        exhaustion_handler(wanted);
    abort();
}

/* Without them, a table of millions spends most of its time on page faults and TLB misses. */
static void *ask_for_huge_pages(void *block, size_t size)
{
    uintptr_t start = (uintptr_t)block - (uintptr_t)block % getpagesize();

    /* All of the mapping, since realloc can't move one that has been split. */
    if (size >= 4 * HUGE_PAGE_BYTES)
        madvise((void *)start, (uintptr_t)block + size - start, MADV_HUGEPAGE);
    return block;
}

void *memory_alloc(size_t size)
{
    return ask_for_huge_pages(require(calloc(1, size ? size : 1), size), size);
}

void *memory_resize(void *block, size_t count, size_t size)
{
    block = require(reallocarray(block, count ? count : 1, size ? size : 1), count * size);
    return ask_for_huge_pages(block, count * size);
}

void memory_on_exhaustion(void (*handler)(size_t wanted))
{
    exhaustion_handler = handler;
}
