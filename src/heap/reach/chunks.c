/*
 * An arena's chunks lie end to end, and each header says whether the chunk before is in use. Those
 * in a fast bin or a thread's cache only seem to be. A large chunk is a mapping of its own, of
 * which glibc keeps no list. No symbol is needed: the main arena is known by its ring of arenas.
 */
#include "heap/reach/chunks.h"

#include <sys/mman.h>

enum {
    WORD = sizeof(uint64_t),
    HEADER_BYTES = 2 * WORD,
    SMALLEST_CHUNK = 32,
    PREVIOUS_IN_USE = 1,
    IS_MAPPED = 2,
    SIZE_FLAGS = 7,

    /* struct malloc_state, since 2.27 */
    ARENA_FAST_BINS = 16,
    ARENA_TOP = 96,
    ARENA_LAST_BIN = 2128, /* always empty */
    ARENA_NEXT = 2160,
    ARENA_SYSTEM_BYTES = 2184,
    ARENA_BYTES = 2200,
    ARENA_LIMIT = 1 << 14,

    /* struct heap_info, which starts each heap of the other arenas */
    HEAP_ALIGNMENT = 64 << 20,
    HEAP_PREVIOUS = 8,
    HEAP_SIZE = 16,

    CACHE_BINS = 64,
    LINK_MASK_SHIFT = 12,
};

/* A thread's cache is a block: a count for each bin, and then a list for each. */
static const struct cache_layout {
    uint64_t chunk_bytes;
    uint64_t count_bytes;
    uint64_t lists;
} cache_layouts[] = {{0x250, 1, 64}, {0x290, 2, 128}, {0x300, 0, 152}};

struct walk {
    struct chunks *chunks;
    struct memory_reader *reader;
    const struct process *process;
    struct words arenas;
    struct spans mapped;
    uint64_t mapping_end;
    uint64_t wanted;
};

static uint64_t word_at(const struct walk *walk, uint64_t address)
{
    return memory_reader_word(walk->reader, address);
}

static uint64_t size_of(const struct walk *walk, uint64_t chunk)
{
    return word_at(walk, chunk + WORD) & ~(uint64_t)SIZE_FLAGS;
}

static bool is_private_data(const struct mapping *mapping)
{
    return mapping && (mapping->protection & PROT_WRITE) && !mapping->is_shared;
}

static void visit_variables(struct walk *walk, const struct module *module, memory_visitor *visit)
{
    vector_for_each(mapping, &walk->process->mappings)
        if (mapping->module == module && is_private_data(mapping))
            memory_reader_visit(walk->reader, mapping->start, mapping->end, visit, walk);
}

static void find_arenas(void *context, const uint64_t *words, size_t count)
{
    struct walk *walk = context;

    for (size_t i = 0; i < count && walk->arenas.count == 0; i++) {
        uint64_t address = walk->reader->visited_address + i * WORD;
        uint64_t first = address - ARENA_LAST_BIN;
        uint64_t arena = first;

        if (words[i] != address - HEADER_BYTES)
            continue;
        do {
            vector_push(&walk->arenas, arena);
            arena = word_at(walk, arena + ARENA_NEXT);
        } while (arena != first && walk->arenas.count < ARENA_LIMIT &&
                 word_at(walk, arena + ARENA_LAST_BIN) == arena + ARENA_LAST_BIN - HEADER_BYTES);
        if (arena != first)
            walk->arenas.count = 0;
    }
}

/* All of a heap's chunks or none. It ends in the arena's top chunk, or else in an empty header. */
static void walk_heap(struct walk *walk, struct span heap, uint64_t first, uint64_t top)
{
    struct chunks *chunks = walk->chunks;
    size_t count = chunks->in_use.count;
    uint64_t chunk = ALIGN_UP(first, HEADER_BYTES);

    while (chunk != top && chunk + SMALLEST_CHUNK < heap.end) {
        uint64_t size = size_of(walk, chunk);

        if (size < SMALLEST_CHUNK || size % HEADER_BYTES ||
            size > heap.end - chunk - HEADER_BYTES) {
            chunks->in_use.count = count;
            chunks->unwalked_bytes += heap.end - heap.start;
            return;
        }
        if (word_at(walk, chunk + size + WORD) & PREVIOUS_IN_USE && size_of(walk, chunk + size))
            vector_push(&chunks->in_use, {chunk + HEADER_BYTES, chunk + size + WORD});
        chunk += size;
    }
    vector_push(&chunks->walked, heap);
}

static void walk_main_arena(struct walk *walk, uint64_t arena)
{
    uint64_t top = word_at(walk, arena + ARENA_TOP);
    uint64_t end = top + size_of(walk, top);
    uint64_t bytes = word_at(walk, arena + ARENA_SYSTEM_BYTES);

    if (bytes > 0 && bytes < end)
        walk_heap(walk, (struct span){end - bytes, end}, end - bytes, top);
}

static void walk_other_arena(struct walk *walk, uint64_t arena)
{
    uint64_t top = word_at(walk, arena + ARENA_TOP);
    uint64_t header_bytes = arena % HEAP_ALIGNMENT;
    uint64_t heap = top - top % HEAP_ALIGNMENT;

    for (size_t left = walk->process->mappings.count; left > 0 && word_at(walk, heap) == arena;
         left--, heap = word_at(walk, heap + HEAP_PREVIOUS)) {
        uint64_t bytes = MIN(word_at(walk, heap + HEAP_SIZE), (uint64_t)HEAP_ALIGNMENT);
        uint64_t first = heap + header_bytes;

        walk_heap(walk, (struct span){heap, heap + bytes},
                  first == arena ? arena + ARENA_BYTES : first, top);
        if (first == arena)
            break;
    }
}

static struct span *block_starting(const struct walk *walk, uint64_t address)
{
    const struct spans *blocks = &walk->chunks->in_use;
    size_t after = vector_count_up_to(blocks, start, address);

    return after && blocks->items[after - 1].start == address ? &blocks->items[after - 1] : NULL;
}

static uint64_t chunk_bytes(const struct span *block)
{
    return block->end - block->start + WORD;
}

/* Since 2.32, a link is masked with its own address. `offset` is from a link to a block. */
static uint64_t next_in_list(const struct walk *walk, uint64_t block, uint64_t offset)
{
    uint64_t plain = word_at(walk, block);
    uint64_t unmasked = plain ^ block >> LINK_MASK_SHIFT;

    return !unmasked || block_starting(walk, unmasked + offset) ? unmasked : plain;
}

/* Marks each block of the list as the allocator's again. */
static void free_list(struct walk *walk, uint64_t link, uint64_t offset)
{
    for (struct span *block;
         link && (block = block_starting(walk, link + offset)) && !block->is_allocators;
         link = next_in_list(walk, block->start, offset))
        block->is_allocators = true;
}

static bool is_cache(const struct walk *walk, uint64_t cache, const struct cache_layout *layout)
{
    for (uint64_t bin = 0; bin < CACHE_BINS; bin++) {
        uint64_t first = word_at(walk, cache + layout->lists + bin * WORD);
        const struct span *block = block_starting(walk, first);
        uint16_t count = layout->count_bytes == 0;

        memory_reader_read(walk->reader, cache + bin * layout->count_bytes, &count,
                           layout->count_bytes);
        if (!first && count <= 1) /* a thread may be between the two */
            continue;
        if (!block || chunk_bytes(block) != SMALLEST_CHUNK + bin * HEADER_BYTES || count == 0)
            return false;

        uint64_t second = next_in_list(walk, first, 0);

        if (second && !block_starting(walk, second))
            return false;
    }
    return true;
}

static void leave_out_free(struct walk *walk)
{
    struct spans *blocks = &walk->chunks->in_use;
    size_t kept = 0;

    vector_for_each(arena, &walk->arenas)
        for (uint64_t bin = ARENA_FAST_BINS; bin < ARENA_TOP; bin += WORD)
            free_list(walk, word_at(walk, *arena + bin), HEADER_BYTES);
    vector_for_each(block, blocks) {
        for (size_t i = 0; i < COUNT_OF(cache_layouts); i++) {
            const struct cache_layout *layout = &cache_layouts[i];

            if (chunk_bytes(block) != layout->chunk_bytes || !is_cache(walk, block->start, layout))
                continue;
            for (uint64_t bin = 0; bin < CACHE_BINS; bin++)
                free_list(walk, word_at(walk, block->start + layout->lists + bin * WORD), 0);
        }
    }
    vector_for_each(block, blocks)
        if (!block->is_allocators)
            blocks->items[kept++] = *block;
    blocks->count = kept;
}

static void find_mapped_headers(void *context, const uint64_t *words, size_t count)
{
    struct walk *walk = context;

    for (size_t i = 0; i + 1 < count; i += HEAP_PAGE_BYTES / WORD) {
        uint64_t chunk = walk->reader->visited_address + i * WORD;
        uint64_t size = words[i + 1] - IS_MAPPED;

        if (words[i] == 0 && size > 0 && size % HEAP_PAGE_BYTES == 0 &&
            size <= walk->mapping_end - chunk &&
            (walk->mapped.count == 0 || chunk >= vector_last(&walk->mapped).end))
            vector_push(&walk->mapped, {chunk, chunk + size});
    }
}

static void find_wanted(void *context, const uint64_t *words, size_t count)
{
    struct walk *walk = context;

    for (size_t i = 0; i < count; i++)
        if (words[i] == walk->wanted)
            walk->wanted = 0;
}

/* memalign writes a second header, which says how far it is from the first. */
static uint64_t start_in_mapped(const struct walk *walk, struct span mapped)
{
    for (uint64_t alignment = SMALLEST_CHUNK; alignment < mapped.end - mapped.start;
         alignment *= 2) {
        uint64_t chunk =
            ALIGN_UP(mapped.start + HEADER_BYTES + SMALLEST_CHUNK, alignment) - HEADER_BYTES;

        if (word_at(walk, chunk) == chunk - mapped.start &&
            size_of(walk, chunk) == mapped.end - chunk)
            return chunk + HEADER_BYTES;
    }
    return mapped.start + HEADER_BYTES;
}

/*
 * Other data may look like such a header. glibc keeps the sum of the real ones, and if that is not
 * the sum of these, only those are taken that start a mapping, or follow one that was taken.
 */
static void add_mapped(struct walk *walk, const struct module *module)
{
    struct chunks *chunks = walk->chunks;
    uint64_t taken_end = 0;

    spans_sort(&chunks->walked);
    vector_for_each(mapping, &walk->process->mappings) {
        const struct span *heap = spans_after(&chunks->walked, mapping->start);
        bool has_heap =
            heap < chunks->walked.items + chunks->walked.count && heap->start < mapping->end;

        walk->mapping_end = has_heap ? heap->start : mapping->end;
        if (is_private_data(mapping) && !mapping->inode)
            memory_reader_visit(walk->reader, mapping->start, walk->mapping_end,
                                find_mapped_headers, walk);
    }
    vector_for_each(mapped, &walk->mapped)
        walk->wanted += mapped->end - mapped->start;
    visit_variables(walk, module, find_wanted);
    vector_for_each(mapped, &walk->mapped) {
        if (walk->wanted && mapped->start != taken_end &&
            mapped->start != process_mapping_at(walk->process, mapped->start)->start)
            continue;
        taken_end = mapped->end;
        vector_push(&chunks->walked, *mapped);
        vector_push(&chunks->in_use, {start_in_mapped(walk, *mapped), mapped->end});
    }
}

bool chunks_find(struct chunks *chunks, struct memory_reader *reader, const struct module *module)
{
    struct walk walk = {chunks, reader, module->process};

    visit_variables(&walk, module, find_arenas);

    bool has_arena = walk.arenas.count > 0;

    for (size_t i = 0; i < walk.arenas.count; i++)
        (i == 0 ? walk_main_arena : walk_other_arena)(&walk, walk.arenas.items[i]);
    if (has_arena) {
        spans_sort(&chunks->in_use);
        leave_out_free(&walk);
        add_mapped(&walk, module);
        spans_sort(&chunks->in_use);
    }
    vector_close(&walk.arenas);
    vector_close(&walk.mapped);
    return has_arena;
}
