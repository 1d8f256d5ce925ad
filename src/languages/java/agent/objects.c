/* A class describes its fields in an array of shorts or, from JDK 21, a stream of numbers. */
#include "languages/java/agent/objects.h"

#include <string.h>

enum {
    ARRAY_DATA = 4, /* in a HotSpot Array of bytes or shorts */
    OFFSET_TAG_BITS = 2,
    MARK_BYTES = 8,
    COMPACT_CLASS_FIRST_BIT = 42,

    /* UNSIGNED5, without the byte 0. */
    LOW_CODES = 191,
    HIGH_CODE_BITS = 6,
    LONGEST_NUMBER = 5,

    /* The flags of a field that each add a number: an initial value, generics, contention. */
    FLAGS_WITH_NUMBERS = 1 << 0 | 1 << 2 | 1 << 4,
};

struct description {
    unsigned name, type, offset, access;
};

static bool is_set(uint64_t flag)
{
    return flag && *(const bool *)flag;
}

/* Threads that come here at once write the same values, and nothing else. */
void objects_learn_format(void)
{
    const struct java_value_plan *plan = &agent.plan.values;
    volatile struct object_format *format = &agent.objects;

    if (__atomic_load_n(&format->is_known, __ATOMIC_ACQUIRE))
        return;

    bool is_narrow = is_set(plan->narrows_classes);
    bool is_compact = is_set(plan->has_compact_headers);
    bool is_plain = false;

    for (unsigned i = 0; i < JAVA_PLAIN_COLLECTORS; i++)
        is_plain |= is_set(plan->uses_plain_collector[i]);
    format->class_offset = is_compact ? 0 : MARK_BYTES;
    format->class_first_bit = is_compact ? COMPACT_CLASS_FIRST_BIT : 0;
    format->class_mask = is_narrow ? UINT32_MAX : UINT64_MAX;
    format->class_base = is_narrow ? *VALUE_PLAN(uint64_t, class_base) : 0;
    format->class_shift = is_narrow ? *VALUE_PLAN(int, class_shift) : 0;
    format->length_offset = MARK_BYTES + (is_compact ? 0 : is_narrow ? 4 : 8);
    format->load_reference = is_plain ? NULL : VALUE_PLAN(void, load_reference);
    format->narrows_references = is_set(plan->narrows_references);
    format->reference_base = *VALUE_PLAN(uint64_t, reference_base);
    format->reference_shift = *VALUE_PLAN(int, reference_shift);
    __atomic_store_n(&format->is_known, true, __ATOMIC_RELEASE);
}

static unsigned take_number(const uint8_t **next)
{
    unsigned sum = 0;

    for (unsigned i = 0; i < LONGEST_NUMBER; i++) {
        unsigned code = *(*next)++ - 1;

        sum += code << HIGH_CODE_BITS * i;
        if (code < LOW_CODES)
            break;
    }
    return sum;
}

/* The JVM's own fields come after those that are counted here. */
static void begin_class(struct field_cursor *cursor)
{
    const struct java_value_plan *plan = &agent.plan.values;

    cursor->next = FIELD(uint8_t *, cursor->klass, plan->class_fields) + ARRAY_DATA;
    if (plan->class_field_count) {
        cursor->remaining = FIELD(uint16_t, cursor->klass, plan->class_field_count);
    } else {
        cursor->remaining = take_number(&cursor->next);
        take_number(&cursor->next);
    }
}

static struct description take_description(const uint8_t **next)
{
    struct description out;

    if (agent.plan.values.class_field_count) {
        struct {
            uint16_t access, name, type, initial_value, offset_low, offset_high;
        } row;

        memcpy(&row, *next, sizeof(row));
        *next += sizeof(row);
        return (struct description){
            row.name, row.type,
            ((unsigned)row.offset_high << 16 | row.offset_low) >> OFFSET_TAG_BITS, row.access};
    }
    out.name = take_number(next);
    out.type = take_number(next);
    out.offset = take_number(next);
    out.access = take_number(next);
    for (unsigned flags = take_number(next) & FLAGS_WITH_NUMBERS; flags; flags &= flags - 1)
        take_number(next);
    return out;
}

bool objects_is_named(const struct symbol *symbol, const char *name)
{
    return symbol_length(symbol) == strlen(name) &&
           memcmp(symbol_text(symbol), name, symbol_length(symbol)) == 0;
}

/* What a Reference holds may be dead, and to load it like another field would bring it back. */
static bool is_weak(const struct klass *klass)
{
    return objects_is_named(class_name(klass), "java/lang/ref/Reference");
}

bool objects_next_field(struct field_cursor *cursor, struct field *out)
{
    while (cursor->klass && JVM_FIELD(int, cursor->klass, class_shape) > 0) {
        if (!cursor->next)
            begin_class(cursor);
        if (cursor->remaining == 0 || is_weak(cursor->klass)) {
            *cursor = (struct field_cursor){JVM_FIELD(struct klass *, cursor->klass, class_super)};
            continue;
        }
        cursor->remaining--;

        struct description field = take_description(&cursor->next);
        const void *pool = FIELD(void *, cursor->klass, agent.plan.values.class_pool);
        const struct symbol *const *symbols = &JVM_FIELD(const struct symbol *, pool, pool_bytes);
        char type = symbol_text(symbols[field.type])[0];

        *out = (struct field){symbols[field.name], field.offset, type == '[' ? 'L' : type};
        if (!(field.access & JAVA_ACCESS_STATIC))
            return true;
    }
    return false;
}

bool objects_find_field(const struct klass *klass, const char *name, struct field *out)
{
    for (struct field_cursor cursor = {klass}; objects_next_field(&cursor, out);)
        if (objects_is_named(out->name, name))
            return true;
    return false;
}

const struct klass *objects_find_class(const struct klass *klass, const char *name)
{
    while (klass && !objects_is_named(class_name(klass), name))
        klass = JVM_FIELD(struct klass *, klass, class_super);
    return klass;
}
