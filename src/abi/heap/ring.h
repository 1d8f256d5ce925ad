/*
 * The ring in which agents send a heap's events to sonde. A writer fills a whole slot with one
 * compare-and-swap. There is no reserving and committing, so a thread that is preempted or killed
 * never holds up the reader or another writer. Neither side trusts what it reads there.
 *
 * The ring is large for the sake of bursts. A reader that keeps up may end a lap early, so that
 * only the ring's start is in use, and stays in the cache.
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
        uint64_t subject; /* tag, kind and address; or else heap_empty_mark */
        uint64_t detail;  /* stack and size */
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

/* What has no kind marks an empty slot. It says which lap may fill it, and if the last ended there.
 */
static inline uint64_t heap_empty_mark(uint64_t first_lap, bool ended_lap)
{
    return first_lap << 1 | ended_lap;
}

static inline union heap_slot *heap_ring_slot(struct heap_ring ring, uint64_t index)
{
    return &ring.slots[index & ((UINT64_C(1) << ring.bits) - 1)];
}

/* False if there is no room. */
HEAP_INLINE bool heap_ring_put(struct heap_ring ring, union heap_slot event)
{
    for (uint64_t index = __atomic_load_n(&ring.ends->head, __ATOMIC_RELAXED);;) {
        uint64_t tail = __atomic_load_n(&ring.ends->tail, __ATOMIC_ACQUIRE);

        if (index < tail)
            index = tail;
        if ((index - tail) >> ring.bits)
            return false;

        uint64_t lap = index >> ring.bits;
        union heap_slot *slot = heap_ring_slot(ring, index);
        union heap_slot seen = {.subject = __atomic_load_n(&slot->subject, __ATOMIC_ACQUIRE)};
        bool is_free = seen.subject <= heap_empty_mark(lap, true);

        seen.detail = __atomic_load_n(&slot->detail, __ATOMIC_RELAXED);
        if (is_free && __sync_bool_compare_and_swap(&slot->whole, seen.whole, event.whole)) {
            __atomic_store_n(&ring.ends->head, index + 1, __ATOMIC_RELAXED);
            __builtin_prefetch(heap_ring_slot(ring, index + HEAP_PREFETCHED_SLOTS), 1);
            return true;
        }
        if (sonde_has_gone(ring.liveness))
            return false;

        if (seen.subject == heap_empty_mark(lap + 1, true)) {
            /* The reader would move the tail next, but it may have been preempted. */
            __sync_bool_compare_and_swap(&ring.ends->tail, tail, (lap + 1) << ring.bits);
        } else if (!is_free) {
            /* Others are ahead, so skip what they have filled. */
            uint64_t head = __atomic_load_n(&ring.ends->head, __ATOMIC_RELAXED);

            index = head > index ? head : index + 1;
        }
    }
}

/* The subject of an event that is yet to be taken, if there is one. Only a hint. */
static inline uint64_t heap_ring_peek(struct heap_ring ring, uint64_t index)
{
    return __atomic_load_n(&heap_ring_slot(ring, index)->subject, __ATOMIC_RELAXED);
}

/* Takes the event at the reader's own `tail`, if there is one. The reader publishes that later. */
static inline bool heap_ring_take(struct heap_ring ring, uint64_t *tail, union heap_slot *out)
{
    union heap_slot *slot = heap_ring_slot(ring, *tail);

    out->subject = __atomic_load_n(&slot->subject, __ATOMIC_ACQUIRE);
    if (out->subject <= HEAP_ADDRESS_MASK)
        return false;
    out->detail = __atomic_load_n(&slot->detail, __ATOMIC_RELAXED);
    __atomic_store_n(&slot->subject, heap_empty_mark((*tail >> ring.bits) + 1, false),
                     __ATOMIC_RELEASE);
    ++*tail;
    return true;
}

/* Moves `tail` to the start of the next lap, unless an event waits. No writer gets past the mark.
 */
static inline void heap_ring_end_lap(struct heap_ring ring, uint64_t *tail)
{
    uint64_t next_lap = (*tail >> ring.bits) + 1;
    uint64_t seen = heap_ring_peek(ring, *tail);

    if (seen <= HEAP_ADDRESS_MASK &&
        __sync_bool_compare_and_swap(&heap_ring_slot(ring, *tail)->subject, seen,
                                     heap_empty_mark(next_lap, true)))
        *tail = next_lap << ring.bits;
}
