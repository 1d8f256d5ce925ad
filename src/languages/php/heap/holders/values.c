/*
 * What each value refers to. Arrays, properties, closures and frames are read by their types.
 * The C part of a built-in object, such as an SplObjectStorage, has no layout that could be known
 * for every extension, so each word there that points to the start of a block is taken to hold it.
 * Such a word may be stale, so that waits until no typed reference is left.
 */
#include "languages/php/heap/holders/walk.h"

enum {
    WORD = sizeof(uint64_t),
    LARGEST_RECORD = 64, /* an array with more keys is a map, whose entries are all alike */
    VM_STACK_HEADER_BYTES = 32,
    REFERENCE_BYTES = 32,
};

static struct php_block block_at(struct walk *walk, uint64_t address)
{
    return php_block_at(&walk->blocks, address);
}

static bool is_object(const struct walk *walk, struct php_block block)
{
    return walk->shapes[block.number] >= SHAPE_OBJECT;
}

static uint64_t object_in(const struct walk *walk, struct php_block block)
{
    return block.start + (uint64_t)(walk->shapes[block.number] - SHAPE_OBJECT) * WORD;
}

static bool is_unreached(const struct walk *walk, struct php_block block)
{
    return block.end && !walk->search.is_reached[block.number];
}

static void add(struct walk *walk, const struct holder *from, const char *step,
                struct php_block block, enum shape shape)
{
    const struct php_holders *owner = walk->owner;
    struct held_object object = {block.number,
                                 step,
                                 HOLDERS_NO_STACK,
                                 {block.end - block.start, 1},
                                 .is_leaf = shape == SHAPE_LEAF};
    uint64_t stack = HOLDERS_NO_STACK;
    double weight =
        owner->stack_of ? owner->stack_of(owner->context, walk->pid, block.start, &stack) : 0;

    /* A large block is more often sampled, and would seem to be most of what its stack made. */
    if (weight > 0 && owner->options->sample_bytes)
        holders_count(walk->search.holders,
                      &(struct holding){holders_step(walk->search.holders, from, step),
                                        stack,
                                        {weight * object.amount.bytes, weight},
                                        .is_sampled = true});
    else if (weight > 0)
        object.stack = stack;
    if (!is_object(walk, block))
        walk->shapes[block.number] = shape;
    holder_search_add(&walk->search, from, &object);
}

bool walk_claim(struct walk *walk, const struct holder *holder, struct php_block block)
{
    if (!is_unreached(walk, block))
        return false;
    add(walk, holder, NULL, block, SHAPE_LEAF);
    return true;
}

static bool is_table(struct walk *walk, uint64_t address)
{
    struct zend_table table = WALK_READ(walk, struct zend_table, address);
    uint32_t slots = -table.mask;

    return HEADER_TYPE(table.counts) == ZEND_TYPE_ARRAY && slots >= 2 && !(slots & (slots - 1)) &&
           table.buckets && table.count <= table.used && table.used <= (uint32_t)table.rest[0];
}

struct zend_value walk_value_in(struct walk *walk, struct php_block block)
{
    if (is_object(walk, block))
        return (struct zend_value){.integer = (int64_t)object_in(walk, block), ZEND_TYPE_OBJECT};

    struct zend_string string = WALK_READ(walk, struct zend_string, block.start);
    uint64_t bytes = block.end - block.start;
    uint32_t type = HEADER_TYPE(string.counts);
    bool fits = string.counts >> HEADER_COLLECTOR_SHIFT == 0 && (uint32_t)string.counts > 0;

    if (type == ZEND_TYPE_ARRAY)
        fits = bytes == sizeof(struct zend_table) && is_table(walk, block.start);
    else if (type == ZEND_TYPE_STRING)
        fits &= bytes > sizeof(string) && string.length < bytes - sizeof(string);
    else
        fits &=
            (type == ZEND_TYPE_REFERENCE || type == ZEND_TYPE_RESOURCE) && bytes <= REFERENCE_BYTES;
    return (struct zend_value){.integer = (int64_t)block.start, fits ? type : ZEND_TYPE_UNDEFINED};
}

/* The block of a counted value that has not been reached; or none. */
static struct php_block arrive(struct walk *walk, struct zend_value value)
{
    uint8_t type = value.type_info;

    if (type < ZEND_TYPE_STRING || type > ZEND_TYPE_REFERENCE)
        return (struct php_block){0};

    struct php_block block = block_at(walk, value.integer);

    if (block.end && walk->references)
        walk->references[block.number]++;
    if (!is_unreached(walk, block))
        return (struct php_block){0};

    struct zend_value found = walk_value_in(walk, block);

    /* An interned string belongs to the code. */
    if (found.type_info != type || found.integer != value.integer ||
        (type == ZEND_TYPE_STRING && WALK_READ(walk, uint64_t, block.start) & HEADER_IS_INTERNED))
        return (struct php_block){0};
    return block;
}

void walk_value(struct walk *walk, const struct holder *from, struct label label,
                struct zend_value value)
{
    struct php_block block = arrive(walk, value);
    struct php_block reference = {0};

    if (!block.end)
        return;
    if ((uint8_t)value.type_info == ZEND_TYPE_REFERENCE) {
        reference = block;
        value = WALK_READ(walk, struct zend_value, reference.start + WORD);
        block = arrive(walk, value);
    }
    if (!block.end || (uint8_t)value.type_info == ZEND_TYPE_REFERENCE) {
        walk_claim(walk, from, reference);
        return;
    }
    if (label.kind == LABEL_ELEMENT)
        label.owner = from->name;

    static const enum shape shapes[] = {[ZEND_TYPE_ARRAY] = SHAPE_ARRAY,
                                        [ZEND_TYPE_OBJECT] = SHAPE_OBJECT,
                                        [ZEND_TYPE_RESOURCE] = SHAPE_OPAQUE};
    const char *step = walk->references ? NULL : walk_step(walk, label, value);

    if (reference.end)
        add(walk, from, step, reference, SHAPE_LEAF);
    add(walk, from, step, block, shapes[(uint8_t)value.type_info]);
}

static void follow_pointer(struct walk *walk, const struct holder *from, uint64_t pointer)
{
    struct php_block block = block_at(walk, pointer);

    if (!block.end || pointer != (is_object(walk, block) ? object_in(walk, block) : block.start))
        return;

    struct zend_value value = walk_value_in(walk, block);

    if (value.type_info != ZEND_TYPE_UNDEFINED)
        walk_value(walk, from, (struct label){0}, value);
    else if (is_unreached(walk, block))
        add(walk, from, NULL, block, SHAPE_OPAQUE);
}

/* Only keys that are written in the code are steps, or else there would be no like paths. */
static void read_table(struct walk *walk, const struct holder *holder, uint64_t table,
                       struct label named)
{
    struct entries entries = walk_entries(walk, table);
    struct php_block buckets = block_at(walk, entries.next);

    if (buckets.end && !is_object(walk, buckets) && !walk_claim(walk, holder, buckets))
        return;
    while (walk_next_entry(walk, &entries)) {
        struct zend_value key = {.pointer = entries.bucket.key, ZEND_TYPE_STRING};
        bool is_named = key.pointer && entries.table.count <= LARGEST_RECORD &&
                        WALK_READ(walk, uint64_t, key.pointer) & HEADER_IS_INTERNED;

        named.name = key.integer;
        if (key.pointer && !is_named)
            walk_claim(walk, holder, arrive(walk, key));
        if ((uint8_t)entries.bucket.value.type_info == walk->layout->pointer_type)
            follow_pointer(walk, holder, entries.bucket.value.integer);
        else
            walk_value(walk, holder, is_named ? named : (struct label){0}, entries.bucket.value);
    }
}

/* Of an object's undeclared properties, or of a closure's variables. */
static void read_members(struct walk *walk, const struct holder *holder, uint64_t table,
                         const char *owner)
{
    struct zend_value array = {.integer = (int64_t)table, ZEND_TYPE_ARRAY};

    if (table && walk_claim(walk, holder, arrive(walk, array)))
        read_table(walk, holder, table, (struct label){LABEL_PROPERTY, .owner = owner});
}

static void read_opaque(struct walk *walk, struct opaque_range range)
{
    for (uint64_t at = range.start; at + WORD <= range.end && walk_spend(walk); at += WORD) {
        uint64_t word = WALK_READ(walk, uint64_t, at);

        if (HEADER_TYPE(word) == ZEND_TYPE_ARRAY && at + sizeof(struct zend_table) <= range.end &&
            is_table(walk, at)) {
            read_table(walk, range.holder, at, (struct label){LABEL_KEY});
            at += sizeof(struct zend_table) - WORD;
        } else if (word % WORD == 0) {
            follow_pointer(walk, range.holder, word);
        }
    }
}

static void read_slot(struct walk *walk, const void *holder, struct label label,
                      struct zend_value value)
{
    walk_value(walk, holder, label, value);
}

static void read_closure(struct walk *walk, const struct holder *holder, uint64_t object)
{
    uint64_t function = object + ZEND_CLOSURE_FUNCTION;

    read_members(walk, holder, walk_statics_of(walk, function), NULL);
    walk_value(walk, holder, (struct label){LABEL_THIS},
               WALK_READ(walk, struct zend_value, function + walk->layout->function_bytes));
}

/* Its frame is the block whose return value is the generator. */
static void read_generator(struct walk *walk, const struct holder *holder, struct php_block block)
{
    for (uint64_t at = block.start; at < block.end; at += WORD) {
        uint64_t frame = WALK_READ(walk, uint64_t, at);
        struct php_block own = block_at(walk, frame);

        if (own.end && own.start == frame &&
            (uintptr_t)WALK_READ(walk, struct zend_frame, frame).return_value == block.start &&
            walk_claim(walk, holder, own)) {
            walk_frame(walk, frame, read_slot, holder);
            return;
        }
    }
}

/*
 * It has its top frame just before its bottom one, which starts a page of stack. While it runs,
 * that leads on to its caller's, and all of them are roots.
 */
static void read_fiber(struct walk *walk, const struct holder *holder, struct php_block block)
{
    for (uint64_t at = block.start + WORD; at < block.end; at += WORD) {
        uint64_t bottom = WALK_READ(walk, uint64_t, at);
        uint64_t frame = WALK_READ(walk, uint64_t, at - WORD);

        if (!bottom || bottom != block_at(walk, bottom).start + VM_STACK_HEADER_BYTES ||
            WALK_READ(walk, struct zend_frame, bottom).previous)
            continue;
        walk_claim(walk, holder, block_at(walk, bottom));
        for (; block_at(walk, frame).end && frame != bottom && walk_spend(walk);
             frame = (uintptr_t)WALK_READ(walk, struct zend_frame, frame).previous) {
            walk_claim(walk, holder, block_at(walk, frame));
            walk_frame(walk, frame, read_slot, holder);
        }
        return;
    }
}

static void read_object(struct walk *walk, const struct holder *holder, struct php_block block)
{
    uint64_t address = object_in(walk, block);
    struct zend_object object = WALK_READ(walk, struct zend_object, address);
    const struct known_class *class = walk_class(walk, (uintptr_t)object.class);
    uint64_t slot = address + sizeof(object);

    for (size_t i = 0; i < class->slot_count && slot + sizeof(struct zend_value) <= block.end;
         i++, slot += sizeof(struct zend_value))
        walk_value(walk, holder, (struct label){LABEL_PROPERTY, class->slot_names[i], class->name},
                   WALK_READ(walk, struct zend_value, slot));
    read_members(walk, holder, (uintptr_t)object.properties, class->name);
    if (class->role == ROLE_CLOSURE)
        read_closure(walk, holder, address);
    else if (class->role == ROLE_GENERATOR)
        read_generator(walk, holder, block);
    else if (class->role == ROLE_FIBER)
        read_fiber(walk, holder, block);
    if (class->role == ROLE_CLOSURE || class->role == ROLE_WEAK)
        return;

    /* A few of the engine's own, which can have no properties, keep their C part behind. */
    uint64_t behind = address + ZEND_CLOSURE_FUNCTION;

    if (address > block.start)
        vector_push(&walk->postponed, {block.start, address, holder});
    else if (class->is_built_in && class->slot_count == 0 && behind < block.end)
        vector_push(&walk->postponed, {behind, block.end, holder});
}

void walk_onward(struct walk *walk)
{
    const struct holder *holder;
    size_t number;

    for (size_t next = 0;; read_opaque(walk, walk->postponed.items[next++])) {
        while (holder_search_next(&walk->search, &number, &holder)) {
            struct php_block block = php_block_numbered(&walk->blocks, number);

            if (is_object(walk, block))
                read_object(walk, holder, block);
            else if (walk->shapes[number] == SHAPE_ARRAY)
                read_table(walk, holder, block.start, (struct label){LABEL_KEY});
            else
                vector_push(&walk->postponed, {block.start, block.end, holder});
        }
        if (next == walk->postponed.count)
            break;
    }
    walk->postponed.count = 0;
}
