/* Names the steps of a path: `Session` for an element, and `$user (User)` for a property. */
#include "languages/php/heap/holders/walk.h"

enum {
    NAME_LIMIT = 200,
    SLOT_LIMIT = 1 << 16,
    ANCESTOR_LIMIT = 64,
};

static const char *const role_names[] = {
    [ROLE_CLOSURE] = "Closure",
    [ROLE_GENERATOR] = "Generator",
    [ROLE_FIBER] = "Fiber",
    [ROLE_WEAK] = "WeakReference",
};

static const char *const type_names[] = {
    [ZEND_TYPE_STRING] = "string",
    [ZEND_TYPE_ARRAY] = "array",
    [ZEND_TYPE_RESOURCE] = "resource",
    [ZEND_TYPE_REFERENCE] = "reference",
};

/* Up to a NUL, after which the name of an anonymous class has its file. */
void walk_write_string(struct walk *walk, uint64_t string, struct text *out)
{
    char bytes[NAME_LIMIT + 1] = "";
    uint64_t length = WALK_READ(walk, struct zend_string, string).length;

    memory_reader_read(walk->reader, string + sizeof(struct zend_string), bytes,
                       MIN(length, (uint64_t)NAME_LIMIT));
    text_append_string(out, bytes);
    text_append_string(out, length > NAME_LIMIT ? "..." : "");
}

static void write_place(struct walk *walk, uint64_t function, struct text *out)
{
    struct text file = {0};

    walk_write_string(walk, WALK_READ(walk, uint64_t, function + walk->layout->filename), &file);
    text_printf(out, "%s:%u", string_basename(text_string(&file)),
                WALK_READ(walk, uint32_t, function + walk->layout->line_start));
    text_close(&file);
}

void walk_write_function(struct walk *walk, uint64_t function, struct text *out)
{
    struct zend_function common = WALK_READ(walk, struct zend_function, function);
    uint32_t closure = walk->layout->closure_flag;

    if (common.type != FUNCTION_BUILT_IN &&
        (!common.name || (common.flags & (closure | closure << 1)) == closure)) {
        text_append_string(out, common.name ? "{closure} at " : "{main} at ");
        write_place(walk, function, out);
        return;
    }
    if (common.scope)
        text_printf(out, "%s::", walk_class(walk, (uintptr_t)common.scope)->name);
    walk_write_string(walk, (uintptr_t)common.name, out);
    text_append_string(out, "()");
}

/* A private property that an heir declares again is listed only by its own class. */
static void name_slots(struct walk *walk, uint64_t class, struct known_class *known)
{
    for (int i = 0; class && i < ANCESTOR_LIMIT; i++) {
        struct entries entries =
            walk_entries(walk, class + offsetof(struct zend_class, properties));

        while (walk_next_entry(walk, &entries)) {
            struct zend_property property =
                WALK_READ(walk, struct zend_property, entries.bucket.value.pointer);
            uint64_t slot =
                (property.offset - sizeof(struct zend_object)) / sizeof(struct zend_value);

            if (!(property.flags & PROPERTY_IS_STATIC) && slot < known->slot_count)
                known->slot_names[slot] = (uintptr_t)entries.bucket.key;
        }
        class = (uintptr_t)WALK_READ(walk, struct zend_class, class).parent;
    }
}

const struct known_class *walk_class(struct walk *walk, uint64_t address)
{
    void **slot = table_put(&walk->classes, &address, sizeof(address));

    if (*slot)
        return *slot;

    struct known_class *known = *slot = ARENA_NEW(&walk->arena, struct known_class);
    struct zend_class class = WALK_READ(walk, struct zend_class, address);
    struct text name = {0};

    walk_write_string(walk, (uintptr_t) class.name, &name);
    known->name = holders_name(&walk->owner->holders, text_string(&name));
    known->is_built_in = class.type == CLASS_BUILT_IN;
    for (size_t role = ROLE_CLOSURE; known->is_built_in && role < COUNT_OF(role_names); role++)
        if (string_equals(known->name, role_names[role]))
            known->role = role;
    known->slot_count = MIN(MIN(class.default_count, (uint32_t)SLOT_LIMIT), walk->budget);
    known->slot_names = ARENA_ARRAY(&walk->arena, uint64_t, known->slot_count + 1);
    walk->budget -= known->slot_count;
    name_slots(walk, address, known);
    text_close(&name);
    return known;
}

static void write_step(struct walk *walk, struct label label, const char *type, uint64_t function,
                       struct text *out)
{
    static const char *const forms[][2] = {
        [LABEL_ELEMENT] = {"", ""},
        [LABEL_KEY] = {"['", "'] ("},
        [LABEL_PROPERTY] = {"$", " ("},
        [LABEL_THIS] = {"$this", " ("},
    };

    text_append_string(out, forms[label.kind][0]);
    if (label.name)
        walk_write_string(walk, label.name, out);
    text_append_string(out, forms[label.kind][1]);
    if (function)
        walk_write_function(walk, function, out);
    else
        text_append_string(out, type);
    text_append_string(out, label.kind == LABEL_ELEMENT ? "" : ")");
}

const char *walk_step(struct walk *walk, struct label label, struct zend_value value)
{
    uint8_t type = value.type_info;
    const struct known_class *class =
        type == ZEND_TYPE_OBJECT
            ? walk_class(walk, (uintptr_t)WALK_READ(walk, struct zend_object, value.pointer).class)
            : NULL;
    const char *type_name = class ? class->name : type_names[type];
    uint64_t function =
        class && class->role == ROLE_CLOSURE ? value.integer + ZEND_CLOSURE_FUNCTION : 0;
    /* Each closure has a copy of its function, but they share the oplines. */
    uint64_t code = function ? WALK_READ(walk, uint64_t, function + walk->layout->opcodes) ^
                                   (uintptr_t)WALK_READ(walk, struct zend_function, function).name
                             : 0;
    uint64_t key[] = {label.kind, label.name, (uintptr_t)label.owner, (uintptr_t)type_name, code};
    void **slot = table_put(&walk->steps, key, sizeof(key));
    struct text step = {0};

    if (!*slot) {
        write_step(walk, label, type_name, function, &step);
        *slot = (void *)holders_name_in(&walk->owner->holders, label.owner, text_string(&step));
        text_close(&step);
    }
    return *slot;
}
