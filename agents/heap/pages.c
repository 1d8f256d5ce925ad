/* See pages.h. */
#include "agents/heap/pages.h"

uint64_t pages_known[READABLE_PAGES] PAGE_ALIGNED;

bool pages_probe(uint64_t page)
{
    bool is_readable = page && query_kernel(page * HEAP_PAGE_BYTES).is_readable;

    if (is_readable != (LOAD(*pages_slot(page)) == page))
        STORE(*pages_slot(page), is_readable ? page : 0);
    return is_readable;
}

bool pages_can_read(uint64_t address, uint64_t size)
{
    uint64_t first = address / HEAP_PAGE_BYTES;
    uint64_t last = (address + size - 1) / HEAP_PAGE_BYTES;

    return pages_probe(first) && (last == first || pages_probe(last));
}

void pages_forget(uint64_t address, uint64_t size)
{
    uint64_t first = address / HEAP_PAGE_BYTES;
    uint64_t count = heap_pages(size);

    for (uint64_t i = 0; i < count && i < READABLE_PAGES; i++) {
        uint64_t *known = count < READABLE_PAGES ? pages_slot(first + i) : &pages_known[i];

        if (LOAD(*known) - first < count)
            STORE(*known, 0);
    }
}
