/* Rows go straight into the lowest chunks, in order, and the levels above them are added after. */
#include "stacks/unwind_table.h"

#include <string.h>

enum {
    MAX_LEAVES = UNWIND_CHUNK_ROWS * UNWIND_CHUNK_ROWS,
};

struct builder {
    struct unwind_table table;
    size_t used; /* rows of the last chunk */
    uint64_t address_to_offset;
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

static void add_function(struct builder *builder, const struct elf_file *elf,
                         const struct cfi_region *frames, const struct elf_function *function)
{
    uint64_t at = function->fde;
    uint64_t offset;
    struct cfi_entry entry;

    if (!elf_address_to_offset(elf, function->start, &offset) ||
        !cfi_next_entry(frames, &at, &entry))
        return;
    builder->address_to_offset = offset - function->start;
    cfi_visit_rows(frames, &entry, add_row, builder);
    add_row(builder, function->end, (struct unwind_rule){.kind = UNWIND_UNKNOWN});
}

struct unwind_table unwind_table_build(struct elf_file *elf, uint32_t first_number)
{
    struct builder builder = {.used = UNWIND_CHUNK_ROWS};
    struct unwind_table *table = &builder.table;
    struct elf_functions functions = elf_functions(elf);
    struct cfi_region frames = elf_frames(elf);

    if (functions.count == 0)
        return *table;
    append(&builder, 0, (struct unwind_rule){.kind = UNWIND_UNKNOWN});
    for (size_t i = 0; i < functions.count; i++)
        add_function(&builder, elf, &frames, &functions.items[i]);

    table->levels = 1;
    for (size_t child = 0; table->count - child > 1; table->levels++) {
        builder.used = UNWIND_CHUNK_ROWS;
        for (size_t end = table->count; child < end; child++)
            append(&builder, table->items[child].starts[0],
                   (struct unwind_rule){.offset = (int32_t)(first_number + child)});
    }
    return *table;
}
