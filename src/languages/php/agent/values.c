/*
 * Follows the paths of abi/values.h through PHP's arrays and objects. It runs only where the VM is
 * about to use the same values, and it only reads: no __get, hook or handler of an object is
 * called.
 */
#include <string.h>

#include "languages/php/agent/state.h"

enum {
    LONGEST_INTEGER_KEY = 18, /* in digits, so that it can't overflow */
};

/* A null is a value too, so this is what a path has reached when there is nothing there. */
static const struct zend_value undefined;

static uint8_t type_of(const struct zend_value *value)
{
    return (uint8_t)value->type_info;
}

const struct zend_value *values_dereference(const struct zend_value *value)
{
    if (value && type_of(value) == php.layout.indirect_type)
        value = value->pointer;
    if (value && type_of(value) == ZEND_TYPE_REFERENCE)
        value = &ZEND_MEMBER(struct zend_value, value->pointer, sizeof(uint64_t));
    return value ? value : &undefined;
}

/* Only as PHP would print it, which is when PHP takes a key for an integer. */
static bool parse_integer(const char *text, size_t length, int64_t *out)
{
    size_t first = length > 0 && text[0] == '-';

    if (length == first || length - first > LONGEST_INTEGER_KEY ||
        (text[first] == '0' && length > 1))
        return false;
    *out = 0;
    for (size_t i = first; i < length; i++) {
        if (text[i] < '0' || text[i] > '9')
            return false;
        *out = *out * 10 + (first ? '0' - text[i] : text[i] - '0');
    }
    return true;
}

/* An integer is its own hash, and has no `text`. */
struct key {
    uint64_t hash;
    const char *text;
    size_t length;
};

static struct key key_of_name(const char name[VALUE_NAME_BYTES])
{
    struct key key = {ZEND_HASH_SEED, name};

    for (; key.length < VALUE_NAME_BYTES && name[key.length]; key.length++)
        key.hash = key.hash * ZEND_HASH_FACTOR + name[key.length];
    key.hash |= UINT64_C(1) << 63;
    return key;
}

static bool has_key(const struct zend_bucket *bucket, const struct key *key)
{
    if (bucket->hash != key->hash || !bucket->key != !key->text)
        return false;
    return !key->text || (bucket->key->length == key->length &&
                          memcmp(bucket->key->text, key->text, key->length) == 0);
}

/* The heads of a table's chains lie before its buckets, and its mask is negative. */
static const struct zend_value *find(const struct zend_table *table, const struct key *key)
{
    if (table->flags & TABLE_IS_PACKED) {
        if (key->text || key->hash >= table->used)
            return NULL;
        return php.layout.api >= PHP_API_8_2 ? (struct zend_value *)table->buckets + key->hash
                                             : &table->buckets[key->hash].value;
    }
    if (table->count == 0)
        return NULL;

    uint32_t at = ((const uint32_t *)table->buckets)[(int32_t)(key->hash | table->mask)];

    /* While an array is sorted, which may call PHP code, its links hold something else. */
    for (uint32_t left = table->used; left > 0 && at < table->used;
         left--, at = table->buckets[at].value.extra)
        if (has_key(&table->buckets[at], key))
            return &table->buckets[at].value;
    return NULL;
}

static const struct zend_value *find_element(const struct zend_table *array,
                                             const struct value_step *step)
{
    struct key key = key_of_name(step->name);
    int64_t index = step->index;

    if (step->kind == VALUE_STEP_INDEX || parse_integer(key.text, key.length, &index))
        key = (struct key){index};
    return find(array, &key);
}

/* NULL for a static property, and for one that has only hooks. */
static const struct zend_value *slot_of(const struct zend_object *object,
                                        const struct zend_property *property)
{
    size_t index =
        (property->offset - offsetof(struct zend_object, slots)) / sizeof(*object->slots);

    return !(property->flags & PROPERTY_IS_STATIC) && index < object->class->default_count
               ? &object->slots[index]
               : NULL;
}

static const struct zend_value *find_property(const struct zend_object *object,
                                              const struct value_step *step)
{
    struct key key = key_of_name(step->name);
    const struct zend_value *declared = find(&object->class->properties, &key);

    if (declared)
        return slot_of(object, declared->pointer);
    return object->properties ? find(object->properties, &key) : NULL;
}

static void list_properties(struct sink *out, const struct zend_object *object,
                            const struct zend_table *table, const char **separator)
{
    for (uint32_t i = 0; table && !(table->flags & TABLE_IS_PACKED) && i < table->used; i++) {
        const struct zend_bucket *bucket = &table->buckets[i];

        if (type_of(&bucket->value) == ZEND_TYPE_UNDEFINED || !bucket->key ||
            type_of(&bucket->value) == php.layout.indirect_type ||
            (table != object->properties && !slot_of(object, bucket->value.pointer)))
            continue;
        texts_put(out, *separator);
        texts_put(out, bucket->key->text);
        *separator = ", ";
    }
}

static void complain(struct php_complaint *complaint, const struct zend_object *object,
                     const struct value_step *step)
{
    struct sink out = {complaint->text, complaint->text + sizeof(complaint->text) - 1};
    const char *separator = "; it has ";

    if (complaint->is_claimed || __atomic_exchange_n(&complaint->is_claimed, 1, __ATOMIC_RELAXED))
        return;
    texts_put(&out, object->class->name->text);
    texts_put(&out, " stores no property ");
    texts_put(&out, step->name);
    list_properties(&out, object, &object->class->properties, &separator);
    list_properties(&out, object, object->properties, &separator);
    __atomic_store_n(&complaint->is_written, true, __ATOMIC_RELEASE);
}

static struct runtime_value as_text(const char *text, size_t length)
{
    return (struct runtime_value){RUNTIME_TEXT, length < UINT32_MAX ? length : UINT32_MAX,
                                  .text = (uintptr_t)text};
}

static struct runtime_value as_integer(int64_t number)
{
    return (struct runtime_value){RUNTIME_INTEGER, .number = number, .real = (double)number};
}

static struct runtime_value as_both(const char *text, size_t length, int64_t number, double real)
{
    return (struct runtime_value){RUNTIME_REAL, length, number, .real = real, (uintptr_t)text};
}

/* What comes with a request is all strings, so one that spells an integer is that too. */
static struct runtime_value as_string(const struct zend_string *string)
{
    int64_t number;

    return parse_integer(string->text, string->length, &number)
               ? as_both(string->text, string->length, number, (double)number)
               : as_text(string->text, string->length);
}

static struct runtime_value as_labelled(const char *label, int64_t number, char *room)
{
    struct sink out = {room, room + VALUE_TEXT_BYTES};

    texts_put(&out, label);
    texts_put_integer(&out, number);
    texts_put(&out, ")");
    return as_both(room, out.next - room, number, (double)number);
}

static struct runtime_value as_real(const struct zend_value *value, char *room)
{
    struct sink out = {room, room + VALUE_TEXT_BYTES};

    texts_put_real(&out, value->real);
    return as_both(room, out.next - room, values_whole_part(value->real), value->real);
}

static struct runtime_value as_object(const struct zend_object *object)
{
    const struct zend_string *name = object->class->name;

    if (php.layout.api >= PHP_API_8_1 && (object->class->flags & CLASS_IS_ENUM))
        name = object->slots[0].pointer;
    return as_text(name->text, name->length);
}

/* An object and a resource both have their number after their counts. */
static uint32_t id_of(const struct zend_value *value)
{
    return ZEND_MEMBER(uint32_t, value->pointer, offsetof(struct zend_object, handle));
}

static struct runtime_value describe(const struct zend_value *value, char *room)
{
    switch (type_of(value)) {
    case ZEND_TYPE_NULL:
        return (struct runtime_value){RUNTIME_NULL};
    case ZEND_TYPE_FALSE:
    case ZEND_TYPE_TRUE:
        return as_integer(type_of(value) == ZEND_TYPE_TRUE);
    case ZEND_TYPE_LONG:
        return as_integer(value->integer);
    case ZEND_TYPE_DOUBLE:
        return as_real(value, room);
    case ZEND_TYPE_STRING:
        return as_string(value->pointer);
    case ZEND_TYPE_ARRAY:
        return as_labelled("array(", ((const struct zend_table *)value->pointer)->count, room);
    case ZEND_TYPE_OBJECT:
        return as_object(value->pointer);
    case ZEND_TYPE_RESOURCE:
        return as_labelled("resource(", id_of(value), room);
    default:
        return (struct runtime_value){RUNTIME_ABSENT};
    }
}

static struct runtime_value name_type(const struct zend_value *value)
{
    static const char names[][sizeof("resource")] = {
        "", "null", "bool", "bool", "int", "float", "string", "array", "object", "resource"};
    const char *name = names[type_of(value) <= ZEND_TYPE_RESOURCE ? type_of(value) : 0];

    return as_text(name, strlen(name));
}

#define IS_NAMED(step, word) (memcmp((step)->name, word, sizeof(word)) == 0)

static struct runtime_value follow(struct session *session, unsigned number,
                                   const struct zend_value *value)
{
    const struct value_path *path = &session->channel->paths[number];
    uint32_t count = path->step_count < VALUE_MAX_STEPS ? path->step_count : VALUE_MAX_STEPS;
    bool asks_type =
        count > 0 && IS_NAMED(&path->steps[count - 1], "#type"); /* which never fails */

    for (uint32_t i = 0; i < count - asks_type; i++) {
        const struct value_step *step = &path->steps[i];
        const struct zend_value *next = NULL;
        uint8_t type = type_of(value);

        if (IS_NAMED(step, "#id") && i + 1 == count &&
            (type == ZEND_TYPE_OBJECT || type == ZEND_TYPE_RESOURCE))
            return as_integer(id_of(value));
        if (type == ZEND_TYPE_NULL && !asks_type)
            return (struct runtime_value){RUNTIME_THROUGH_NULL};
        if (type == ZEND_TYPE_ARRAY)
            next = find_element(value->pointer, step);
        if (type == ZEND_TYPE_OBJECT && step->kind != VALUE_STEP_INDEX &&
            !(next = find_property(value->pointer, step)) && !asks_type)
            complain(&session->channel->complaints[number], value->pointer, step);
        value = values_dereference(next);
    }
    return asks_type ? name_type(value) : describe(value, session->memory->value_texts[number]);
}

void values_prepare(struct session *session, unsigned number, const struct zend_value *root)
{
    session->memory->values[number] = follow(session, number, values_dereference(root));
}

void values_prepare_without_root(struct session *session, unsigned number, const char *text)
{
    session->memory->values[number] = *text && session->channel->paths[number].step_count == 0
                                          ? as_text(text, strlen(text))
                                          : (struct runtime_value){RUNTIME_NONE};
}

/* Each is followed by its text. */
static size_t kept_words(const struct runtime_value *value)
{
    return (sizeof(*value) + value->length) / sizeof(uint64_t) + 1;
}

bool values_keep(const struct session *session, uint64_t paths, uint64_t *kept)
{
    const uint64_t *end = kept + KEPT_WORDS;
    uint32_t longest = session->channel->longest_text;

    for (; paths; paths &= paths - 1) {
        struct runtime_value value = session->memory->values[__builtin_ctzll(paths)];
        const char *from = (const char *)value.text;
        char *to = (char *)kept + sizeof(value);

        if (value.length > longest)
            value.length = longest;
        if (kept_words(&value) > (size_t)(end - kept))
            return false;
        memcpy(to, from, value.length);
        to[value.length] = '\0';
        value.text = (uintptr_t)to;
        __builtin_memcpy(kept, &value, sizeof(value));
        kept += kept_words(&value);
    }
    return true;
}

void values_restore(struct session *session, uint64_t paths, const uint64_t *kept)
{
    for (; paths; paths &= paths - 1) {
        struct runtime_value *value = &session->memory->values[__builtin_ctzll(paths)];

        __builtin_memcpy(value, kept, sizeof(*value));
        kept += kept_words(value);
    }
}
