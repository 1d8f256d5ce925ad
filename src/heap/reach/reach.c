/*
 * A conservative mark phase, with valgrind's classes. Any aligned word that holds an address in a
 * block counts as a pointer to it. Blocks nest: a pool's lie in heap blocks, and both in mappings.
 * A pointer marks every block that it is in, but an inner block is no part of the outer's contents.
 */
#include "heap/reach/reach.h"

#include <sys/mman.h>

#include "heap/reach/interior.h"
#include "heap/reach/scan.h"

enum {
    CHUNK_HEADER_BYTES = 16,
    LARGEST_GUARD_BYTES = 64 << 10,
};

static enum layer layer_of(const struct block *block)
{
    if (block->kind == BLOCK_MAPPING)
        return LAYER_MAPPING;
    return block->kind == BLOCK_POOL ? LAYER_POOL : LAYER_HEAP;
}

static void add_block(struct scan *scan, struct block *block)
{
    uint64_t size = MAX(block->size, 1);

    vector_push(&scan->layers[layer_of(block)],
                (struct span){block->address, block->address + size, .block = block});
}

static void list_blocks(struct scan *scan, struct live_heap *live_heap)
{
    for (size_t i = 0; i < BLOCKS_SHARDS; i++)
        block_shard_for_each(block, &live_heap->blocks.shards[i]) add_block(scan, block);
    vector_for_each(mapping, &live_heap->mappings)
        if (mapping->stack)
            add_block(scan, mapping);
    for (size_t layer = 0; layer < LAYER_COUNT; layer++)
        spans_sort(&scan->layers[layer]);
}

/* glibc points at a free chunk by its header, whose first word is the last of the block before. */
static bool is_next_chunk(const struct scan *scan, const struct span *span, uint64_t pointer)
{
    return scan->in_allocator && span->block->kind == BLOCK_HEAP && pointer != span->start &&
           pointer % CHUNK_HEADER_BYTES == 0 && pointer + sizeof(uint64_t) >= span->end;
}

static void mark_lost(struct scan *scan, struct block *block)
{
    if (block == scan->leader)
        return;
    if (block->reach == REACH_UNKNOWN)
        vector_push(&scan->pending, block);
    if (block->reach == REACH_UNKNOWN || block->reach == REACH_LOST)
        block->reach = REACH_INDIRECTLY_LOST;
}

static void mark(struct scan *scan, struct block *block, uint64_t pointer, bool is_to_start)
{
    if (!is_to_start && scan->source == REACH_REACHABLE && block->reach != REACH_REACHABLE)
        is_to_start = interior_holds_block(&scan->reader, scan->process, block, pointer);

    enum reach reach = is_to_start ? scan->source : REACH_POSSIBLY_LOST;

    if (block->reach == REACH_UNKNOWN ||
        (block->reach == REACH_POSSIBLY_LOST && reach == REACH_REACHABLE)) {
        block->reach = reach;
        vector_push(&scan->pending, block);
    }
}

static void follow(struct scan *scan, uint64_t pointer)
{
    bool is_in_inner_block = false;

    for (size_t layer = 0; layer < LAYER_COUNT; layer++) {
        const struct spans *spans = &scan->layers[layer];

        if (!spans->count || pointer < spans->items[0].start || pointer >= vector_last(spans).end)
            continue;

        const struct span *span = spans_after(spans, pointer);

        if (pointer < span->start || is_next_chunk(scan, span, pointer))
            continue;
        if (scan->leader)
            mark_lost(scan, span->block);
        else
            mark(scan, span->block, pointer,
                 pointer == span->start || is_in_inner_block || layer == LAYER_MAPPING);
        is_in_inner_block = true;
    }
}

static void follow_all(void *context, const uint64_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (words[i] >= HEAP_PAGE_BYTES)
            follow(context, words[i]);
}

void scan_range(struct scan *scan, uint64_t start, uint64_t end, size_t layers)
{
    if (start >= end)
        return;
    if (layers == 0) {
        const struct mapping *mapping =
            scan->skips_shared ? process_mapping_at(scan->process, start) : NULL;

        if (!mapping || !mapping->is_shared)
            memory_reader_visit(&scan->reader, start, end, scan->visit, scan->context);
        return;
    }

    const struct spans *inner = &scan->layers[layers - 1];

    for (const struct span *span = spans_after(inner, start);
         span < inner->items + inner->count && span->start < end; span++) {
        scan_range(scan, start, span->start, layers - 1);
        start = span->end;
    }
    scan_range(scan, start, end, layers - 1);
}

static void search_pending(struct scan *scan)
{
    scan->in_allocator = false;
    while (scan->pending.count > 0) {
        const struct block *block = scan->pending.items[--scan->pending.count];

        scan->source = block->reach;
        scan_range(scan, block->address, block->address + block->size, layer_of(block));
    }
}

static void mark_from_roots(struct scan *scan, const struct roots *roots, const struct words *more)
{
    scan->source = REACH_REACHABLE;
    follow_all(scan, roots->words.items, roots->words.count);
    follow_all(scan, more->items, more->count);
    vector_for_each(stack, &roots->stacks)
        scan_range(scan, stack->start, stack->end, LAYER_MAPPING);
    vector_for_each(root, &roots->memory) {
        scan->in_allocator = root->is_allocators;
        scan_range(scan, root->start, root->end, LAYER_COUNT);
    }
    search_pending(scan);
}

static bool is_reachable_neighbour(const struct span *span, const struct span *other)
{
    return (other->end == span->start || other->start == span->end) &&
           other->block->reach == REACH_REACHABLE;
}

/* A runtime reserves a range, and maps over it as it grows. Nothing points into the rest. */
static void mark_reservations(struct scan *scan, const struct process *process)
{
    const struct spans *spans = &scan->layers[LAYER_MAPPING];

    for (size_t i = 0; i < spans->count; i++) {
        const struct span *span = &spans->items[i];
        const struct mapping *mapping = process_mapping_at(process, span->start);

        if (mapping && mapping->protection == PROT_NONE && mapping->end >= span->end &&
            ((i > 0 && is_reachable_neighbour(span, span - 1)) ||
             (i + 1 < spans->count && is_reachable_neighbour(span, span + 1))))
            span->block->reach = REACH_REACHABLE;
    }
}

/* Nor need anything point into what it has mapped over a reservation from before tracking. */
static void mark_commitments(struct scan *scan)
{
    vector_for_each(span, &scan->layers[LAYER_MAPPING]) {
        const struct mapping *own = process_mapping_at(scan->process, span->start);
        const struct mapping *next = own ? process_mapping_at(scan->process, own->end) : NULL;

        if (span->block->reach == REACH_UNKNOWN && next && next->protection == PROT_NONE &&
            !next->inode && next->end - next->start > LARGEST_GUARD_BYTES) {
            span->block->reach = REACH_POSSIBLY_LOST;
            vector_push(&scan->pending, span->block);
        }
    }
    search_pending(scan);
}

/* Of blocks that lead to one another, one stays lost and the rest become indirectly lost. */
static void classify_the_rest(struct scan *scan)
{
    for (size_t layer = 0; layer < LAYER_COUNT; layer++) {
        vector_for_each(span, &scan->layers[layer]) {
            if (span->block->reach != REACH_UNKNOWN)
                continue;
            span->block->reach = REACH_LOST;
            scan->leader = span->block;
            vector_push(&scan->pending, span->block);
            search_pending(scan);
        }
    }
}

bool reach_scan(const struct searched_process *searched, struct error *error)
{
    struct scan scan = {searched->process, .visit = follow_all, .context = &scan,
                        .skips_shared = searched->is_running};
    struct roots roots = {0};
    struct spans walked = {0};
    bool ok = memory_reader_open(&scan.reader, searched->process, error);

    if (ok) {
        roots_find(searched, &roots);
        list_blocks(&scan, searched->live_heap);
        if (searched->older)
            scan_add_older(&scan, searched, &walked);
        roots_leave_out(&roots, &walked);
        mark_from_roots(&scan, &roots, &searched->more_roots);
        mark_reservations(&scan, searched->process);
        if (searched->is_running)
            mark_commitments(&scan);
        classify_the_rest(&scan);
        if (searched->holders)
            scan_for_holders(&scan, searched, &roots);
        scan_count_older(&scan, searched);
    }
    vector_close(&walked);
    vector_close(&scan.older);
    roots_close(&roots);
    for (size_t layer = 0; layer < LAYER_COUNT; layer++)
        vector_close(&scan.layers[layer]);
    vector_close(&scan.pending);
    memory_reader_close(&scan.reader);
    return ok;
}
