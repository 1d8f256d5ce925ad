/*
 * Objects in the Java heap. Only for a thread that keeps the collector from moving them: one that
 * is in a leaf of Java code, or in the VM.
 */
#pragma once

#include "languages/java/agent/jvm.h"

#define VALUE_PLAN(type, name) ((type *)agent.plan.values.name)

struct object;

struct field {
    const struct symbol *name;
    uint32_t offset;
    char type; /* as in struct java_signature */
};

/* Goes through the fields of a class's objects, its superclasses' included. */
struct field_cursor {
    const struct klass *klass;
    const uint8_t *next; /* NULL before the first of that class */
    unsigned remaining;
};

bool objects_next_field(struct field_cursor *cursor, struct field *out);
bool objects_find_field(const struct klass *klass, const char *name, struct field *out);
bool objects_is_named(const struct symbol *symbol, const char *name);

/* The class itself, or the superclass, that has this name; or NULL. */
const struct klass *objects_find_class(const struct klass *klass, const char *name);

static inline bool has_compact_headers(void)
{
    return agent.plan.values.has_compact_headers && *VALUE_PLAN(bool, has_compact_headers);
}

enum {
    OBJECT_CLASS_OFFSET = 8,
    COMPACT_CLASS_SHIFT = 42,
};

static inline const struct klass *object_class(const struct object *object)
{
    if (!*VALUE_PLAN(bool, narrows_classes))
        return FIELD(struct klass *, object, OBJECT_CLASS_OFFSET);

    uint64_t narrow = has_compact_headers() ? FIELD(uint64_t, object, 0) >> COMPACT_CLASS_SHIFT
                                            : FIELD(uint32_t, object, OBJECT_CLASS_OFFSET);

    return (void *)(*VALUE_PLAN(uint64_t, class_base) + (narrow << *VALUE_PLAN(int, class_shift)));
}

static inline uint64_t object_load_without_barrier(const struct object *object, uint64_t offset)
{
    if (!*VALUE_PLAN(bool, narrows_references))
        return FIELD(volatile uint64_t, object, offset);

    uint64_t narrow = FIELD(volatile uint32_t, object, offset);

    return narrow ? *VALUE_PLAN(uint64_t, reference_base) +
                        (narrow << *VALUE_PLAN(int, reference_shift))
                  : 0;
}

/* What a field or an element holds: for the type L, a struct object *. */
static inline uint64_t object_load(const struct object *object, uint64_t offset, char type)
{
    typedef uint64_t load_function(const struct object *, int offset);

    switch (type) {
    case 'L':
        if (!agent.plan.values.load_reference)
            return object_load_without_barrier(object, offset);
        return VALUE_PLAN(load_function, load_reference)(object, (int)offset);
    case 'Z':
    case 'B':
        return FIELD(uint8_t, object, offset);
    case 'C':
    case 'S':
        return FIELD(uint16_t, object, offset);
    case 'I':
    case 'F':
        return FIELD(uint32_t, object, offset);
    default:
        return FIELD(uint64_t, object, offset);
    }
}

struct java_array {
    uint32_t length;
    uint32_t start; /* of the elements */
    uint32_t element_bytes;
    char type;
};

static inline uint32_t array_object_length(const struct object *array)
{
    unsigned class_bytes = has_compact_headers() ? 0 : *VALUE_PLAN(bool, narrows_classes) ? 4 : 8;

    return FIELD(uint32_t, array, OBJECT_CLASS_OFFSET + class_bytes);
}

/* An array's class has a negative shape, whose bytes are the start, the type and the size's log. */
static inline bool object_as_array(const struct object *object, struct java_array *out)
{
    int shape = JVM_FIELD(int, object_class(object), class_shape);

    if (shape >= 0)
        return false;
    *out = (struct java_array){array_object_length(object), (uint8_t)(shape >> 16),
                               1U << (uint8_t)shape, "LLLLZCFDBSIJLLLL"[shape >> 8 & 15]};
    return true;
}
