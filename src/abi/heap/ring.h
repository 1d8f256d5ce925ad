/*
 * The ring in which agents send a heap's events to sonde. A writer fills a whole slot with one
 * compare-and-swap. There is no reserving and committing, so a thread that is preempted or killed
 * never holds up the reader or another writer. Neither side trusts what it reads there.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "abi/heap/event.h"
#include "abi/liveness.h"

enum {
    HEAP_KIND_BITS = 4,
    HEAP_SIZE_BITS = 40,
    HEAP_TAGS = 1 << 12,
    HEAP_PREFETCHED_SLOTS = 16,
    HEAP_MIN_RING_BITS = 8,
    HEAP_MAX_RING_BITS = 28,
};

#define HEAP_SIZE_MASK ((UINT64_C(1) << HEAP_SIZE_BITS) - 1)

union heap_slot {
    unsigned __int128 whole;
    struct {
        uint64_t subject; /* tag, kind and address; 0 while the slot is empty */
        uint64_t detail;  /* stack and size; while it is empty, the lap that may fill it */
    };
};

struct heap_ring_ends {
    _Alignas(64) uint64_t head; /* only a hint: no slot before it is empty */
    _Alignas(64) uint64_t tail;
};

/* One side's own view of a ring. */
struct heap_ring {
    const struct liveness *liveness;
    struct heap_ring_ends *ends;
    union heap_slot *slots;
    uint64_t bits;
};

static inline unsigned heap_ring_bits_for(uint64_t bytes)
{
    unsigned bits = HEAP_MIN_RING_BITS;

    while (bits < HEAP_MAX_RING_BITS && sizeof(union heap_slot) << bits < bytes)
        bits++;
    return bits;
}

static inline union heap_slot heap_slot_of(uint32_t tag, unsigned kind, uint64_t address,
                                           uint32_t stack, uint64_t size)
{
    return (union heap_slot){
        .subject = ((uint64_t)tag << HEAP_KIND_BITS | kind) << HEAP_ADDRESS_BITS |
                   (address & HEAP_ADDRESS_MASK),
        .detail =
            (uint64_t)stack << HEAP_SIZE_BITS | (size < HEAP_SIZE_MASK ? size : HEAP_SIZE_MASK),
    };
}

static inline uint32_t heap_slot_tag(const union heap_slot *slot)
{
    return slot->subject >> (HEAP_ADDRESS_BITS + HEAP_KIND_BITS);
}

/* False if there is no room. */
static inline bool heap_ring_put(struct heap_ring ring, union heap_slot event)
{
    uint64_t mask = (UINT64_C(1) << ring.bits) - 1;

    for (uint64_t index = __atomic_load_n(&ring.ends->head, __ATOMIC_RELAXED);; index++) {
        uint64_t tail = __atomic_load_n(&ring.ends->tail, __ATOMIC_ACQUIRE);

        if (index < tail)
            index = tail;
        if (index - tail > mask)
            return false;

        union heap_slot *slot = &ring.slots[index & mask];
        union heap_slot empty = {.detail = index >> ring.bits};

        if (!__atomic_load_n(&slot->subject, __ATOMIC_RELAXED) &&
            __sync_bool_compare_and_swap(&slot->whole, empty.whole, event.whole)) {
            __atomic_store_n(&ring.ends->head, index + 1, __ATOMIC_RELAXED);
            __builtin_prefetch(&ring.slots[(index + HEAP_PREFETCHED_SLOTS) & mask], 1);
            return true;
        }
        if (sonde_has_gone(ring.liveness))
            return false;

        /* Others are ahead, so skip what they have filled. */
        uint64_t head = __atomic_load_n(&ring.ends->head, __ATOMIC_RELAXED);

        if (head > index + 1)
            index = head - 1;
    }
}

/* The subject of an event that is yet to be taken, or 0. Only a hint. */
static inline uint64_t heap_ring_peek(struct heap_ring ring, uint64_t index)
{
    return __atomic_load_n(&ring.slots[index & ((UINT64_C(1) << ring.bits) - 1)].subject,
                           __ATOMIC_RELAXED);
}

/* Takes the event at the reader's own `tail`, if there is one. The reader publishes that later. */
static inline bool heap_ring_take(struct heap_ring ring, uint64_t *tail, union heap_slot *out)
{
    union heap_slot *slot = &ring.slots[*tail & ((UINT64_C(1) << ring.bits) - 1)];

    out->subject = __atomic_load_n(&slot->subject, __ATOMIC_ACQUIRE);
    if (!out->subject)
        return false;
    out->detail = __atomic_load_n(&slot->detail, __ATOMIC_RELAXED);
    __atomic_store_n(&slot->detail, (*tail >> ring.bits) + 1, __ATOMIC_RELAXED);
    __atomic_store_n(&slot->subject, 0, __ATOMIC_RELEASE);
    ++*tail;
    return true;
}
