/*
 * Variables that last go first, and then frames. What they do not reach is sorted as PHP's own
 * collector would: a value with more references than the heap shows is held from outside it, and
 * the others hold only one another.
 */
#include <string.h>

#include "base/memory.h"
#include "languages/php/heap/holders/walk.h"

/* The name of a root is its prefix, its variable, and the function that has it. */
struct scope {
    const char *prefix;
    uint64_t function;
};

static const struct holder *root_named(struct walk *walk, const char *name)
{
    return holders_root(walk->search.holders, name);
}

static void add_root(struct walk *walk, const void *context, struct label label,
                     struct zend_value value)
{
    const struct scope *scope = context;
    struct text name = {0};

    if ((uint8_t)value.type_info < ZEND_TYPE_STRING)
        return;
    text_append_string(&name, scope->prefix);
    if (label.kind == LABEL_ELEMENT)
        text_append_string(&name, "(an argument or a temporary)");
    else
        text_append_string(&name, label.kind == LABEL_THIS ? "$this" : "$");
    if (label.name)
        walk_write_string(walk, label.name, &name);
    if (scope->function) {
        text_append_string(&name, " in ");
        walk_write_function(walk, scope->function, &name);
    }
    walk_value(walk, root_named(walk, name.bytes), (struct label){0}, value);
    text_close(&name);
}

static void add_variables(struct walk *walk, uint64_t table, struct scope scope)
{
    struct entries entries = walk_entries(walk, table);

    while (walk_next_entry(walk, &entries)) {
        struct zend_value value = entries.bucket.value;

        if ((uint8_t)value.type_info == walk->layout->indirect_type)
            value = WALK_READ(walk, struct zend_value, value.pointer);
        add_root(walk, &scope, (struct label){LABEL_PROPERTY, (uintptr_t)entries.bucket.key},
                 value);
    }
}

static void add_static_variables(struct walk *walk, uint64_t functions)
{
    struct entries entries = walk_entries(walk, functions);

    while (walk_next_entry(walk, &entries)) {
        uint64_t function = entries.bucket.value.integer;

        add_variables(walk, walk_statics_of(walk, function), (struct scope){"static ", function});
    }
}

/* One that is inherited is only a link to its parent's, and no value. */
static void add_static_properties(struct walk *walk, uint64_t address,
                                  const struct zend_class *class)
{
    uint64_t values =
        class->static_default_count ? walk_mapped(walk, (uintptr_t) class->statics) : 0;

    if (!values)
        return;

    struct entries entries = walk_entries(walk, address + offsetof(struct zend_class, properties));
    struct scope scope = {arena_format(&walk->arena, "%s::", walk_class(walk, address)->name)};

    while (walk_next_entry(walk, &entries)) {
        struct zend_property property =
            WALK_READ(walk, struct zend_property, entries.bucket.value.pointer);

        if (property.flags & PROPERTY_IS_STATIC && property.offset < class->static_default_count)
            add_root(walk, &scope, (struct label){LABEL_PROPERTY, (uintptr_t)entries.bucket.key},
                     WALK_READ(walk, struct zend_value,
                               values + property.offset * sizeof(struct zend_value)));
    }
}

static void add_lasting_roots(struct walk *walk)
{
    uint64_t compiler = walk->globals.compiler;
    struct entries classes =
        walk_entries(walk, WALK_READ(walk, uint64_t, compiler + ZEND_COMPILER_CLASS_TABLE));

    while (walk_next_entry(walk, &classes)) {
        uint64_t address = classes.bucket.value.integer;
        struct zend_class class = WALK_READ(walk, struct zend_class, address);

        if ((uint8_t)classes.bucket.value.type_info != walk->layout->pointer_type)
            continue;
        add_static_properties(walk, address, &class);
        if (class.type != CLASS_BUILT_IN)
            add_static_variables(walk, address + offsetof(struct zend_class, functions));
    }
    add_static_variables(walk, WALK_READ(walk, uint64_t, compiler + ZEND_COMPILER_FUNCTION_TABLE));
    add_variables(walk, walk->globals.executor + ZEND_EXECUTOR_SYMBOL_TABLE,
                  (struct scope){"global "});
}

/* The outermost first, since it has had a value for longest. */
static void add_frames(struct walk *walk)
{
    VECTOR(uint64_t) frames = {0};

    for (uint64_t frame =
             WALK_READ(walk, uint64_t, walk->globals.executor + walk->layout->current_execute_data);
         frame && frames.count <= walk->blocks.bytes / sizeof(struct zend_frame);
         frame = (uintptr_t)WALK_READ(walk, struct zend_frame, frame).previous)
        vector_push(&frames, frame);
    for (size_t i = frames.count; i-- > 0;) {
        struct zend_frame frame = WALK_READ(walk, struct zend_frame, frames.items[i]);

        walk_frame(walk, frames.items[i], add_root, &(struct scope){"", (uintptr_t)frame.function});
    }
    vector_close(&frames);
}

/* The list of them is claimed at once, as it holds nothing. */
static void find_objects(struct walk *walk, const struct holder *engine)
{
    struct zend_object_store store = WALK_READ(
        walk, struct zend_object_store, walk->globals.executor + walk->layout->objects_store);
    struct php_block list = php_block_at(&walk->blocks, (uintptr_t)store.objects);

    walk_claim(walk, engine, list);
    for (uint64_t i = 1; i < MIN(store.top, (list.end - list.start) / sizeof(uint64_t)); i++) {
        uint64_t object = WALK_READ(walk, uint64_t, list.start + i * sizeof(uint64_t));
        struct php_block block = php_block_at(&walk->blocks, object);
        uint64_t shape = SHAPE_OBJECT + (object - block.start) / sizeof(uint64_t);

        if (object % sizeof(uint64_t) == 0 && block.end && shape <= UINT16_MAX)
            walk->shapes[block.number] = shape;
    }
}

/* Undefined unless the block is a value that is yet to be reached, and can refer to others. */
static struct zend_value leftover(struct walk *walk, size_t number)
{
    struct zend_value value = {0};

    if (!walk->search.is_reached[number])
        value = walk_value_in(walk, php_block_numbered(&walk->blocks, number));
    return value.type_info == ZEND_TYPE_STRING ? (struct zend_value){0} : value;
}

/* By a search of all that is left, whose paths are thrown away. */
static uint32_t *count_references(struct walk *walk)
{
    uint32_t *references = memory_alloc(walk->blocks.count * sizeof(*references));
    struct holder_search real = walk->search;
    struct holders scratch = {0};

    holder_search_open(&walk->search, &scratch, walk->blocks.count);
    memcpy(walk->search.is_reached, real.is_reached, walk->blocks.count);
    walk->references = references;

    const struct holder *root = root_named(walk, "");

    for (size_t number = 0; number < walk->blocks.count; number++) {
        struct zend_value value = leftover(walk, number);

        if (value.type_info != ZEND_TYPE_UNDEFINED) {
            walk_value(walk, root, (struct label){0}, value);
            references[number]--;
            walk_onward(walk);
        }
    }
    holder_search_close(&walk->search);
    holders_close(&scratch);
    walk->search = real;
    walk->references = NULL;
    return references;
}

static void add_held_by_engine(struct walk *walk)
{
    const struct holder *root = root_named(walk, "(inside PHP: handlers, constants, literals)");
    uint32_t *references = count_references(walk);

    for (size_t number = 0; number < walk->blocks.count; number++) {
        struct zend_value value = leftover(walk, number);

        if (value.type_info != ZEND_TYPE_UNDEFINED &&
            WALK_READ(walk, uint32_t, value.pointer) > references[number])
            walk_value(walk, root, (struct label){0}, value);
    }
    free(references);
    walk_onward(walk);
}

static void add_cycles(struct walk *walk, bool from_objects)
{
    const struct holder *root = root_named(walk, "(cycles that nothing holds)");

    for (size_t number = 0; number < walk->blocks.count; number++) {
        if (from_objects && walk->shapes[number] < SHAPE_OBJECT)
            continue;
        walk_value(walk, root, (struct label){0}, leftover(walk, number));
        walk_onward(walk);
    }
}

void walk_heap(struct walk *walk)
{
    const struct holder *engine = root_named(walk, "(compiled code, and PHP's own buffers)");

    find_objects(walk, engine);
    add_lasting_roots(walk);
    walk_onward(walk);
    add_frames(walk);
    walk_onward(walk);
    add_held_by_engine(walk);
    add_cycles(walk, true);
    add_cycles(walk, false);
    for (size_t number = 0; number < walk->blocks.count; number++)
        if (!walk->search.is_reached[number])
            walk_claim(walk, engine, php_block_numbered(&walk->blocks, number));
}
