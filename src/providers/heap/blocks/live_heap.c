/* Applies events to a process's blocks and mappings. */
#include "providers/heap/blocks/live_heap.h"

#include <math.h>
#include <string.h>

static uint64_t end_of(const struct block *block)
{
    return block->address + block->size;
}

/* The first mapping that starts below `address`. */
static size_t first_mapping_below(const struct live_heap *live_heap, uint64_t address)
{
    size_t low = 0;

    for (size_t high = live_heap->mappings.count; low < high;) {
        size_t middle = (low + high) / 2;

        if (live_heap->mappings.items[middle].address >= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void insert_mapping(struct live_heap *live_heap, struct block mapping)
{
    size_t at = first_mapping_below(live_heap, mapping.address);

    vector_push(&live_heap->mappings, mapping);
    memmove(&live_heap->mappings.items[at + 1], &live_heap->mappings.items[at],
            (live_heap->mappings.count - 1 - at) * sizeof(mapping));
    live_heap->mappings.items[at] = mapping;
}

static struct block part_of(struct block mapping, uint64_t start, uint64_t end)
{
    uint64_t stop = MIN(end, end_of(&mapping));

    mapping.address = MAX(start, mapping.address);
    mapping.size = stop > mapping.address ? stop - mapping.address : 0;
    return mapping;
}

/* Releases the range out of the mappings, and returns the lowest piece that went, if one did. */
static struct block unmap(struct live_heap *live_heap, uint64_t start, uint64_t end)
{
    size_t first = first_mapping_below(live_heap, end);
    size_t after = first;

    while (after < live_heap->mappings.count && end_of(&live_heap->mappings.items[after]) > start)
        after++;
    if (after == first)
        return (struct block){0};

    struct block lowest = live_heap->mappings.items[after - 1];
    struct block kept[] = {part_of(live_heap->mappings.items[first], end, UINT64_MAX),
                           part_of(lowest, 0, start)};

    memmove(&live_heap->mappings.items[first], &live_heap->mappings.items[after],
            (live_heap->mappings.count - after) * sizeof(lowest));
    live_heap->mappings.count -= after - first;
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        if (kept[i].size)
            insert_mapping(live_heap, kept[i]);
    return part_of(lowest, start, end);
}

static void map(struct live_heap *live_heap, struct block mapping)
{
    unmap(live_heap, mapping.address, end_of(&mapping));
    if (mapping.size)
        insert_mapping(live_heap, mapping);
}

/* It was sampled if one of the random points, sample_bytes apart on average, fell in it. */
double live_heap_weight(const struct block *block, uint64_t sample_bytes)
{
    if (!sample_bytes || block->kind == BLOCK_MAPPING || !block->size)
        return 1;
    return -1 / expm1(-(double)block->size / sample_bytes);
}

static inline void note_change(struct live_heap *live_heap, const struct block *block, int sign)
{
    if (live_heap->observer.note)
        live_heap->observer.note(live_heap->observer.context, block, sign);
    if (!live_heap->keeps_peak || block->kind != BLOCK_HEAP || block->is_inherited || !block->stack)
        return;

    double blocks = sign * live_heap_weight(block, live_heap->sample_bytes);

    peak_change(&live_heap->peak, block->stack, (struct amount){blocks * block->size, blocks});
}

static bool take(struct live_heap *live_heap, uint64_t address, enum block_kind kind,
                 struct block *out)
{
    if (!blocks_take(&live_heap->blocks, address, kind, out))
        return false;
    note_change(live_heap, out, -1);
    return true;
}

/* The slot for a new block, in which the caller makes it and then counts it with note_change. */
static inline struct block *place(struct live_heap *live_heap, uint64_t address,
                                  enum block_kind kind)
{
    struct block *slot = blocks_place(&live_heap->blocks, address, kind);

    if ((live_heap->keeps_peak || live_heap->observer.note) && slot->address)
        note_change(live_heap, slot, -1);
    return slot;
}

/* A block from a wrapper that was named with --alloc may go to free(), and the other way round. */
static bool release(struct live_heap *live_heap, uint64_t address, enum block_kind kind,
                    struct block *out)
{
    return take(live_heap, address, kind, out) ||
           (kind == BLOCK_HEAP && live_heap->has_pool_blocks &&
            blocks_take(&live_heap->blocks, address, BLOCK_POOL, out));
}

static struct block *resized_slot(struct live_heap *live_heap, uint64_t address)
{
    return &live_heap->resized[(address >> 4 ^ address >> 12) % LIVE_HEAP_RESIZES];
}

static void take_back(struct live_heap *live_heap, uint64_t address)
{
    struct block *block = resized_slot(live_heap, address);

    if (block->address != address)
        return;
    if (block->kind == BLOCK_MAPPING) {
        map(live_heap, *block);
    } else {
        *place(live_heap, address, block->kind) = *block;
        note_change(live_heap, block, 1);
    }
    block->address = 0;
}

/* The block may have come and gone since an earlier resize, which must not be taken back. */
static void forget_resize(struct live_heap *live_heap, uint64_t address)
{
    struct block *resized = resized_slot(live_heap, address);

    if (resized->address == address)
        resized->address = 0;
}

/* The block is made in its slot: a copy of bit fields that were only just written stalls. */
static inline void allocate(struct live_heap *live_heap, const struct live_heap_event *event,
                            enum block_kind kind, uint32_t tick)
{
    struct block *slot = place(live_heap, event->address, kind);

    *slot = (struct block){event->address, event->size, kind, .stack = event->stack,
                           .allocated_tick = tick};
    note_change(live_heap, slot, 1);
}

static void apply_to_mappings(struct live_heap *live_heap, const struct live_heap_event *event,
                              uint32_t tick)
{
    struct block block = {event->address, event->size * HEAP_PAGE_BYTES, BLOCK_MAPPING,
                          .stack = event->stack, .allocated_tick = tick};

    if (event->kind == EVENT_MAP) {
        forget_resize(live_heap, block.address);
        map(live_heap, block);
        return;
    }
    block = unmap(live_heap, block.address, end_of(&block));
    if (event->kind == EVENT_REMAP)
        *resized_slot(live_heap, event->address) = block;
}

void live_heap_apply(struct live_heap *live_heap, const struct live_heap_event *event,
                     uint32_t tick)
{
    struct block released;

    if (!event->address)
        return;
    if (live_heap->has_moment && (int32_t)(tick - live_heap->moment_tick) < 0)
        tick = live_heap->moment_tick;
    switch (event->kind) {
    case EVENT_POOL_ALLOCATE:
        live_heap->has_pool_blocks = true;
        /* fall through */
    case EVENT_ALLOCATE:
        forget_resize(live_heap, event->address);
        allocate(live_heap, event, event->kind == EVENT_ALLOCATE ? BLOCK_HEAP : BLOCK_POOL, tick);
        break;
    case EVENT_RELEASE:
    case EVENT_POOL_RELEASE:
        forget_resize(live_heap, event->address);
        release(live_heap, event->address, event->kind == EVENT_RELEASE ? BLOCK_HEAP : BLOCK_POOL,
                &released);
        break;
    case EVENT_RESIZE:
        release(live_heap, event->address, BLOCK_HEAP, resized_slot(live_heap, event->address));
        break;
    case EVENT_RESIZE_FAILED:
    case EVENT_REMAP_FAILED:
        take_back(live_heap, event->address);
        break;
    case EVENT_MAP:
    case EVENT_UNMAP:
    case EVENT_REMAP:
        apply_to_mappings(live_heap, event, tick);
        break;
    case EVENT_EXIT:
        live_heap->exit_stack_pointer = event->address;
        live_heap->exit_root_count = 0;
        break;
    case EVENT_ROOT:
        if (live_heap->exit_root_count < LIVE_HEAP_ROOTS)
            live_heap->exit_roots[live_heap->exit_root_count++] = event->address;
        break;
    default:
        break;
    }
}

void live_heap_release_all(struct live_heap *live_heap)
{
    for (size_t i = 0; live_heap->keeps_peak && i < BLOCKS_SHARDS; i++)
        block_shard_for_each(block, &live_heap->blocks.shards[i]) note_change(live_heap, block, -1);
    blocks_close(&live_heap->blocks);
}

void live_heap_inherit(struct live_heap *child, const struct live_heap *parent)
{
    blocks_copy(&child->blocks, &parent->blocks);
    child->has_pool_blocks = parent->has_pool_blocks;
    for (size_t i = 0; i < BLOCKS_SHARDS; i++)
        block_shard_for_each(block, &child->blocks.shards[i]) block->is_inherited = true;
    vector_for_each(mapping, &parent->mappings) {
        vector_push(&child->mappings, *mapping);
        vector_last(&child->mappings).is_inherited = true;
    }
}

static bool is_inherited(const struct block *block, const void *context)
{
    (void)context;
    return block->is_inherited;
}

void live_heap_drop_inherited(struct live_heap *live_heap)
{
    blocks_remove_if(&live_heap->blocks, is_inherited, NULL);
}

static bool is_since(const struct block *block, const void *tick)
{
    return (int32_t)(block->allocated_tick - *(const uint32_t *)tick) >= 0;
}

void live_heap_mark_moment(struct live_heap *live_heap, uint32_t tick)
{
    if (live_heap->has_moment && (int32_t)(tick - live_heap->moment_tick) < 0)
        tick = live_heap->moment_tick;
    live_heap->moment_tick = tick + 1;
    live_heap->has_moment = true;
}

void live_heap_drop_since_moment(struct live_heap *live_heap)
{
    uint32_t tick = live_heap->moment_tick;
    size_t kept = 0;

    blocks_remove_if(&live_heap->blocks, is_since, &tick);
    vector_for_each(mapping, &live_heap->mappings)
        if (!is_since(mapping, &tick))
            live_heap->mappings.items[kept++] = *mapping;
    live_heap->mappings.count = kept;
}

void live_heap_forget_classes(struct live_heap *live_heap)
{
    for (size_t i = 0; i < BLOCKS_SHARDS; i++)
        block_shard_for_each(block, &live_heap->blocks.shards[i]) block->reach = REACH_UNKNOWN;
    vector_for_each(mapping, &live_heap->mappings)
        mapping->reach = REACH_UNKNOWN;
}

bool live_heap_is_empty(const struct live_heap *live_heap)
{
    for (size_t i = 0; i < BLOCKS_SHARDS; i++)
        if (live_heap->blocks.shards[i].count)
            return false;
    return live_heap->mappings.count == 0 && live_heap->peak.highs == 0;
}

void live_heap_count_block(const struct block *block, const struct live_heap_owner *owner,
                           struct snapshot *snapshot)
{
    int32_t age_ticks = live_heap_tick(snapshot->now_ns) - block->allocated_tick;
    struct snapshot_block counted = {
        .pid = owner->pid,
        .stack = owner->stack_base + block->stack,
        .size = block->size,
        .allocated_ns = snapshot->now_ns - ((uint64_t)MAX(age_ticks, 0) << LIVE_HEAP_TICK_SHIFT),
        .reach = block->reach,
        .weight = live_heap_weight(block, owner->sample_bytes),
    };

    if (block->is_inherited || !block->stack)
        return;
    snapshot_count(snapshot, &counted);
}

void live_heap_count(const struct live_heap *live_heap, size_t part,
                     const struct live_heap_owner *owner, struct snapshot *snapshot)
{
    if (live_heap->keeps_peak) {
        if (part == 0)
            peak_count(&live_heap->peak, owner->pid, owner->stack_base, snapshot);
        return;
    }
    if (part < BLOCKS_SHARDS) {
        block_shard_for_each(block, &live_heap->blocks.shards[part])
            live_heap_count_block(block, owner, snapshot);
        return;
    }
    vector_for_each(mapping, &live_heap->mappings)
        if (!snapshot->is_managed ||
            !snapshot->is_managed(snapshot->context, owner->pid, mapping->address, mapping->size))
            live_heap_count_block(mapping, owner, snapshot);
}

void live_heap_close(struct live_heap *live_heap)
{
    blocks_close(&live_heap->blocks);
    peak_close(&live_heap->peak);
    vector_close(&live_heap->mappings);
}
