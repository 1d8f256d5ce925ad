/*
 * Redirects calls in running code without stopping a thread. A call holds the distance to its
 * target in four bytes, which can't be stored at once if they straddle a cache line. One byte
 * always can. So a detour lies a multiple of 16 MiB from the function, and only the highest byte of
 * the distance changes.
 */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "languages/java/agent/machine.h"

enum {
    PAGE_BYTES = 4096,
    STRIDE_BYTES = 1 << 24,
    MOST_STRIDES = 120, /* leaves room for the size of libjvm within 2 GiB */
};

static const uint8_t jump_through_next_word[] = {0xff, 0x25, 0, 0, 0, 0};

static uint64_t page_of(uint64_t address)
{
    return address - address % PAGE_BYTES;
}

uint64_t machine_reference_target(uint64_t operand)
{
    int32_t distance;

    memcpy(&distance, (const void *)operand, sizeof(distance));
    return operand + sizeof(distance) + distance;
}

static void *make_detour_at(uint64_t address, void *hook)
{
    size_t size = address % PAGE_BYTES + sizeof(jump_through_next_word) + sizeof(hook);
    void *page = mmap((void *)page_of(address), size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);

    if (page == MAP_FAILED)
        return NULL;
    if (page == (void *)page_of(address)) {
        memcpy((void *)address, jump_through_next_word, sizeof(jump_through_next_word));
        memcpy((char *)address + sizeof(jump_through_next_word), (void *)&hook, sizeof(hook));
        if (mprotect(page, size, PROT_READ | PROT_EXEC) == 0)
            return (void *)address;
    }
    munmap(page, size);
    return NULL;
}

/* Below comes first, as the main thread's stack grows down from above. */
void *machine_make_detour(uint64_t original, void *hook)
{
    for (int64_t i = 1; i <= 2 * MOST_STRIDES; i++) {
        int64_t strides = i <= MOST_STRIDES ? -i : i - MOST_STRIDES;
        void *detour = make_detour_at(original + strides * STRIDE_BYTES, hook);

        if (detour)
            return detour;
    }
    if (errno == EEXIST)
        errno = ENOMEM;
    return NULL;
}

bool machine_redirect(uint64_t operand, uint64_t target)
{
    uint32_t distance = target - (operand + sizeof(distance));
    uint64_t highest = operand + sizeof(distance) - 1;

    if (mprotect((void *)page_of(highest), PAGE_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC) != 0)
        return false;
    __atomic_store_n((uint8_t *)highest, distance >> 24, __ATOMIC_SEQ_CST);
    mprotect((void *)page_of(highest), PAGE_BYTES, PROT_READ | PROT_EXEC);
    return true;
}
