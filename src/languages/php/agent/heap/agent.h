/*
 * The agent that reports the blocks of PHP's allocator to `sonde leaks`.
 *
 *     allocator.c  takes PHP's calls, as its custom handlers, and hides that from it
 *     blocks.c     the nursery and the ring
 *     stacks.c     numbers the stack that is running
 *
 * Only one thread runs PHP. sonde may interrupt it anywhere, and turn the channel into zeroes.
 */
#pragma once

#include "agents/common/agent.h"
#include "languages/php/abi/heap.h"

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELAXED)
#define ADD(place, amount) __atomic_fetch_add(&(place), amount, __ATOMIC_RELAXED)
#define CLAIM(place, value) __sync_bool_compare_and_swap(&(place), 0, value)

extern struct php_heap_setup php_heap_setup;

/* The process's own, which it claims if need be. NULL if all are taken. */
struct php_heap_sender *blocks_sender(void);

void blocks_add(uint64_t address, uint64_t size, uint32_t stack);
void blocks_send_release(uint64_t address);
void blocks_reset(void);

static inline void blocks_remove(uint64_t address)
{
    struct php_heap_sender *sender = php_heap_setup.identity->sender;

    if (!sender)
        return;

    struct php_young_block *slot = &sender->nursery[php_nursery_index(address)];

    if (slot->address == address)
        slot->address = 0;
    else if (__builtin_expect(slot->has_older, false))
        blocks_send_release(address);
}

/* `opline` is what the VM's register for that holds. */
uint32_t stacks_number(const struct zend_opline *opline);
