/* A hash table from byte strings to pointers. It copies its keys. A zeroed table is empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct table_entry {
    void *value;
    uint32_t hash; /* the low half */
    uint32_t key_size;
    char key[]; /* followed by a NUL, so that a string key can be read back */
};

struct table {
    struct table_entry **slots;
    size_t capacity; /* a power of two */
    size_t count;
};

/* Visits entries in no particular order. The table must not change meanwhile. */
#define table_for_each(entry, table)                                    \
    for (struct table_entry * (entry) = table_next(table, NULL); entry; \
         (entry) = table_next(table, entry))

void *table_get(const struct table *table, const void *key, size_t key_size);
void *table_get_string(const struct table *table, const char *key);

/* The table's own copy of the key, given what table_put has returned. It lasts as the entry does.
 */
static inline char *table_key_of(void **value)
{
    return ((struct table_entry *)((char *)value - offsetof(struct table_entry, value)))->key;
}

/* Has the processor fetch what table_get will read for these hashes: together, so much sooner. */
void table_prefetch(const struct table *table, const uint64_t *hashes, size_t count);

/* Finds or adds the key, and returns where its value is kept: NULL there if the key is new. */
void **table_put(struct table *table, const void *key, size_t key_size);
void **table_put_string(struct table *table, const char *key);

/* Returns the value that the key had, or NULL. */
void *table_remove(struct table *table, const void *key, size_t key_size);

struct table_entry *table_next(const struct table *table, const struct table_entry *previous);
uint64_t table_hash(const void *bytes, size_t size);
void table_close(struct table *table); /* values stay with their owner */
