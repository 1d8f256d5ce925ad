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
    uint16_t length;
    bool is_ascii;
    uint64_t words[TIMING_KEY_BYTES / sizeof(uint64_t) + 1];
};

/* A text that is looked for where it lies. */
struct timing_text {
    const char *bytes;
    uint64_t length;
    uint64_t last_word; /* what is left after its whole words */
    uint16_t scope;
};

struct timing_keys {
    uint32_t limit; /* sonde's, at most TIMING_MAX_KEYS */
    uint32_t count; /* of those that are complete */
    bool is_locked;
    uint16_t slots[1 << TIMING_KEY_SLOT_BITS]; /* a row's number and one, or 0 */
    struct timing_key rows[TIMING_MAX_KEYS];
};

FOLD_STEP void timing_key_fold_step(char *out, enum fold fold, struct folding *state, uint8_t next,
                                    bool is_last)
{
    struct fold_piece piece =
        fold == FOLD_PATH ? fold_path_step(state, next) : fold_sql_step(state, next);
    uint64_t at = state->at < TIMING_KEY_BYTES ? state->at : TIMING_KEY_BYTES;

    /* A path's NUL is the last of its piece, and a query's is no part of it. */
    piece.count -= is_last && piece.count;
    __builtin_memcpy(out + at, &piece.word, sizeof(piece.word));
    state->at = at + piece.count < TIMING_KEY_BYTES ? at + piece.count : TIMING_KEY_BYTES;
}

/* `out` has room for a key's words. Returns the length. */
FOLD_STEP uint64_t timing_key_fold(char *out, enum fold fold, const char *text, uint64_t length)
{
    struct folding state = {0};

    for (uint64_t i = 0; i < length; i++)
        timing_key_fold_step(out, fold, &state, text[i], false);
    timing_key_fold_step(out, fold, &state, '\0', true);
    return state.at;
}

static inline uint64_t timing_text_word(const char *bytes)
{
    uint64_t word;

    __builtin_memcpy(&word, bytes, sizeof(word));
    return word;
}

/* It reads nothing past the text, but may read the word before it. */
static inline struct timing_text timing_text(const char *bytes, uint64_t length, uint16_t scope)
{
    uint64_t ending = timing_text_word(bytes + length - sizeof(uint64_t));

    return (struct timing_text){bytes, length, ending >> 8 >> (56 - length % 8 * 8), scope};
}

static inline bool timing_key_has(const struct timing_key *key, struct timing_text text)
{
    if (key->scope != text.scope || key->length != text.length)
        return false;

    uint64_t difference = key->words[text.length / 8] ^ text.last_word;

    for (uint64_t i = 0; i < text.length / 8; i++)
        difference |= key->words[i] ^ timing_text_word(text.bytes + 8 * i);
    return difference == 0;
}

/* Its highest bits are the best. */
static inline uint64_t timing_text_hash(struct timing_text text)
{
    const uint64_t factor = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t hash = (text.last_word ^ (uint64_t)text.scope << 48) * factor;

    for (uint64_t i = 0; i < text.length / 8; i++)
        hash = ((hash << 32 | hash >> 32) ^ timing_text_word(text.bytes + 8 * i)) * factor;
    return hash;
}

/* The text's slot, or the empty one that it would take. `row` gets what that holds. */
static inline __attribute__((always_inline)) uint16_t *
timing_keys_search(struct timing_keys *keys, struct timing_text text, unsigned *row)
{
    for (unsigned at = timing_text_hash(text) >> (64 - TIMING_KEY_SLOT_BITS);; at++) {
        uint16_t *slot = &keys->slots[at % (1 << TIMING_KEY_SLOT_BITS)];

        *row = __atomic_load_n(slot, __ATOMIC_ACQUIRE);
        if (*row == 0 || timing_key_has(&keys->rows[*row - 1], text))
            return slot;
    }
}

static inline void timing_key_fill(struct timing_key *key, struct timing_text text,
                                   uint16_t function)
{
    uint64_t bits = key->words[text.length / 8] = text.last_word;

    for (uint64_t i = 0; i < text.length / 8; i++)
        bits |= key->words[i] = timing_text_word(text.bytes + 8 * i);
    key->scope = text.scope;
    key->function = function;
    key->length = text.length;
    key->is_ascii = !(bits & UINT64_C(0x8080808080808080));
}

/* The text's row, or -1 if the limit leaves none. `pause` is called while another thread adds. */
static inline int timing_keys_row(struct timing_keys *keys, struct timing_text text,
                                  uint16_t function, int (*pause)(void))
{
    unsigned row;

    timing_keys_search(keys, text, &row);
    if (row != 0)
        return (int)row - 1;
    if (__atomic_load_n(&keys->count, __ATOMIC_ACQUIRE) >= keys->limit) {
        timing_keys_search(keys, text, &row); /* it may just have taken the last */
        return (int)row - 1;
    }
    while (__atomic_exchange_n(&keys->is_locked, true, __ATOMIC_ACQUIRE))
        pause();

    uint16_t *slot = timing_keys_search(keys, text, &row);

    if (row == 0 && keys->count < keys->limit) {
        timing_key_fill(&keys->rows[keys->count], text, function);
        row = keys->count + 1;
        __atomic_store_n(slot, row, __ATOMIC_RELEASE);
        __atomic_store_n(&keys->count, row, __ATOMIC_RELEASE);
    }
    __atomic_store_n(&keys->is_locked, false, __ATOMIC_RELEASE);
    return (int)row - 1;
}
