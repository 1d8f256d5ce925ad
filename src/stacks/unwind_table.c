/* Leaves are handed on as they fill, so a large table is never all here. The branches come last. */
#include "stacks/unwind_table.h"

#include <string.h>

#include "base/vector.h"
#include "elf/runtime_tables.h"

enum {
    MAX_LEAVES = UNWIND_BRANCH_CHILDREN * UNWIND_BRANCH_CHILDREN,
    LEAVES_BETWEEN_DROPS = 64,
};

struct builder {
    struct elf_file *elf;
    struct elf_frame_entries entries; /* of .eh_frame */
    size_t next_entry;
    uint64_t address_to_offset;

    uint32_t open_start; /* of the last row, which one with the same start may yet replace */
    struct unwind_rule open_rule;

    union unwind_chunk chunk;
    size_t row_count;
    size_t rule_count;
    uint8_t guesses[UINT8_MAX + 1]; /* at a rule's number, by its hash */
    VECTOR(uint32_t) starts;        /* of the chunks that have been handed on */

    unwind_chunk_sink *sink;
    void *context;
    bool has_given_up;
};

static void hand_on(struct builder *builder, uint32_t start)
{
    builder->has_given_up =
        builder->has_given_up || !builder->sink(builder->context, &builder->chunk);
    vector_push(&builder->starts, start);
    memset(&builder->chunk, 0xff, sizeof(builder->chunk));
    builder->row_count = builder->rule_count = 0;
    if (builder->starts.count % LEAVES_BETWEEN_DROPS == 0)
        elf_drop_pages(builder->elf);
}

static bool is_same(struct unwind_rule a, struct unwind_rule b)
{
    return memcmp(&a, &b, sizeof(a)) == 0;
}

/* `rule_count` if the leaf does not have it. */
static size_t number_of(struct builder *builder, struct unwind_rule rule)
{
    const struct unwind_rule *rules = builder->chunk.leaf.rules;
    uint8_t *guess = &builder->guesses[(uint8_t)(rule.offset / 8 + rule.kind * 67 +
                                                 rule.fp_slot * 29 + rule.anchor_slot * 113)];

    if (*guess >= builder->rule_count || !is_same(rules[*guess], rule))
        for (*guess = 0; *guess < builder->rule_count && !is_same(rules[*guess], rule);)
            ++*guess;
    return *guess;
}

static void close_row(struct builder *builder)
{
    struct unwind_leaf *leaf = &builder->chunk.leaf;
    size_t number = number_of(builder, builder->open_rule);

    if (builder->row_count > 0 && number == leaf->rule_numbers[builder->row_count - 1])
        return;
    if (builder->row_count == UNWIND_LEAF_ROWS || number == UNWIND_LEAF_RULES ||
        (builder->row_count > 0 && builder->open_start - leaf->base > UNWIND_LEAF_REACH)) {
        hand_on(builder, leaf->base);
        number = 0;
    }
    if (builder->row_count == 0)
        leaf->base = builder->open_start;
    if (number == builder->rule_count)
        leaf->rules[builder->rule_count++] = builder->open_rule;
    leaf->starts[builder->row_count] = (uint16_t)(builder->open_start - leaf->base);
    leaf->rule_numbers[builder->row_count++] = (uint8_t)number;
}

static bool add_row(void *context, uint64_t address, struct unwind_rule rule)
{
    struct builder *builder = context;
    uint64_t start = address + builder->address_to_offset;

    if (start >= UINT32_MAX || start < builder->open_start ||
        builder->starts.count + 2 >= MAX_LEAVES)
        return false;
    if (start > builder->open_start)
        close_row(builder);
    builder->open_start = (uint32_t)start;
    builder->open_rule = rule;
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
    for (; builder->next_entry < builder->entries.count && !builder->has_given_up;
         builder->next_entry++) {
        struct cfi_entry entry;

        if (!elf_frame_entry(&builder->entries, builder->next_entry, &entry))
            continue;
        if (entry.start >= limit)
            return;
        if (!aim_at(builder, entry.start))
            continue;
        cfi_visit_rows(&builder->entries.region, &entry, add_row, builder);
        add_row(builder, entry.end, (struct unwind_rule){.kind = UNWIND_UNKNOWN});
    }
}

static bool merge_row(void *builder, uint64_t address, struct unwind_rule rule)
{
    add_functions_before(builder, address);
    if (aim_at(builder, address))
        add_row(builder, address, rule);
    return true;
}

/* Returns the levels of the whole tree. */
static int add_branches(struct builder *builder, uint32_t first_number)
{
    struct unwind_branch *branch = &builder->chunk.branch;
    int levels = 1;

    for (size_t child = 0; builder->starts.count - child > 1; levels++) {
        for (size_t end = builder->starts.count; child < end;) {
            size_t count = MIN(end - child, (size_t)UNWIND_BRANCH_CHILDREN);

            branch->first_child = first_number + (uint32_t)child;
            memcpy(branch->starts, builder->starts.items + child, count * sizeof(*branch->starts));
            hand_on(builder, branch->starts[0]);
            child += count;
        }
    }
    return levels;
}

int unwind_table_build(struct elf_file *elf, uint32_t first_number, unwind_chunk_sink *sink,
                       void *context)
{
    struct builder builder = {elf, elf_frame_entries(elf), .sink = sink, .context = context};
    struct open_tables own = elf_code_tables(elf);

    if (builder.entries.count == 0 && !own.reader && !elf_visit_debug_rules(elf, NULL, NULL))
        return 0;
    memset(&builder.chunk, 0xff, sizeof(builder.chunk));
    if (own.reader)
        own.reader->visit_rules(own.self, 0, merge_row, &builder);
    elf_visit_debug_rules(elf, merge_row, &builder);
    add_functions_before(&builder, UINT64_MAX);
    close_row(&builder);
    hand_on(&builder, builder.chunk.leaf.base);

    int levels = add_branches(&builder, first_number);

    vector_close(&builder.starts);
    elf_drop_pages(elf);
    return builder.has_given_up ? -1 : levels;
}
