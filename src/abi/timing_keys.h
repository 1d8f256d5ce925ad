/*
 * For latency --by and the ready questions in an agent: which of its rows the calls with some key
 * are timed in. It lies in shared memory. Rows are only ever added, so finding one takes no lock.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "abi/folding.h"

enum {
    TIMING_MAX_KEYS = 10000,
    TIMING_KEY_BYTES = 1024,
    TIMING_KEY_SLOT_BITS = 15,
    TIMING_MAX_KEY_RULES = 64, /* ways of making a key, in one run */
};

/* The text is filled up with NULs to a whole word. */
struct timing_key {
    uint16_t scope;    /* equal texts are one key if this is equal too */
    uint16_t function; /* the first that had it */
    uint32_t length;
    uint64_t words[TIMING_KEY_BYTES / sizeof(uint64_t) + 1];
};

struct timing_keys {
    uint32_t limit; /* sonde's, at most TIMING_MAX_KEYS */
    uint32_t count; /* of those that are complete */
    bool is_locked;
    uint16_t slots[1 << TIMING_KEY_SLOT_BITS]; /* a row's number and one, or 0 */
    struct timing_key rows[TIMING_MAX_KEYS];
};

static inline void timing_key_end(struct timing_key *key, uint32_t length)
{
    key->length = length;
    key->words[length / 8] &= (UINT64_C(1) << length % 8 * 8) - 1;
}

/* The text must end in a NUL. */
static inline void timing_key_fold(struct timing_key *key, enum fold fold, const char *text)
{
    struct folding state = {0};
    uint8_t next;

    do {
        next = *text++;

        struct fold_piece piece =
            fold == FOLD_PATH ? fold_path_step(&state, next) : fold_sql_step(&state, next);
        uint64_t at = state.at < TIMING_KEY_BYTES ? state.at : TIMING_KEY_BYTES;

        /* A path's NUL is the last of its piece, and a query's is no part of it. */
        piece.count -= !next && piece.count;
        __builtin_memcpy((char *)key->words + at, &piece.word, sizeof(piece.word));
        state.at = at + piece.count < TIMING_KEY_BYTES ? at + piece.count : TIMING_KEY_BYTES;
    } while (next);
    timing_key_end(key, state.at);
}

static inline bool timing_keys_equal(const struct timing_key *a, const struct timing_key *b)
{
    uint64_t difference = (a->scope ^ b->scope) | (a->length ^ b->length);

    for (unsigned i = 0; !difference && i <= a->length / sizeof(uint64_t); i++)
        difference = a->words[i] ^ b->words[i];
    return difference == 0;
}

/* The key's slot, or the empty one that it would take. `row` gets what that holds. */
static inline uint16_t *timing_keys_search(struct timing_keys *keys, const struct timing_key *key,
                                           unsigned *row)
{
    uint64_t hash = key->scope;

    for (unsigned i = 0; i <= key->length / sizeof(uint64_t); i++)
        hash = ((hash << 32 | hash >> 32) ^ key->words[i]) * UINT64_C(0x9e3779b97f4a7c15);
    for (unsigned at = hash >> (64 - TIMING_KEY_SLOT_BITS);; at++) {
        uint16_t *slot = &keys->slots[at % (1 << TIMING_KEY_SLOT_BITS)];

        *row = __atomic_load_n(slot, __ATOMIC_ACQUIRE);
        if (*row == 0 || timing_keys_equal(key, &keys->rows[*row - 1]))
            return slot;
    }
}

/* The key's row, or -1 if the limit leaves none. `pause` is called while another thread adds. */
static inline int timing_keys_row(struct timing_keys *keys, const struct timing_key *key,
                                  int (*pause)(void))
{
    bool is_full = __atomic_load_n(&keys->count, __ATOMIC_ACQUIRE) >= keys->limit;
    unsigned row;

    timing_keys_search(keys, key, &row);
    if (row != 0 || is_full)
        return (int)row - 1;
    while (__atomic_exchange_n(&keys->is_locked, true, __ATOMIC_ACQUIRE))
        pause();

    uint16_t *slot = timing_keys_search(keys, key, &row);

    if (row == 0 && keys->count < keys->limit) {
        keys->rows[keys->count] = *key;
        row = keys->count + 1;
        __atomic_store_n(slot, row, __ATOMIC_RELEASE);
        __atomic_store_n(&keys->count, row, __ATOMIC_RELEASE);
    }
    __atomic_store_n(&keys->is_locked, false, __ATOMIC_RELEASE);
    return (int)row - 1;
}
