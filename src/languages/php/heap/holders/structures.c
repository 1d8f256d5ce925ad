/* Reads PHP's tables and frames, for the roots and for the values that have them. */
#include "languages/php/heap/holders/walk.h"

struct entries walk_entries(struct walk *walk, uint64_t table)
{
    struct entries entries = {WALK_READ(walk, struct zend_table, table)};
    struct php_block block = php_block_at(&walk->blocks, (uintptr_t)entries.table.buckets);
    bool is_packed = entries.table.flags & TABLE_IS_PACKED;

    entries.next = (uintptr_t)entries.table.buckets;
    entries.stride = is_packed && walk->layout->api >= PHP_API_8_2 ? sizeof(struct zend_value)
                                                                   : sizeof(struct zend_bucket);
    entries.left = table ? entries.table.used : 0;
    if (block.end)
        entries.left = MIN(entries.left, (block.end - entries.next) / entries.stride);
    return entries;
}

bool walk_next_entry(struct walk *walk, struct entries *entries)
{
    while (entries->left > 0 && walk_spend(walk)) {
        memory_reader_read(walk->reader, entries->next, &entries->bucket, entries->stride);
        entries->next += entries->stride;
        entries->left--;
        if (entries->table.flags & TABLE_IS_PACKED)
            entries->bucket.key = NULL;
        if ((uint8_t)entries->bucket.value.type_info != ZEND_TYPE_UNDEFINED)
            return true;
    }
    return false;
}

/* An odd one is an offset, from a base that is itself one less since 8.1. */
uint64_t walk_mapped(struct walk *walk, uint64_t pointer)
{
    if (pointer % 2 == 0)
        return pointer && walk->layout->api < PHP_API_8_2 ? WALK_READ(walk, uint64_t, pointer)
                                                          : pointer;

    uint64_t base = WALK_READ(walk, uint64_t, walk->globals.compiler + walk->layout->map_ptr_base);

    return WALK_READ(walk, uint64_t, (base + pointer) & ~UINT64_C(1));
}

uint64_t walk_statics_of(struct walk *walk, uint64_t function)
{
    if (WALK_READ(walk, uint8_t, function) == FUNCTION_BUILT_IN)
        return 0;
    return walk_mapped(walk,
                       WALK_READ(walk, uint64_t, function + walk->layout->static_variables_ptr));
}

struct frame_reading {
    struct walk *walk;
    uint64_t address;
    struct zend_frame frame;
    slot_visitor *visit;
    const void *context;
};

static void visit_slots(const struct frame_reading *reading, uint64_t first, uint64_t count,
                        uint64_t names)
{
    struct walk *walk = reading->walk;
    uint64_t slots = reading->address + sizeof(struct zend_frame);

    for (uint64_t i = first; i < first + count && walk_spend(walk); i++) {
        struct label label = {0};

        if (names)
            label = (struct label){LABEL_PROPERTY, WALK_READ(walk, uint64_t, names + i * 8)};
        reading->visit(walk, reading->context, label,
                       WALK_READ(walk, struct zend_value, slots + i * sizeof(struct zend_value)));
    }
}

/* Such a table takes the variables over, and those of a file that is including another go stale. */
static void visit_symbol_table(const struct frame_reading *reading)
{
    struct walk *walk = reading->walk;
    struct entries entries = walk_entries(walk, reading->frame.rest[0]);

    while (walk_next_entry(walk, &entries)) {
        struct zend_value value = entries.bucket.value;

        if ((uint8_t)value.type_info == walk->layout->indirect_type)
            value = WALK_READ(walk, struct zend_value, value.pointer);
        reading->visit(walk, reading->context,
                       (struct label){LABEL_PROPERTY, (uintptr_t)entries.bucket.key}, value);
    }
}

/* Those that live across the present opline, such as the array of a foreach. */
static void visit_temporaries(const struct frame_reading *reading, uint64_t function)
{
    struct walk *walk = reading->walk;
    const struct php_layout *layout = walk->layout;
    uint64_t ranges = WALK_READ(walk, uint64_t, function + layout->live_range);
    uint32_t count = WALK_READ(walk, uint32_t, function + layout->last_live_range);
    uint64_t at =
        ((uintptr_t)reading->frame.opline - WALK_READ(walk, uint64_t, function + layout->opcodes)) /
        sizeof(struct zend_opline);

    for (uint64_t i = 0; i < count && walk_spend(walk); i++) {
        struct zend_live_range range =
            WALK_READ(walk, struct zend_live_range, ranges + i * sizeof(range));
        uint32_t kind = range.slot & LIVE_KIND_MASK;

        if (range.start <= at && at < range.end && kind != LIVE_SILENCE && kind != LIVE_ROPE)
            reading->visit(
                walk, reading->context, (struct label){0},
                WALK_READ(walk, struct zend_value, reading->address + range.slot - kind));
    }
}

void walk_frame(struct walk *walk, uint64_t address, slot_visitor *visit, const void *context)
{
    const struct php_layout *layout = walk->layout;
    struct frame_reading reading = {walk, address, WALK_READ(walk, struct zend_frame, address),
                                    visit, context};
    const struct zend_frame *frame = &reading.frame;
    uint64_t function = (uintptr_t)frame->function;
    struct zend_function common = WALK_READ(walk, struct zend_function, function);
    uint64_t variables = WALK_READ(walk, uint32_t, function + layout->last_var);

    if (!function)
        return;
    if (common.type == FUNCTION_BUILT_IN) {
        visit_slots(&reading, 0, frame->argument_count, 0);
    } else {
        if (!(frame->flags & FRAME_HAS_SYMBOL_TABLE))
            visit_slots(&reading, 0, variables, WALK_READ(walk, uint64_t, function + layout->vars));
        else if (frame->rest[0] != walk->globals.executor + ZEND_EXECUTOR_SYMBOL_TABLE)
            visit_symbol_table(&reading);
        if (frame->flags & FRAME_HAS_EXTRA_ARGUMENTS &&
            frame->argument_count > common.parameter_count)
            visit_slots(&reading,
                        variables + WALK_READ(walk, uint32_t, function + layout->temporaries),
                        frame->argument_count - common.parameter_count, 0);
        visit_temporaries(&reading, function);
    }
    if ((uint8_t)frame->flags == ZEND_TYPE_OBJECT)
        visit(walk, context, (struct label){LABEL_THIS},
              (struct zend_value){.pointer = frame->object, ZEND_TYPE_OBJECT});
    if (frame->flags & FRAME_IS_CLOSURE)
        visit(walk, context, (struct label){0},
              (struct zend_value){.integer = (int64_t)(function - ZEND_CLOSURE_FUNCTION),
                                  ZEND_TYPE_OBJECT});
}
