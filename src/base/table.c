/* Open addressing with linear probing. Removal shifts entries back, so there are no tombstones. */
#include "base/table.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

enum {
    SLOTS_AHEAD = 16,
};

static uint64_t mix(uint64_t hash, uint64_t word)
{
    unsigned __int128 product = (unsigned __int128)(hash ^ word) * 0x9e3779b97f4a7c15U;

    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

uint64_t table_hash(const void *bytes, size_t size)
{
    const char *next = bytes;
    uint64_t hash = mix(0x243f6a8885a308d3U, size);
    uint64_t word;

    for (; size >= sizeof(word); next += sizeof(word), size -= sizeof(word)) {
        memcpy(&word, next, sizeof(word));
        hash = mix(hash, word);
    }
    word = 0;
    if (size)
        memcpy(&word, next, size);
    return mix(hash, word);
}

/* The slot that holds the key, or the empty one where it belongs. */
static size_t find_slot(const struct table *table, const void *key, size_t size, uint64_t hash)
{
    size_t mask = table->capacity - 1;

    for (size_t at = hash & mask;; at = (at + 1) & mask) {
        const struct table_entry *entry = table->slots[at];

        if (!entry || (entry->hash == (uint32_t)hash && entry->key_size == size &&
                       (size == 0 || memcmp(entry->key, key, size) == 0)))
            return at;
    }
}

/* Unlike find_slot, it reads no entry. */
static size_t slot_with(const struct table *table, uint64_t hash, const struct table_entry *entry)
{
    size_t at = hash & (table->capacity - 1);

    while (table->slots[at] != entry)
        at = (at + 1) & (table->capacity - 1);
    return at;
}

/* In a pass over all slots, since entries lie all over the heap. */
static void look_ahead(const struct table *table, size_t at)
{
    __builtin_prefetch(table->slots[(at + SLOTS_AHEAD) & (table->capacity - 1)]);
}

static void grow(struct table *table)
{
    struct table old = *table;

    table->capacity = old.capacity ? old.capacity * 2 : 16;
    table->slots = memory_alloc(table->capacity * sizeof(*table->slots));
    for (size_t i = 0; i < old.capacity; i++) {
        struct table_entry *entry = old.slots[i];

        look_ahead(&old, i);
        if (entry)
            table->slots[slot_with(table, entry->hash, NULL)] = entry;
    }
    free(old.slots);
}

void *table_get(const struct table *table, const void *key, size_t key_size)
{
    if (table->count == 0)
        return NULL;

    const struct table_entry *entry =
        table->slots[find_slot(table, key, key_size, table_hash(key, key_size))];

    return entry ? entry->value : NULL;
}

void table_prefetch(const struct table *table, const uint64_t *hashes, size_t count)
{
    size_t mask = table->capacity - 1;

    if (table->count == 0)
        return;
    for (size_t i = 0; i < count; i++)
        __builtin_prefetch(&table->slots[hashes[i] & mask]);
    for (size_t i = 0; i < count; i++) {
        __builtin_prefetch(table->slots[hashes[i] & mask]);
        __builtin_prefetch(table->slots[(hashes[i] + 1) & mask]);
    }
    for (size_t i = 0; i < count; i++)
        if (table->slots[hashes[i] & mask])
            __builtin_prefetch(table->slots[hashes[i] & mask]->value);
}

void *table_get_string(const struct table *table, const char *key)
{
    return table_get(table, key, strlen(key));
}

void **table_put(struct table *table, const void *key, size_t key_size)
{
    if (table->count * 2 >= table->capacity)
        grow(table);

    uint64_t hash = table_hash(key, key_size);
    struct table_entry **slot = &table->slots[find_slot(table, key, key_size, hash)];

    if (!*slot) {
        *slot = memory_alloc(sizeof(**slot) + key_size + 1);
        assert(key_size <= UINT32_MAX);
        (*slot)->hash = (uint32_t)hash;
        (*slot)->key_size = (uint32_t)key_size;
        if (key_size)
            memcpy((*slot)->key, key, key_size);
        table->count++;
    }
    return &(*slot)->value;
}

void **table_put_string(struct table *table, const char *key)
{
    return table_put(table, key, strlen(key));
}

void *table_remove(struct table *table, const void *key, size_t key_size)
{
    if (table->count == 0)
        return NULL;

    size_t mask = table->capacity - 1;
    size_t hole = find_slot(table, key, key_size, table_hash(key, key_size));

    if (!table->slots[hole])
        return NULL;

    void *value = table->slots[hole]->value;

    free(table->slots[hole]);
    for (size_t at = (hole + 1) & mask; table->slots[at]; at = (at + 1) & mask) {
        size_t displacement = (at - table->slots[at]->hash) & mask;

        if (displacement >= ((at - hole) & mask)) {
            table->slots[hole] = table->slots[at];
            hole = at;
        }
    }
    table->slots[hole] = NULL;
    table->count--;
    return value;
}

struct table_entry *table_next(const struct table *table, const struct table_entry *previous)
{
    size_t at = 0;

    if (previous)
        at = slot_with(table, previous->hash, previous) + 1;
    for (; at < table->capacity; at++) {
        look_ahead(table, at);
        if (table->slots[at])
            return table->slots[at];
    }
    return NULL;
}

void table_close(struct table *table)
{
    for (size_t i = 0; i < table->capacity; i++) {
        look_ahead(table, i);
        free(table->slots[i]);
    }
    free(table->slots);
    *table = (struct table){0};
}
