/*
 * Sampling. Points fall at random on the stream of allocated bytes, and a block with a point in it
 * is reported. The gaps are exponential, so it does not matter which stripe a block is counted in,
 * and sonde can weight each block by the inverse of its chance.
 *
 * The stubs of the commonest functions read heap_stripes and heap_filter without coming here.
 */
#include "agents/common/gaps.h"
#include "agents/heap/heap.h"

enum {
    BUCKET_SLOTS = 8,
    FILTER_OVERFLOWED = 0x80, /* some block of this bucket has no slot, so report every release */
};

AGENT_EXPORT struct heap_stripe heap_stripes[1 << HEAP_STRIPE_BITS];

/* How many sampled blocks each bucket holds. */
AGENT_EXPORT uint8_t heap_filter[HEAP_FILTER_BYTES] PAGE_ALIGNED;

static uint64_t buckets[HEAP_FILTER_BYTES][BUCKET_SLOTS] PAGE_ALIGNED;

/* The pid of a forked child is not mixed in: its samples are as fair as its parent's. */
static uint64_t next_gap(void)
{
    return gap_from(ADD(heap_setup.seed, heap_mix(1)), heap_setup.sample_bytes);
}

void sample_reset(void)
{
    heap_wipe(heap_filter, sizeof(heap_filter));
    heap_wipe(buckets, sizeof(buckets));
}

void sample_start(void)
{
    for (size_t stripe = 0; heap_setup.sample_bytes && stripe < 1 << HEAP_STRIPE_BITS; stripe++)
        heap_stripes[stripe].bytes_left = next_gap();
}

void sample_stop(void)
{
    for (size_t i = 0; heap_setup.sample_bytes && i < HEAP_FILTER_BYTES; i++)
        STORE(heap_filter[i], 0);
    for (size_t stripe = 0; heap_setup.sample_bytes && stripe < 1 << HEAP_STRIPE_BITS; stripe++)
        STORE(heap_stripes[stripe].bytes_left, UINT64_MAX);
}

/* The stubs see the stack pointer with the return address pushed. */
bool sample_is_due(uint64_t size, uint64_t stack_pointer)
{
    struct heap_stripe *stripe = &heap_stripes[heap_stripe_of(stack_pointer - sizeof(void *))];
    uint64_t left = LOAD(stripe->bytes_left);

    STORE(stripe->bytes_left, size <= left ? left - size : next_gap());
    return size > left;
}

void sample_remember(uint64_t address)
{
    uint16_t index = heap_filter_index(address);

    for (size_t slot = 0; slot < BUCKET_SLOTS; slot++) {
        if (CLAIM(buckets[index][slot], 0, address)) {
            ADD(heap_filter[index], 1);
            return;
        }
    }
    __atomic_fetch_or(&heap_filter[index], FILTER_OVERFLOWED, __ATOMIC_RELAXED);
}

bool sample_forget(uint64_t address)
{
    uint16_t index = heap_filter_index(address);
    uint8_t count = LOAD(heap_filter[index]);

    for (size_t slot = 0; count && slot < BUCKET_SLOTS; slot++) {
        if (LOAD(buckets[index][slot]) == address && CLAIM(buckets[index][slot], address, 0)) {
            ADD(heap_filter[index], -1);
            return true;
        }
    }
    return count & FILTER_OVERFLOWED;
}
