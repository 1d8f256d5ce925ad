/* Rows go straight into the lowest chunks, in order, and the levels above them are added after. */
#include "stacks/unwind_table.h"

#include <string.h>

#include "elf/runtime_tables.h"

enum {
    MAX_LEAVES = UNWIND_CHUNK_ROWS * UNWIND_CHUNK_ROWS,
};

struct builder {
    struct unwind_table table;
    size_t used; /* rows of the last chunk */
    uint64_t address_to_offset;
    struct elf_file *elf;
    struct elf_functions functions; /* of .eh_frame: those that are yet to be added */
    struct cfi_region frames;
};

static void append(struct builder *builder, uint32_t start, struct unwind_rule rule)
{
    struct unwind_table *table = &builder->table;

    if (builder->used == UNWIND_CHUNK_ROWS) {
        vector_push(table, (struct unwind_chunk){0});
        memset(vector_last(table).starts, 0xff, sizeof(vector_last(table).starts));
        builder->used = 0;
    }
    vector_last(table).starts[builder->used] = start;
    vector_last(table).rules[builder->used++] = rule;
}

static bool add_row(void *context, uint64_t address, struct unwind_rule rule)
{
    struct builder *builder = context;
    struct unwind_chunk *chunk = &vector_last(&builder->table);
    size_t last = builder->used - 1;
    uint64_t start = address + builder->address_to_offset;

    if (start >= UINT32_MAX || start < chunk->starts[last] || builder->table.count == MAX_LEAVES)
        return false;
    if (start == chunk->starts[last])
        chunk->rules[last] = rule;
    else if (memcmp(&rule, &chunk->rules[last], sizeof(rule)) != 0)
        append(builder, (uint32_t)start, rule);
    return true;
}

static bool aim_at(struct builder *builder, uint64_t address)
{
    uint64_t offset;

    if (!elf_address_to_offset(builder->elf, address, &offset))
        return false;
    builder->address_to_offset = offset - address;
    return true;
}

static void add_functions_before(struct builder *builder, uint64_t limit)
{
    struct elf_functions *left = &builder->functions;

    for (; left->count > 0 && left->items->start < limit; left->items++, left->count--) {
        uint64_t at = left->items->fde;
        struct cfi_entry entry;

        if (!aim_at(builder, left->items->start) || !cfi_next_entry(&builder->frames, &at, &entry))
            continue;
        cfi_visit_rows(&builder->frames, &entry, add_row, builder);
        add_row(builder, left->items->end, (struct unwind_rule){.kind = UNWIND_UNKNOWN});
    }
}

static bool merge_row(void *builder, uint64_t address, struct unwind_rule rule)
{
    add_functions_before(builder, address);
    if (aim_at(builder, address))
        add_row(builder, address, rule);
    return true;
}

struct unwind_table unwind_table_build(struct elf_file *elf, uint32_t first_number)
{
    struct builder builder = {.used = UNWIND_CHUNK_ROWS,
                              .elf = elf,
                              .functions = elf_functions(elf),
                              .frames = elf_frames(elf)};
    struct unwind_table *table = &builder.table;
    struct open_tables own = elf_code_tables(elf);

    if (builder.functions.count == 0 && !own.reader && !elf_visit_debug_rules(elf, NULL, NULL))
        return *table;
    append(&builder, 0, (struct unwind_rule){.kind = UNWIND_UNKNOWN});
    if (own.reader)
        own.reader->visit_rules(own.self, 0, merge_row, &builder);
    elf_visit_debug_rules(elf, merge_row, &builder);
    add_functions_before(&builder, UINT64_MAX);

    table->levels = 1;
    for (size_t child = 0; table->count - child > 1; table->levels++) {
        builder.used = UNWIND_CHUNK_ROWS;
        for (size_t end = table->count; child < end; child++)
            append(&builder, table->items[child].starts[0],
                   (struct unwind_rule){.offset = (int32_t)(first_number + child)});
    }
    return *table;
}
