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
void blocks_remove(uint64_t address); /* only if blocks_may_have it */
void blocks_reset(void);

static inline bool blocks_may_have(uint64_t address)
{
    size_t index = php_nursery_index(address);

    return php_heap_setup.identity->used_slots[index / 64] >> index % 64 & 1;
}

/* Takes what the VM's register for the running opline holds. */
uint32_t stacks_number(const struct zend_opline *in_register);
void stacks_forget_addresses(void); /* before each request */
