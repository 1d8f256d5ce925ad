/* What one process has allocated and not released, kept up to date from a tracker's events. */
#pragma once

#include "abi/heap/ring.h"
#include "base/vector.h"
#include "providers/heap/blocks/blocks.h"
#include "providers/heap/blocks/peak.h"
#include "providers/heap/snapshot.h"

enum {
    LIVE_HEAP_RESIZES = 64,
    LIVE_HEAP_ROOTS = 8,
    LIVE_HEAP_TICK_SHIFT = 22, /* 4 ms, so that an age can reach 104 days */
    /* Counting goes in parts, so that the thread that reads events need not wait for it. */
    LIVE_HEAP_PARTS = BLOCKS_SHARDS + 1,
};

struct live_heap_event {
    enum heap_event_kind kind;
    uint32_t stack;
    uint64_t address;
    uint64_t size;
};

/* Hears of blocks that come (1) and go (-1), though maybe not of one that does both at once. */
struct live_heap_observer {
    void (*note)(void *context, const struct block *, int blocks);
    void *context;
};

/* A zeroed one is empty. */
struct live_heap {
    struct blocks blocks;
    VECTOR(struct block) mappings; /* apart, and highest first, as the kernel hands them out */
    bool has_pool_blocks;
    struct live_heap_observer observer; /* optional; not for mappings */

    /* Of the BLOCK_HEAP blocks alone, since pools lie in them and mappings may be untouched. */
    bool keeps_peak;
    uint64_t sample_bytes;
    struct peak peak;

    /* Blocks that come after live_heap_mark_moment are dated no earlier than this. */
    bool has_moment;
    uint32_t moment_tick;

    /* The latest blocks to be resized, by address, in case that fails. */
    struct block resized[LIVE_HEAP_RESIZES];

    /* What the caller of exit() could still use. */
    uint64_t exit_stack_pointer;
    uint64_t exit_roots[LIVE_HEAP_ROOTS];
    size_t exit_root_count;
};

struct live_heap_owner {
    pid_t pid;
    uint64_t stack_base; /* added to the blocks' stack numbers */
    uint64_t sample_bytes;
};

static inline uint32_t live_heap_tick(uint64_t time_ns)
{
    return time_ns >> LIVE_HEAP_TICK_SHIFT;
}

static inline struct live_heap_event live_heap_event_in(const union heap_slot *slot)
{
    return (struct live_heap_event){
        .kind = slot->subject >> HEAP_ADDRESS_BITS & ((1 << HEAP_KIND_BITS) - 1),
        .stack = slot->detail >> HEAP_SIZE_BITS,
        .address = slot->subject & HEAP_ADDRESS_MASK,
        .size = slot->detail & HEAP_SIZE_MASK,
    };
}

void live_heap_apply(struct live_heap *live_heap, const struct live_heap_event *event,
                     uint32_t tick);

/* For an allocator that frees everything at once. The peak stays. */
void live_heap_release_all(struct live_heap *live_heap);

/* Starts the live heap of a child of fork. */
void live_heap_inherit(struct live_heap *child, const struct live_heap *parent);
void live_heap_drop_inherited(struct live_heap *live_heap);

/* The second forgets what has been allocated since the latest call of the first. */
void live_heap_mark_moment(struct live_heap *live_heap, uint32_t tick);
void live_heap_drop_since_moment(struct live_heap *live_heap);
void live_heap_forget_classes(struct live_heap *live_heap);

/* How many blocks a sampled one stands for. */
double live_heap_weight(const struct block *block, uint64_t sample_bytes);

bool live_heap_is_empty(const struct live_heap *live_heap);

void live_heap_count(const struct live_heap *live_heap, size_t part,
                     const struct live_heap_owner *owner, struct snapshot *snapshot);

/* For a block that is outstanding, but not in a live heap yet. */
void live_heap_count_block(const struct block *block, const struct live_heap_owner *owner,
                           struct snapshot *snapshot);

void live_heap_close(struct live_heap *live_heap);
