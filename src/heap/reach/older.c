/* Adds the blocks that only their allocator knows to a search, and sums them up after it. */
#include "heap/reach/older.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "elf/demangle.h"
#include "heap/reach/chunks.h"
#include "heap/reach/scan.h"

enum {
    WORD = sizeof(uint64_t),
    SMALLEST_RANGE = 4096, /* of sizes; below it, each is a group */
    NAME_BYTES = 512,
};

struct grouping {
    struct scan *scan;
    struct older_blocks *older;
    struct table by_vtable; /* the grouping itself, for an address that is none */
    struct table by_size;
};

static struct older_group *group_named(struct older_blocks *older, const char *name, bool is_class)
{
    void **slot = table_put_string(&older->by_name, name);

    if (!*slot) {
        struct older_group group = {string_escaped(&older->arena, name), is_class,
                                    older->groups.count};

        *slot = arena_copy(&older->arena, &group, sizeof(group));
        vector_push_in(&older->arena, &older->groups, *slot);
    }
    return *slot;
}

static bool is_in_file(const struct scan *scan, uint64_t address)
{
    const struct mapping *mapping = process_mapping_at(scan->process, address);

    return mapping && mapping->module;
}

/* By the type_info just before the vtable, which a stripped file has too. */
static struct older_group *class_with(struct grouping *grouping, uint64_t vtable)
{
    static const char prefix[] = "typeinfo name for ";
    struct scan *scan = grouping->scan;
    uint64_t type = memory_reader_word(&scan->reader, vtable - WORD);
    struct older_group *group = NULL;
    char mangled[NAME_BYTES] = "";
    char symbol[NAME_BYTES + WORD];
    struct text name = {0};

    if (memory_reader_word(&scan->reader, vtable - WORD - WORD) != 0 || !is_in_file(scan, type) ||
        !is_in_file(scan, memory_reader_word(&scan->reader, type)))
        return NULL;
    memory_reader_read(&scan->reader, memory_reader_word(&scan->reader, type + WORD), mangled,
                       sizeof(mangled) - 1);
    snprintf(symbol, sizeof(symbol), "_ZTS%s", mangled + (*mangled == '*'));
    if (demangle(symbol, DEMANGLE_SIGNATURE, &name) && string_starts_with(name.bytes, prefix))
        group = group_named(grouping->older, name.bytes + strlen(prefix), true);
    text_close(&name);
    return group;
}

static struct older_group *group_by_size(struct grouping *grouping, uint64_t size)
{
    uint64_t least = size < SMALLEST_RANGE ? size : UINT64_C(1) << (63 - __builtin_clzll(size));
    void **slot = table_put(&grouping->by_size, &least, sizeof(least));
    char name[NAME_BYTES];

    if (*slot)
        return *slot;
    if (size < SMALLEST_RANGE)
        snprintf(name, sizeof(name), "%" PRIu64 " bytes", size);
    else
        snprintf(name, sizeof(name), "%s to %s", units_format_size(least).string,
                 units_format_size(2 * least).string);
    return *slot = group_named(grouping->older, name, false);
}

static struct older_group *group_of(struct grouping *grouping, struct span block)
{
    uint64_t first = memory_reader_word(&grouping->scan->reader, block.start);

    if (first % WORD == 0 && is_in_file(grouping->scan, first)) {
        void **slot = table_put(&grouping->by_vtable, &first, sizeof(first));

        if (!*slot)
            *slot = class_with(grouping, first) ?: (void *)grouping;
        if (*slot != grouping)
            return *slot;
    }
    return group_by_size(grouping, block.end - block.start);
}

/* The C library has no arena in use where another allocator has taken its place. */
static void find_chunks(struct scan *scan, const struct searched_process *searched,
                        struct chunks *chunks)
{
    struct older_blocks *older = searched->older;
    const struct module *unread = NULL;

    vector_for_each(item, &scan->process->modules) {
        const struct module *module = *item;

        if (!allocators_in(searched->allocators, module)->has_malloc ||
            string_starts_with(module->name, "ld-linux") ||
            (chunks->walked.count == 0 && chunks_find(chunks, &scan->reader, module)))
            continue;
        if (!unread || !allocators_find_symbol(module, "gnu_get_libc_version"))
            unread = module;
    }
    if (unread)
        older->unread_allocator = string_escaped(&older->arena, unread->name);
    older->unread_bytes += chunks->unwalked_bytes;
}

void scan_add_older(struct scan *scan, const struct searched_process *searched,
                    struct spans *walked)
{
    struct grouping grouping = {scan, searched->older};
    struct spans *heap = &scan->layers[LAYER_HEAP];
    struct chunks chunks = {0};

    find_chunks(scan, searched, &chunks);
    vector_for_each(chunk, &chunks.in_use) {
        const struct span *tracked = spans_after(heap, chunk->start);

        if (tracked == heap->items + heap->count || tracked->start >= chunk->end)
            vector_push(&scan->older,
                        {chunk->start, chunk->end - chunk->start, BLOCK_HEAP, .is_older = true,
                         .stack = group_of(&grouping, *chunk)->index});
    }
    *walked = chunks.walked;
    vector_close(&chunks.in_use);
    vector_for_each(block, &scan->older)
        vector_push(heap, {block->address, block->address + block->size, .block = block});
    spans_sort(heap);
    table_close(&grouping.by_vtable);
    table_close(&grouping.by_size);
}

void scan_count_older(const struct scan *scan, const struct searched_process *searched)
{
    vector_for_each(block, &scan->older) {
        struct amount *amount = &searched->older->groups.items[block->stack]->amounts[block->reach];

        if (block->size >= searched->options->min_size)
            *amount = (struct amount){amount->bytes + (double)block->size, amount->blocks + 1};
    }
}

void older_blocks_close(struct older_blocks *older)
{
    table_close(&older->by_name);
    arena_close(&older->arena);
}
