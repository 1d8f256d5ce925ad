/*
 * Objects in the Java heap. Only for a thread that keeps the collector from moving them: one that
 * is in a leaf of Java code, or in the VM.
 */
#pragma once

#include "languages/java/agent/jvm.h"

#define VALUE_PLAN(type, name) ((type *)agent.plan.values.name)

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

/* Must come before any of the following, and once Java code runs. Any thread may call it. */
void objects_learn_format(void);

static inline const struct klass *object_class(const struct object *object)
{
    const struct object_format *format = &agent.objects;
    uint64_t word = FIELD(uint64_t, object, format->class_offset) >> format->class_first_bit;

    return (void *)(format->class_base + ((word & format->class_mask) << format->class_shift));
}

static inline uint64_t object_load_reference(const struct object *object, uint64_t offset)
{
    const struct object_format *format = &agent.objects;

    if (__builtin_expect(format->load_reference != NULL, 0))
        return format->load_reference(object, (int)offset);
    if (__builtin_expect(!format->narrows_references, 0))
        return __atomic_load_n(&FIELD(uint64_t, object, offset), __ATOMIC_ACQUIRE);

    uint64_t narrow = __atomic_load_n(&FIELD(uint32_t, object, offset), __ATOMIC_ACQUIRE);

    return narrow ? format->reference_base + (narrow << format->reference_shift) : 0;
}

/* What a field or an element holds: for the type L, a struct object *. */
static inline uint64_t object_load(const struct object *object, uint64_t offset, char type)
{
    switch (type) {
    case 'L':
        return object_load_reference(object, offset);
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
    return FIELD(uint32_t, array, agent.objects.length_offset);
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
