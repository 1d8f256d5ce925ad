/* Tells the threads of a thread-safe PHP apart, by the blocks that hold their globals. */
#include "languages/php/agent/state.h"

/* A row is never given back. A later thread whose block has the same address goes on with it. */
static char *owners[PHP_THREAD_LIMIT];
static bool is_locked;

unsigned threads_row(void)
{
    char *block = php.thread_block();
    unsigned first = (uintptr_t)block * UINT64_C(0x9e3779b97f4a7c15) >> 32;

    for (unsigned i = 0; block && i < PHP_THREAD_LIMIT; i++) {
        unsigned row = (first + i) % PHP_THREAD_LIMIT;
        char *owner = __atomic_load_n(&owners[row], __ATOMIC_RELAXED);

        if (owner == block ||
            (!owner && __atomic_compare_exchange_n(&owners[row], &owner, block, false,
                                                   __ATOMIC_ACQUIRE, __ATOMIC_RELAXED)))
            return row;
    }
    return PHP_THREAD_LIMIT;
}

void threads_lock(void)
{
    while (php.thread_block && __atomic_exchange_n(&is_locked, true, __ATOMIC_ACQUIRE))
        machine_pause();
}

void threads_unlock(void)
{
    __atomic_store_n(&is_locked, false, __ATOMIC_RELEASE);
}
