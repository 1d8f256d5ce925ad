/*
 * A method's line table follows its bytecodes. Each row is a step in bytecodes and in lines: both
 * in one byte, or as two signed numbers after an escape.
 */
#include "languages/java/hotspot/lines.h"

#include "languages/java/abi/names.h"
#include "languages/java/abi/stable_name.h"
#include "languages/java/abi/stack.h"
#include "languages/java/hotspot/classes.h"

enum {
    HAS_LINE_TABLE = 1,
    END_OF_TABLE = 0,
    ESCAPE = 0xff,
    LINE_STEP_BITS = 3,
    MOST_ROWS = 1 << 16,
};

static int32_t next_signed(const struct hotspot *vm, uint64_t *address)
{
    uint64_t length;
    uint32_t folded = java_decode_number(hotspot_number(vm, *address, JAVA_NUMBER_BYTES),
                                         vm->release >= HOTSPOT_NUMBER_BIAS_RELEASE, &length);

    *address += length;
    return (int32_t)(folded >> 1 ^ -(folded & 1));
}

static void read_lines(const struct hotspot *vm, uint64_t constants, struct arena *arena,
                       struct java_source *out)
{
    const struct java_layout *layout = &vm->layout;
    uint64_t address = constants + layout->constants_bytes +
                       hotspot_number(vm, constants + layout->constants_code_size, 2);
    struct java_line row = {0};

    if (!(hotspot_number(vm, constants + layout->constants_flags, 1) & HAS_LINE_TABLE))
        return;
    while (out->lines.count < MOST_ROWS) {
        unsigned steps = hotspot_number(vm, address++, 1);

        if (steps == END_OF_TABLE)
            break;
        row.bytecode +=
            steps == ESCAPE ? (uint32_t)next_signed(vm, &address) : steps >> LINE_STEP_BITS;
        row.line +=
            steps == ESCAPE ? (uint32_t)next_signed(vm, &address) : steps % (1 << LINE_STEP_BITS);
        vector_push_in(arena, &out->lines, row);
    }
}

static const char *read_file_name(const struct hotspot *vm, uint64_t pool, uint64_t class,
                                  struct arena *arena)
{
    const struct java_layout *layout = &vm->layout;
    uint64_t place = layout->pool_source_file != JAVA_ABSENT ? pool + layout->pool_source_file
                                                             : class + layout->class_source_file;
    unsigned index = hotspot_number(vm, place, sizeof(uint16_t));
    struct text text = {0};
    const char *name = NULL;

    if (index != 0 && hotspot_read_pool_symbol(vm, pool, index, &text))
        name = arena_string(arena, text.bytes);
    text_close(&text);
    return name;
}

static uint64_t name_of(const struct hotspot *vm, uint64_t method)
{
    uint64_t constants = hotspot_pointer(vm, method + vm->layout.method_constants);

    return hotspot_number(vm, constants + vm->layout.constants_name, sizeof(uint16_t));
}

/* HotSpot keeps a class's methods of one name together. A bridge only leads to another of them. */
static bool is_overloaded(const struct hotspot *vm, uint64_t class, uint64_t method)
{
    struct java_addresses methods =
        java_read_array(vm, hotspot_pointer(vm, class + vm->layout.class_methods));
    uint64_t name = name_of(vm, method);
    bool has_other = false;
    size_t own = 0;

    while (own < methods.count && methods.items[own] != method)
        own++;
    for (int step = -1; step <= 1 && own < methods.count; step += 2)
        for (size_t i = own + step;
             !has_other && i < methods.count && name_of(vm, methods.items[i]) == name; i += step)
            has_other = !(hotspot_number(vm, methods.items[i] + vm->layout.method_access, 2) &
                          JAVA_ACCESS_BRIDGE);
    vector_close(&methods);
    return has_other;
}

bool java_source_read(const struct hotspot *vm, uint64_t method, struct arena *arena,
                      struct java_source *out)
{
    const struct java_layout *layout = &vm->layout;
    uint64_t constants = hotspot_pointer(vm, method + layout->method_constants);
    uint64_t pool = hotspot_pointer(vm, constants + layout->constants_pool);
    uint64_t class = hotspot_pointer(vm, pool + layout->pool_holder);
    unsigned name_index = hotspot_number(vm, constants + layout->constants_name, sizeof(uint16_t));
    struct text class_name = {0};
    struct text name = {0};
    bool is_read =
        hotspot_read_symbol(vm, hotspot_pointer(vm, class + layout->class_name), &class_name) &&
        hotspot_read_pool_symbol(vm, pool, name_index, &name);

    if (is_read) {
        char spelled[JAVA_NAME_BYTES];

        java_spell_class(class_name.bytes, class_name.length, spelled);
        java_make_name_stable(spelled);
        *out = (struct java_source){arena_format(arena, "%s.%s", spelled, name.bytes),
                                    read_file_name(vm, pool, class, arena)};
        read_lines(vm, constants, arena, out);
        if (is_overloaded(vm, class, method) &&
            hotspot_read_pool_symbol(
                vm, pool,
                hotspot_number(vm, constants + layout->constants_signature, sizeof(uint16_t)),
                &name))
            out->descriptor = arena_string(arena, name.bytes);
    }
    text_close(&class_name);
    text_close(&name);
    return is_read;
}

/* Rows are in the order of the source, which need not be that of the bytecodes. */
unsigned java_source_line(const struct java_source *source, uint32_t bytecode)
{
    struct java_line best = {0};

    if (bytecode == JAVA_NO_BYTECODE)
        bytecode = 0;
    vector_for_each(row, &source->lines)
        if (row->bytecode <= bytecode && (row->bytecode > best.bytecode || best.line == 0))
            best = *row;
    return best.line;
}
