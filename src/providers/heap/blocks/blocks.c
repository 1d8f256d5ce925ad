/* Open addressing with linear probing. A removal closes its gap, so a steady table never grows. */
#include "providers/heap/blocks/blocks.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

enum {
    FIRST_CAPACITY = 8,
};

static inline uint64_t hash_of(uint64_t address)
{
    uint64_t hash = address * UINT64_C(0x9e3779b97f4a7c15);

    return (hash ^ hash >> 32) * UINT64_C(0xd6e8feb86659fd93);
}

static inline size_t shard_of(uint64_t hash)
{
    return hash >> (64 - BLOCKS_SHARD_BITS);
}

static inline uint32_t home_of(const struct block_shard *shard, uint64_t hash)
{
    return (hash >> 24) & (shard->capacity - 1);
}

/* The block's slot, or the empty one where it would go. */
static inline struct block *find(const struct block_shard *shard, uint64_t hash, uint64_t address,
                                 enum block_kind kind)
{
    for (uint32_t at = home_of(shard, hash);; at = (at + 1) & (shard->capacity - 1)) {
        struct block *slot = &shard->slots[at];

        if (!slot->address || (slot->address == address && slot->kind == kind))
            return slot;
    }
}

/* Shards fill evenly, so each has its own limit, from 40% to 65%, or all would grow at once. */
static inline bool is_crowded(const struct block_shard *shard, size_t index)
{
    return (uint64_t)shard->count * 256 >= (uint64_t)shard->capacity * (102 + index);
}

static void grow(struct block_shard *shard)
{
    struct block_shard old = *shard;

    shard->capacity = old.capacity ? old.capacity * 2 : FIRST_CAPACITY;
    shard->slots = memory_alloc(shard->capacity * sizeof(struct block));
    block_shard_for_each(block, &old) *
        find(shard, hash_of(block->address), block->address, block->kind) = *block;
    free(old.slots);
}

struct block *blocks_place(struct blocks *blocks, uint64_t address, enum block_kind kind)
{
    uint64_t hash = hash_of(address);
    struct block_shard *shard = &blocks->shards[shard_of(hash)];

    if (is_crowded(shard, shard_of(hash)))
        grow(shard);

    struct block *slot = find(shard, hash, address, kind);

    shard->count += !slot->address;
    return slot;
}

static void remove_slot(struct block_shard *shard, uint32_t gap)
{
    uint32_t mask = shard->capacity - 1;

    for (uint32_t at = (gap + 1) & mask; shard->slots[at].address; at = (at + 1) & mask) {
        uint32_t home = home_of(shard, hash_of(shard->slots[at].address));

        if (((at - home) & mask) >= ((at - gap) & mask)) {
            shard->slots[gap] = shard->slots[at];
            gap = at;
        }
    }
    shard->slots[gap].address = 0;
    shard->count--;
}

const struct block *blocks_find(const struct blocks *blocks, uint64_t address, enum block_kind kind)
{
    uint64_t hash = hash_of(address);
    const struct block_shard *shard = &blocks->shards[shard_of(hash)];
    const struct block *slot = shard->count ? find(shard, hash, address, kind) : NULL;

    return slot && slot->address ? slot : NULL;
}

bool blocks_take(struct blocks *blocks, uint64_t address, enum block_kind kind, struct block *out)
{
    uint64_t hash = hash_of(address);
    struct block_shard *shard = &blocks->shards[shard_of(hash)];
    struct block *slot = shard->count ? find(shard, hash, address, kind) : NULL;

    if (!slot || !slot->address)
        return false;
    *out = *slot;
    remove_slot(shard, slot - shard->slots);
    return true;
}

void blocks_prefetch(const struct blocks *blocks, uint64_t address)
{
    uint64_t hash = hash_of(address);
    const struct block_shard *shard = &blocks->shards[shard_of(hash)];

    if (shard->slots)
        __builtin_prefetch(&shard->slots[home_of(shard, hash)], 1);
}

size_t blocks_remove_if(struct blocks *blocks, bool (*goes)(const struct block *, const void *),
                        const void *context)
{
    size_t removed = 0;

    for (struct block_shard *shard = blocks->shards; shard < blocks->shards + BLOCKS_SHARDS;
         shard++) {
        for (uint32_t at = 0; at < shard->capacity; at++)
            for (; shard->slots[at].address && goes(&shard->slots[at], context); removed++)
                remove_slot(shard, at);
        if (shard->count == 0) {
            free(shard->slots);
            *shard = (struct block_shard){0};
        }
    }
    return removed;
}

void blocks_copy(struct blocks *to, const struct blocks *from)
{
    *to = *from;
    for (struct block_shard *shard = to->shards; shard < to->shards + BLOCKS_SHARDS; shard++)
        if (shard->slots)
            shard->slots = memcpy(memory_resize(NULL, shard->capacity, sizeof(struct block)),
                                  shard->slots, shard->capacity * sizeof(struct block));
}

void blocks_close(struct blocks *blocks)
{
    for (size_t i = 0; i < BLOCKS_SHARDS; i++)
        free(blocks->shards[i].slots);
    memset(blocks, 0, sizeof(*blocks));
}
