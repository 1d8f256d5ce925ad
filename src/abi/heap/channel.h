/*
 * The memory that the heap agent shares with sonde. Children of fork go on using it, perhaps as
 * another user, so neither side trusts what it reads there.
 *
 *     struct heap_channel | ring of events | struct heap_answers, mapped over the end
 */
#pragma once

#include <stdint.h>

#include "abi/heap/drops.h"
#include "abi/heap/query.h"
#include "abi/heap/ring.h"
#include "abi/heap/walk_budget.h"

#define HEAP_CHANNEL_NAME "heap-channel"

enum {
    HEAP_STACK_WORDS = 1 << 24,
    HEAP_STACK_DEPTH = 256,
    HEAP_SENT_STACK_BITS = 15,
    HEAP_FILES = 1 << 12,
    HEAP_PATH_BYTES = 484,
    HEAP_HEADER_WORDS = 128, /* of a file: they hold its sizes and its build id */

    /*
     * sonde keeps the stacks in one array of words: the depth, and then for each frame its file's
     * number above its return address. A stack's number is where it starts there, but for these.
     */
    HEAP_STACK_NESTED = 0, /* the allocator called itself */
    HEAP_STACK_UNKNOWN = 1,
    HEAP_STACK_FIRST = 2,
    HEAP_STACK_CUT_SHORT = 1 << 16, /* beside the depth, in a stack's first word */
    HEAP_STACK_WALKED = 1 << 17,    /* the same: its one other word is an id of the BPF walker's */
    HEAP_STACK_UNWALKED = 1 << 18,  /* the same: the walker would have found more frames */
    HEAP_STACK_NATIVE_SHIFT = 24,   /* in a walked stack's first word, of its unwalked number */
};

/* A library that the agent found by itself, so that sonde can name frames in it after dlclose. */
struct heap_file {
    uint64_t bias;
    uint64_t header_hash; /* tells it from another build at the same path */
    uint64_t code_hash;   /* and so does this, where there is no build id */
    uint32_t is_ready;
    char path[HEAP_PATH_BYTES];
};

struct heap_channel {
    struct liveness liveness;
    uint32_t has_walker; /* the program has a language, and heap_walk_site is answered */
    struct heap_ring_ends ends;

    _Alignas(64) struct heap_drops drops;
    uint32_t stack_words_used;
    uint32_t files_used;

    /* By tag: the pid that holds it, or 0, and the last EVENT_LOADER that sonde has dealt with. */
    _Alignas(64) uint32_t owners[HEAP_TAGS];
    uint32_t loads_seen[HEAP_TAGS];

    struct heap_walk_budget walk_budget;
    struct heap_file files[HEAP_FILES];
    uint64_t sent_stacks[1 << HEAP_SENT_STACK_BITS]; /* a hash of the frames, above the number */

    _Alignas(HEAP_PAGE_BYTES) union heap_slot ring[];
};

static inline struct heap_ring heap_ring_of(struct heap_channel *channel, uint64_t bits)
{
    return (struct heap_ring){&channel->liveness, &channel->ends, channel->ring, bits};
}

static inline uint64_t heap_hash_words(uint64_t hash, const uint64_t *words, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++)
        hash = heap_hash_add(hash, words[i]);
    return hash;
}

static inline uint64_t heap_channel_bytes(uint64_t ring_bits)
{
    return sizeof(struct heap_channel) + (sizeof(union heap_slot) << ring_bits) +
           sizeof(struct heap_answers);
}
