/*
 * The outstanding blocks of one process, by address. The table is in shards that grow one at a
 * time, so that ten million blocks never cause a pause in which a tracker's ring would overflow.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    BLOCKS_SHARD_BITS = 6,
    BLOCKS_SHARDS = 1 << BLOCKS_SHARD_BITS,
};

enum block_kind {
    BLOCK_HEAP,
    BLOCK_POOL,
    BLOCK_MAPPING,
    BLOCK_KINDS,
};

struct block {
    uint64_t address; /* 0 in an empty slot */
    uint64_t size : 48;
    uint64_t kind : 2;         /* with the address, the key */
    uint64_t reach : 3;        /* enum reach */
    uint64_t is_inherited : 1; /* from the parent, in whose name it is counted */
    uint64_t is_older : 1;     /* than tracking, and known only to a search */
    uint32_t stack;            /* 0 for a mapping of the allocator's own */
    uint32_t allocated_tick;
};

struct block_shard {
    struct block *slots;
    uint32_t capacity; /* 0 or a power of two */
    uint32_t count;
};

/* A zeroed one is empty. */
struct blocks {
    struct block_shard shards[BLOCKS_SHARDS];
};

#define block_shard_for_each(block, shard)                                   \
    for (struct block * (block) = (shard)->slots;                            \
         (block) && (block) < (shard)->slots + (shard)->capacity; (block)++) \
        if ((block)->address)

/* The slot for this key, which the caller must fill. It may hold a block to be replaced. */
struct block *blocks_place(struct blocks *blocks, uint64_t address, enum block_kind kind);

/* NULL if there is none. It is valid until the next change. */
const struct block *blocks_find(const struct blocks *blocks, uint64_t address,
                                enum block_kind kind);

bool blocks_take(struct blocks *blocks, uint64_t address, enum block_kind kind, struct block *out);
void blocks_prefetch(const struct blocks *blocks, uint64_t address);

/* Returns how many it removed. */
size_t blocks_remove_if(struct blocks *blocks, bool (*goes)(const struct block *, const void *),
                        const void *context);

void blocks_copy(struct blocks *to, const struct blocks *from);
void blocks_close(struct blocks *blocks);
