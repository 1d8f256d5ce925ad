/* Applies events to a process's blocks and mappings. */
#include "heap/blocks/live_heap.h"

#include <math.h>
#include <string.h>

static uint64_t end_of(const struct block *block)
{
    return block->address + block->size;
}

/* The first mapping that starts below `address`. */
static size_t first_mapping_below(const struct ledger *ledger, uint64_t address)
{
    size_t low = 0;

    for (size_t high = ledger->mappings.count; low < high;) {
        size_t middle = (low + high) / 2;

        if (ledger->mappings.items[middle].address >= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void insert_mapping(struct ledger *ledger, struct block mapping)
{
    size_t at = first_mapping_below(ledger, mapping.address);

    vector_push(&ledger->mappings, mapping);
    memmove(&ledger->mappings.items[at + 1], &ledger->mappings.items[at],
            (ledger->mappings.count - 1 - at) * sizeof(mapping));
    ledger->mappings.items[at] = mapping;
}

static struct block part_of(struct block mapping, uint64_t start, uint64_t end)
{
    uint64_t stop = MIN(end, end_of(&mapping));

    mapping.address = MAX(start, mapping.address);
    mapping.size = stop > mapping.address ? stop - mapping.address : 0;
    return mapping;
}

/* Cuts the range out of the mappings, and returns the lowest piece that went, if one did. */
static struct block unmap(struct ledger *ledger, uint64_t start, uint64_t end)
{
    size_t first = first_mapping_below(ledger, end);
    size_t after = first;

    while (after < ledger->mappings.count && end_of(&ledger->mappings.items[after]) > start)
        after++;
    if (after == first)
        return (struct block){0};

    struct block lowest = ledger->mappings.items[after - 1];
    struct block kept[] = {part_of(ledger->mappings.items[first], end, UINT64_MAX),
                           part_of(lowest, 0, start)};

    memmove(&ledger->mappings.items[first], &ledger->mappings.items[after],
            (ledger->mappings.count - after) * sizeof(lowest));
    ledger->mappings.count -= after - first;
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        if (kept[i].size)
            insert_mapping(ledger, kept[i]);
    return part_of(lowest, start, end);
}

static void map(struct ledger *ledger, struct block mapping)
{
    unmap(ledger, mapping.address, end_of(&mapping));
    if (mapping.size)
        insert_mapping(ledger, mapping);
}

/* A block from a wrapper that was named with --alloc may go to free(), and the other way round. */
static bool release(struct ledger *ledger, uint64_t address, enum block_kind kind,
                    struct block *out)
{
    return blocks_take(&ledger->blocks, address, kind, out) ||
           (kind == BLOCK_HEAP && ledger->has_pool_blocks &&
            blocks_take(&ledger->blocks, address, BLOCK_POOL, out));
}

static struct block *resized_slot(struct ledger *ledger, uint64_t address)
{
    return &ledger->resized[(address >> 4 ^ address >> 12) % LEDGER_RESIZES];
}

static void take_back(struct ledger *ledger, uint64_t address)
{
    struct block *block = resized_slot(ledger, address);

    if (block->address != address)
        return;
    if (block->kind == BLOCK_MAPPING)
        map(ledger, *block);
    else
        blocks_put(&ledger->blocks, block);
    block->address = 0;
}

/* The block may have come and gone since an earlier resize, which must not be taken back. */
static void note_allocation(struct ledger *ledger, uint64_t address)
{
    struct block *resized = resized_slot(ledger, address);

    if (resized->address == address)
        resized->address = 0;
}

static void apply_to_mappings(struct ledger *ledger, const struct ledger_event *event,
                              struct block block)
{
    block.kind = BLOCK_MAPPING;
    block.size = event->size * HEAP_PAGE_BYTES;
    if (event->kind == EVENT_MAP) {
        note_allocation(ledger, block.address);
        map(ledger, block);
        return;
    }
    block = unmap(ledger, block.address, end_of(&block));
    if (event->kind == EVENT_REMAP)
        *resized_slot(ledger, event->address) = block;
}

void ledger_apply(struct ledger *ledger, const struct ledger_event *event, uint32_t tick)
{
    struct block block = {event->address, event->size, .stack = event->stack,
                          .allocated_tick = tick};

    if (!event->address)
        return;
    switch (event->kind) {
    case EVENT_POOL_ALLOCATE:
        ledger->has_pool_blocks = true;
        block.kind = BLOCK_POOL;
        /* fall through */
    case EVENT_ALLOCATE:
        note_allocation(ledger, block.address);
        blocks_put(&ledger->blocks, &block);
        break;
    case EVENT_RELEASE:
    case EVENT_POOL_RELEASE:
        release(ledger, event->address, event->kind == EVENT_RELEASE ? BLOCK_HEAP : BLOCK_POOL,
                &block);
        break;
    case EVENT_RESIZE:
        release(ledger, event->address, BLOCK_HEAP, resized_slot(ledger, event->address));
        break;
    case EVENT_RESIZE_FAILED:
    case EVENT_REMAP_FAILED:
        take_back(ledger, event->address);
        break;
    case EVENT_MAP:
    case EVENT_UNMAP:
    case EVENT_REMAP:
        apply_to_mappings(ledger, event, block);
        break;
    case EVENT_EXIT:
        ledger->exit_stack_pointer = event->address;
        ledger->exit_root_count = 0;
        break;
    case EVENT_ROOT:
        if (ledger->exit_root_count < LEDGER_ROOTS)
            ledger->exit_roots[ledger->exit_root_count++] = event->address;
        break;
    default:
        break;
    }
}

void ledger_inherit(struct ledger *child, const struct ledger *parent)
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

void ledger_drop_inherited(struct ledger *ledger)
{
    blocks_remove_if(&ledger->blocks, is_inherited, NULL);
}

bool ledger_is_empty(const struct ledger *ledger)
{
    for (size_t i = 0; i < BLOCKS_SHARDS; i++)
        if (ledger->blocks.shards[i].count)
            return false;
    return ledger->mappings.count == 0;
}

static void count_block(const struct block *block, const struct ledger_owner *owner,
                        struct census *census)
{
    int32_t age_ticks = ledger_tick(census->now_ns) - block->allocated_tick;
    struct census_block counted = {
        .pid = owner->pid,
        .stack = owner->stack_base + block->stack,
        .size = block->size,
        .allocated_ns = census->now_ns - ((uint64_t)MAX(age_ticks, 0) << LEDGER_TICK_SHIFT),
        .reach = block->reach,
    };

    if (block->is_inherited || !block->stack)
        return;
    /* It was sampled if one of the random points, sample_bytes apart on average, fell in it. */
    if (owner->sample_bytes && block->kind != BLOCK_MAPPING && block->size)
        counted.weight = -1 / expm1(-(double)block->size / owner->sample_bytes);
    census_count(census, &counted);
}

void ledger_count(const struct ledger *ledger, size_t part, const struct ledger_owner *owner,
                  struct census *census)
{
    if (part < BLOCKS_SHARDS) {
        block_shard_for_each(block, &ledger->blocks.shards[part]) count_block(block, owner, census);
        return;
    }
    vector_for_each(mapping, &ledger->mappings)
        count_block(mapping, owner, census);
}

void ledger_close(struct ledger *ledger)
{
    blocks_close(&ledger->blocks);
    vector_close(&ledger->mappings);
}
