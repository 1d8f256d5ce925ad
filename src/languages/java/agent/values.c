/*
 * Follows paths from a call's values through the fields of their real classes, and copies out what
 * they lead to: BPF could not, as a reference must be loaded through the collector's barrier.
 */
#include "languages/java/agent/values.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "languages/java/agent/machine.h"
#include "languages/java/agent/shards.h"
#include "languages/java/agent/texts.h"

#define HOT static inline __attribute__((always_inline))
#define APART static __attribute__((noinline))
#define RARELY(condition) __builtin_expect(!!(condition), 0)

enum {
    CACHE_BITS = 7,
    MOST_RAW_BYTES = 256,

    /* A hop is one word: a class's address, an offset, and a type, which is T for bytes of text. */
    HOP_TYPE_BITS = 7,
    HOP_OFFSET_BITS = 13,
    HOP_CLASS_SHIFT = HOP_TYPE_BITS + HOP_OFFSET_BITS - 3, /* as the address is a multiple of 8 */
};

/* How a step is taken from an object of some class, or how such an object is shown. */
enum way {
    WAY_NONE,  /* there is no such field; or it is shown as its class */
    WAY_FIELD, /* a box or an enum is shown as one of its fields */
    WAY_CLASS,
    WAY_STRING,
    WAY_THROWABLE,
};

struct lookup {
    const struct klass *klass;
    const struct value_step *step; /* NULL for showing */
    uint32_t generation;
    uint32_t offset;
    uint32_t coder_offset; /* of a String that has one */
    uint8_t text_start;    /* in a String's array, once one has been seen */
    uint8_t way;
    char type;
};

/* A thread's own. */
struct value_reader {
    struct lookup cache[1 << CACHE_BITS];
    struct runtime_value values[VALUE_MAX_PATHS];
    size_t text_bytes;
    char text[];
};

/* Of a call's entry, in one block. */
struct kept_values {
    uint64_t paths; /* that there is room for */
    size_t longest_text;
    char *texts;
    uint32_t raw_length; /* if not 0, the one value is this Latin-1, which is yet to be converted */
    uint8_t raw[sizeof(uint64_t) + MOST_RAW_BYTES]; /* after a spare word */
    struct runtime_value values[];
};

/* A value on the way. */
struct datum {
    uint64_t word;
    char type;
};

void values_forget_classes(void)
{
    __atomic_fetch_add(&agent.class_generation, 1, __ATOMIC_RELEASE);
    __atomic_store_n(&agent.expected[0], NULL, __ATOMIC_RELAXED);
}

/* No link, and so no new generation, comes before an array class takes an unloaded one's place. */
HOT bool is_array_class(const struct klass *klass)
{
    return JVM_FIELD(int, klass, class_shape) < 0;
}

static void choose(struct lookup *lookup, enum way way, const struct klass *klass, const char *name)
{
    struct field field;

    if (lookup->way != WAY_NONE || !objects_find_field(klass, name, &field))
        return;
    lookup->way = way;
    lookup->offset = field.offset;
    lookup->type = field.type;
}

static void find_way(struct lookup *lookup)
{
    static const char boxes[][20] = {
        "java/lang/Boolean", "java/lang/Byte", "java/lang/Character", "java/lang/Short",
        "java/lang/Integer", "java/lang/Long", "java/lang/Float",     "java/lang/Double"};
    const struct klass *klass = lookup->klass;
    const struct klass *throwable = objects_find_class(klass, "java/lang/Throwable");
    const struct value_step *step = lookup->step;
    struct field coder;

    if (step && step->kind == VALUE_STEP_INDEX)
        return;
    if (step) {
        choose(lookup, WAY_FIELD, klass, step->name);
        if (strcmp(step->name, "message") == 0)
            choose(lookup, WAY_FIELD, throwable, "detailMessage");
        if (lookup->way == WAY_NONE && strcmp(step->name, "class") == 0)
            lookup->way = WAY_CLASS;
        return;
    }
    choose(lookup, WAY_STRING, objects_find_class(klass, "java/lang/String"), "value");
    if (lookup->way == WAY_STRING && objects_find_field(klass, "coder", &coder))
        lookup->coder_offset = coder.offset;
    choose(lookup, WAY_FIELD, objects_find_class(klass, "java/lang/Enum"), "name");
    choose(lookup, WAY_THROWABLE, throwable, "detailMessage");
    for (size_t i = 0; i < sizeof(boxes) / sizeof(*boxes); i++)
        choose(lookup, WAY_FIELD, objects_find_class(klass, boxes[i]), "value");
}

/* The result lasts until the next. */
HOT struct lookup *look_up(struct value_reader *reader, const struct object *object,
                           const struct value_step *step)
{
    const struct klass *klass = object_class(object);
    uint64_t hash = ((uintptr_t)klass + (uintptr_t)step) * UINT64_C(0x9e3779b97f4a7c15);
    struct lookup *lookup = &reader->cache[hash >> (64 - CACHE_BITS)];
    uint32_t now = __atomic_load_n(&agent.class_generation, __ATOMIC_ACQUIRE);

    if (lookup->klass != klass || lookup->step != step || lookup->generation != now ||
        (lookup->way != WAY_NONE && is_array_class(klass))) {
        *lookup = (struct lookup){klass, step, now};
        find_way(lookup);
    }
    return lookup;
}

/* A constructor may not have given it its array yet. */
HOT void put_string(struct sink *out, const struct object *string, struct lookup *way)
{
    const struct object *data = (void *)object_load(string, way->offset, 'L');
    struct java_array array;

    if (data && way->text_start && FIELD(uint8_t, string, way->coder_offset) == 0) {
        texts_put_latin1(out, &FIELD(uint8_t, data, way->text_start), array_object_length(data));
        return;
    }
    if (!data || !object_as_array(data, &array))
        return;
    way->text_start = way->coder_offset ? array.start : 0;
    if (way->text_start && !agent.strings.klass) {
        agent.strings.array_offset = way->offset;
        agent.strings.coder_offset = way->coder_offset;
        agent.strings.text_start = way->text_start;
        __atomic_store_n(&agent.strings.klass, way->klass, __ATOMIC_RELEASE);
    }
    if (way->coder_offset && FIELD(uint8_t, string, way->coder_offset) == 0)
        texts_put_latin1(out, &FIELD(uint8_t, data, array.start), array.length);
    else
        texts_put_utf16(out, &FIELD(uint16_t, data, array.start),
                        (size_t)array.length * array.element_bytes / sizeof(uint16_t));
}

static void put_throwable(struct value_reader *reader, struct sink *out,
                          const struct object *object, const struct lookup *way)
{
    const struct object *message = (void *)object_load(object, way->offset, 'L');

    texts_put_class(out, object_class(object));
    if (!message)
        return;
    texts_put_string(out, ": ");
    put_string(out, message, look_up(reader, message, NULL));
}

static void show_primitive(struct datum datum, struct runtime_value *out)
{
    union {
        uint64_t word;
        float single;
        double real;
    } bits = {datum.word};

    if (datum.type == 'F' || datum.type == 'D') {
        double real = datum.type == 'F' ? bits.single : bits.real;

        out->kind = RUNTIME_REAL;
        out->real = real;
        out->number = real >= 0x1p63   ? INT64_MAX
                      : real > -0x1p63 ? (int64_t)real
                      : real < 0       ? INT64_MIN
                                       : 0;
        out->length = datum.type == 'F' ? sizeof(float) : sizeof(double); /* for spell_real */
        return;
    }
    out->kind = RUNTIME_INTEGER;
    out->number = datum.type == 'Z'   ? (uint8_t)datum.word != 0
                  : datum.type == 'B' ? (int8_t)datum.word
                  : datum.type == 'S' ? (int16_t)datum.word
                  : datum.type == 'C' ? (uint16_t)datum.word
                  : datum.type == 'I' ? (int32_t)datum.word
                                      : (int64_t)datum.word;
    out->real = (double)out->number;
}

HOT void show(struct value_reader *reader, struct datum datum, struct sink *text,
              struct runtime_value *out)
{
    while (datum.type == 'L' && datum.word) {
        const struct object *object = (void *)datum.word;
        struct lookup *way = look_up(reader, object, NULL);

        if (way->way == WAY_FIELD) {
            datum = (struct datum){object_load(object, way->offset, way->type), way->type};
            continue;
        }
        if (way->way == WAY_STRING)
            put_string(text, object, way);
        else if (way->way == WAY_THROWABLE)
            put_throwable(reader, text, object, way);
        else
            texts_put_class(text, way->klass);
        out->kind = RUNTIME_TEXT;
        return;
    }
    if (datum.type == 'L')
        out->kind = RUNTIME_NULL;
    else
        show_primitive(datum, out);
}

static void complain(struct java_complaint *complaint, const struct object *object,
                     const struct value_step *step)
{
    struct sink out = {complaint->text, complaint->text + sizeof(complaint->text) - 1};
    struct java_array array;
    struct field field;

    if (complaint->is_taken || __atomic_exchange_n(&complaint->is_taken, true, __ATOMIC_RELAXED))
        return;
    texts_put_class(&out, object_class(object));
    texts_put_string(&out, step->kind == VALUE_STEP_INDEX ? " is no array" : " has no field ");
    texts_put_string(&out, step->name);
    texts_put_string(&out,
                     object_as_array(object, &array) ? ". It has length, class" : ". It has class");
    for (struct field_cursor cursor = {object_class(object)};
         objects_next_field(&cursor, &field);) {
        texts_put_string(&out, ", ");
        texts_put(&out, symbol_text(field.name), symbol_length(field.name));
    }
    __atomic_store_n(&complaint->is_written, true, __ATOMIC_RELEASE);
}

/* The bytes or characters of a buffer, up to the first 0. */
HOT void put_buffer(struct sink *out, const struct object *object, struct java_array array)
{
    size_t count = 0;

    while (count < array.length && count < (size_t)(out->end - out->next) &&
           object_load(object, array.start + count * array.element_bytes, array.type))
        count++;
    if (array.type == 'B')
        texts_put(out, &FIELD(char, object, array.start), count);
    else
        texts_put_utf16(out, &FIELD(uint16_t, object, array.start), count);
}

/* The first class stays, so that threads which meet several don't fight over the line. */
static void note_hop(uint64_t *hop, const struct klass *klass, uint64_t offset, char type)
{
    uint64_t address = (uintptr_t)klass;

    if (!__atomic_load_n(hop, __ATOMIC_RELAXED) && offset >> HOP_OFFSET_BITS == 0 &&
        address >> (64 - HOP_CLASS_SHIFT) == 0)
        __atomic_store_n(hop, address << HOP_CLASS_SHIFT | offset << HOP_TYPE_BITS | type,
                         __ATOMIC_RELAXED);
}

/*
 * A thread notes a hop while it holds an object of that class. So the note is made before the class
 * can be unloaded, and before the generation that its address could be reused in.
 */
HOT uint64_t *current_hops(struct java_route *route, uint32_t now)
{
    if (__atomic_load_n(&route->generation, __ATOMIC_ACQUIRE) != now) {
        for (unsigned i = 0; i < VALUE_MAX_STEPS; i++)
            __atomic_store_n(&route->hops[i], 0, __ATOMIC_RELAXED);
        __atomic_store_n(&route->generation, now, __ATOMIC_RELEASE);
    }
    return route->hops;
}

HOT uint32_t hop_offset(uint64_t hop)
{
    return (hop >> HOP_TYPE_BITS) % (1 << HOP_OFFSET_BITS);
}

HOT char hop_type(uint64_t hop)
{
    return hop % (1 << HOP_TYPE_BITS);
}

HOT const struct klass *hop_class(uint64_t hop)
{
    return (void *)(hop >> HOP_CLASS_SHIFT & ~UINT64_C(7));
}

/* False if the object is not of the hop's class, or may be of a newer one. */
HOT bool is_hop_from(uint64_t hop, uint32_t now, const struct object *object)
{
    const struct klass *klass = object_class(object);

    return !RARELY(hop_class(hop) != klass) &&
           !RARELY(__atomic_load_n(&agent.class_generation, __ATOMIC_ACQUIRE) != now) &&
           (hop_type(hop) == 'T' || !RARELY(is_array_class(klass)));
}

/* As take_step, or false if the hop is not for this object. */
HOT bool take_hop(uint64_t hop, uint32_t now, struct datum *datum, struct sink *text)
{
    const struct object *object = (void *)datum->word;
    uint32_t offset = hop_offset(hop);
    char type = hop_type(hop);

    if (!is_hop_from(hop, now, object))
        return false;
    if (type == 'T')
        put_buffer(text, object, (struct java_array){array_object_length(object), offset, 1, 'B'});
    *datum = (struct datum){type == 'T' ? 0 : object_load(object, offset, type), type};
    return true;
}

/* Leaves the next value in `datum`. Its type is 0 if there is none, or T if it is in `text`. */
APART void take_step(struct value_reader *reader, const struct value_step *step, uint64_t *hop,
                     struct java_complaint *complaint, struct datum *datum, struct sink *text)
{
    const struct object *object = (void *)datum->word;
    const struct lookup *way = look_up(reader, object, step);
    struct java_array array;
    bool is_array = way->way == WAY_NONE && object_as_array(object, &array);

    *datum = (struct datum){0};
    if (way->way == WAY_FIELD) {
        note_hop(hop, way->klass, way->offset, way->type);
        *datum = (struct datum){object_load(object, way->offset, way->type), way->type};
    } else if (way->way == WAY_CLASS) {
        texts_put_class(text, way->klass);
        datum->type = 'T';
    } else if (is_array && step->kind == VALUE_STEP_INDEX) {
        uint64_t offset = array.start + (uint64_t)step->index * array.element_bytes;

        if ((uint64_t)step->index < array.length && offset <= INT32_MAX)
            *datum = (struct datum){object_load(object, offset, array.type), array.type};
    } else if (is_array && strcmp(step->name, "length") == 0) {
        *datum = (struct datum){array.length, 'I'};
    } else if (is_array && strcmp(step->name, "text") == 0 && strchr("BC", array.type)) {
        if (array.type == 'B')
            note_hop(hop, way->klass, array.start, 'T');
        put_buffer(text, object, array);
        datum->type = 'T';
    } else {
        complain(complaint, object, step);
    }
}

static bool is_real(char type)
{
    return type == 'F' || type == 'D';
}

static uint64_t argument_in_registers(const struct java_signature *signature, unsigned root,
                                      const struct call_values *from)
{
    unsigned words = from->place == PLACE_JNI ? 2 : !signature->is_static;
    unsigned reals = 0;
    const uint64_t *stack = from->stack;
    uint64_t word = from->words[from->place == PLACE_JNI];

    for (unsigned i = 0; root != VALUE_RECEIVER && i <= root; i++) {
        if (is_real(signature->parameters[i]))
            word = reals < JAVA_REAL_REGISTERS ? from->reals[reals++] : *stack++;
        else
            word = words < JAVA_WORD_REGISTERS ? from->words[words++] : *stack++;
    }
    return word;
}

HOT struct datum find_root(const struct java_signature *signature, unsigned root,
                           const struct call_values *from)
{
    typedef uint64_t resolve_function(uint64_t handle);
    struct datum out = {0, java_root_type(signature, root)};

    if (from->place == PLACE_CAPTURED && from->count & 1U << root)
        out.word = from->words[root];
    else if (from->place == PLACE_INTERPRETER)
        out.word =
            from->stack[from->count - java_root_slot(signature, root) - java_type_slots(out.type)];
    else if (from->place == PLACE_REGISTERS || from->place == PLACE_JNI)
        out.word = argument_in_registers(signature, root, from);
    else if (from->place == PLACE_RESULT || from->place == PLACE_JNI_RESULT)
        out.word = is_real(out.type) ? *from->reals : *from->words;
    else
        out.type = 0;
    if ((from->place == PLACE_JNI || from->place == PLACE_JNI_RESULT) && out.type == 'L' &&
        out.word)
        out.word = VALUE_PLAN(resolve_function, resolve_handle)(out.word);
    return out;
}

/* Takes the steps from `first` up to `last`. False, with the kind of fault, if it can't. */
APART bool walk(struct value_reader *reader, struct java_values *shared, unsigned number,
                unsigned first, unsigned last, struct datum *datum, struct sink *text,
                struct runtime_value *out)
{
    uint32_t now = __atomic_load_n(&agent.class_generation, __ATOMIC_ACQUIRE);
    uint64_t *hops = current_hops(&shared->routes[number], now);

    for (unsigned i = first; i < last; i++) {
        if (datum->type != 'L' || !datum->word) {
            out->kind = datum->type == 'L' ? RUNTIME_THROUGH_NULL : RUNTIME_ABSENT;
            return false;
        }
        if (!take_hop(__atomic_load_n(&hops[i], __ATOMIC_RELAXED), now, datum, text))
            take_step(reader, &shared->paths[number].steps[i], &hops[i],
                      &shared->complaints[number], datum, text);
    }
    return true;
}

HOT void follow(struct value_reader *reader, struct java_values *shared, unsigned number,
                unsigned first, struct datum datum, struct sink *text, struct runtime_value *out)
{
    unsigned last = shared->routes[number].step_count;

    if (first < last && !walk(reader, shared, number, first, last, &datum, text, out))
        return;
    if (datum.type == 0 || datum.type == 'T')
        out->kind = datum.type == 0 ? RUNTIME_ABSENT : RUNTIME_TEXT;
    else
        show(reader, datum, text, out);
}

HOT struct value_reader *get_reader(struct thread *thread, size_t text_bytes)
{
    if (thread && (!thread->reader || thread->reader->text_bytes < text_bytes)) {
        objects_learn_format();
        free(thread->reader);
        thread->reader = calloc(1, sizeof(*thread->reader) + text_bytes);
        if (thread->reader)
            thread->reader->text_bytes = text_bytes;
    }
    return thread ? thread->reader : NULL;
}

/* Writing a real number costs many times what a call does, so it is put off until now. */
static void spell_real(const struct runtime_value *value, struct sink *text)
{
    if (value->kind == RUNTIME_REAL)
        texts_put_real(text, value->real, value->length == sizeof(float));
}

static size_t text_bytes_of(const struct java_values *shared, uint64_t paths)
{
    size_t text_bytes = 0;

    for (; paths; paths &= paths - 1)
        text_bytes += shared->longest_text + sizeof(uint64_t);
    return text_bytes;
}

HOT void follow_all(struct value_reader *reader, const struct traced *traced, unsigned session,
                    enum java_site site, bool is_unwinding, const struct call_values *from,
                    struct runtime_value *values, char *room)
{
    struct java_values *shared = agent.sessions[session].values;

    for (uint64_t paths = values_used(traced, session, site); paths; paths &= paths - 1) {
        unsigned number = __builtin_ctzll(paths);
        unsigned root = java_root(&traced->signature, site, shared->routes[number].root);
        struct runtime_value *out = &values[number];
        struct sink text = {room, room + shared->longest_text};

        if (root == JAVA_ROOTS)
            out->kind = RUNTIME_ABSENT;
        else if (root == JAVA_ROOT_RESULT && (is_unwinding || traced->signature.result == 'V'))
            out->kind = RUNTIME_NONE;
        else
            follow(reader, shared, number, 0, find_root(&traced->signature, root, from), &text,
                   out);
        out->text = (uintptr_t)room;
        if (out->kind != RUNTIME_REAL)
            out->length = text.next - room;
        room += shared->longest_text + sizeof(uint64_t);
    }
}

static const struct runtime_value *finish_texts(const struct java_values *shared, uint64_t paths,
                                                struct runtime_value *values)
{
    for (; paths; paths &= paths - 1) {
        struct runtime_value *value = &values[__builtin_ctzll(paths)];
        char *start = (char *)value->text;
        struct sink text = {start + (value->kind == RUNTIME_REAL ? 0 : value->length),
                            start + shared->longest_text};

        spell_real(value, &text);
        value->length = text.next - start;
        *text.next = '\0';
    }
    return values;
}

const struct runtime_value *values_prepare(const struct traced *traced, unsigned session,
                                           enum java_site site, bool is_unwinding,
                                           const struct call_values *from)
{
    struct java_values *shared = agent.sessions[session].values;
    uint64_t paths = values_used(traced, session, site);
    struct value_reader *reader =
        from && paths ? get_reader(threads_current(), text_bytes_of(shared, paths)) : NULL;

    if (!reader)
        return NULL;
    follow_all(reader, traced, session, site, is_unwinding, from, reader->values, reader->text);
    return finish_texts(shared, paths, reader->values);
}

static struct kept_values *make_kept(const struct java_values *shared, uint64_t paths)
{
    size_t count = VALUE_MAX_PATHS - __builtin_clzll(paths);
    struct kept_values *kept =
        malloc(sizeof(*kept) + count * sizeof(*kept->values) + text_bytes_of(shared, paths));

    if (kept)
        *kept = (struct kept_values){paths, shared->longest_text, (char *)&kept->values[count]};
    return kept;
}

HOT bool has_room(const struct kept_values *kept, const struct java_values *shared, uint64_t paths)
{
    return kept && !(paths & ~kept->paths) && kept->longest_text == shared->longest_text;
}

APART bool keep_all(struct thread *thread, const struct traced *traced, unsigned session,
                    const struct call_values *from, struct kept_values **kept)
{
    const struct java_values *shared = agent.sessions[session].values;
    uint64_t paths = values_used(traced, session, JAVA_SITE_ENTRY);
    struct value_reader *reader = get_reader(thread, 0);

    /* Room for the paths of several methods spares making it again as they take turns. */
    if (!has_room(*kept, shared, paths)) {
        uint64_t earlier = *kept ? (*kept)->paths : 0;

        free(*kept);
        *kept = make_kept(shared, paths | earlier);
    }
    if (!*kept || !reader)
        return false;
    (*kept)->raw_length = 0;
    follow_all(reader, traced, session, JAVA_SITE_ENTRY, false, from, (*kept)->values,
               (*kept)->texts);
    return true;
}

/* The array of a String that has a byte for each character. NULL for anything else. */
HOT const struct object *latin1_array(const struct object *string)
{
    const struct klass *klass = __atomic_load_n(&agent.strings.klass, __ATOMIC_ACQUIRE);

    if (!string || !klass || object_class(string) != klass ||
        FIELD(uint8_t, string, agent.strings.coder_offset) != 0)
        return NULL;
    return (void *)object_load(string, agent.strings.array_offset, 'L');
}

/* The commonest thing to keep, one argument that is a String, is only copied. */
bool values_keep(struct thread *thread, const struct traced *traced, unsigned session,
                 const struct call_values *from, struct kept_values **kept)
{
    const struct java_values *shared = agent.sessions[session].values;
    uint64_t paths = values_used(traced, session, JAVA_SITE_ENTRY);
    unsigned number = __builtin_ctzll(paths);
    unsigned root = shared->routes[number].root;
    bool is_plain = !(paths & (paths - 1)) && shared->routes[number].step_count == 0 &&
                    root < VALUE_MAX_ARGUMENTS && traced->signature.parameters[root] == 'L' &&
                    from->place == PLACE_CAPTURED && from->count & 1U << root &&
                    has_room(*kept, shared, paths);
    const struct object *data = is_plain ? latin1_array((void *)from->words[root]) : NULL;
    uint32_t length = data ? array_object_length(data) : 0;

    if (length == 0 || length > MOST_RAW_BYTES)
        return keep_all(thread, traced, session, from, kept);

    const uint8_t *bytes = &FIELD(uint8_t, data, agent.strings.text_start);
    uint8_t *raw = (*kept)->raw;

    /* From the end, so that what is read beyond the text is the array's own header. */
    (*kept)->raw_length = length;
    for (int64_t end = length; end > 0; end -= sizeof(uint64_t))
        __builtin_memcpy(raw + end, bytes + end - sizeof(uint64_t), sizeof(uint64_t));
    return true;
}

const struct runtime_value *values_of_kept(const struct traced *traced, unsigned session,
                                           struct kept_values *kept)
{
    uint64_t paths = values_used(traced, session, JAVA_SITE_ENTRY);

    if (kept->raw_length) {
        struct sink text = {kept->texts, kept->texts + kept->longest_text};

        texts_put_latin1(&text, kept->raw + sizeof(uint64_t), kept->raw_length);
        kept->values[__builtin_ctzll(paths)] = (struct runtime_value){
            RUNTIME_TEXT, text.next - kept->texts, .text = (uintptr_t)kept->texts};
    }
    return finish_texts(agent.sessions[session].values, paths, kept->values);
}

/* As much of a path's text as the next path says. Returns the number of the one that `out` is of.
 */
static unsigned follow_and_cut(struct value_reader *reader, struct java_values *shared,
                               unsigned number, unsigned shared_steps, struct datum datum,
                               struct sink *text, struct runtime_value *out)
{
    struct sink unused = *text;
    char *start = text->next;

    if (!walk(reader, shared, number, 0, shared_steps, &datum, &unused, out))
        return number;
    follow(reader, shared, number + 1, shared_steps, datum, &unused, out);

    enum runtime_kind length_kind = out->kind;
    int64_t length = length_kind == RUNTIME_INTEGER ? out->number : 0;

    if (length >= 0 && length < text->end - start)
        text->end = start + length;
    follow(reader, shared, number, shared_steps, datum, text, out);
    if (length < 0)
        text->next = length > start - text->next ? text->next + length : start;
    if (length_kind == RUNTIME_INTEGER || out->kind <= RUNTIME_THROUGH_NULL)
        return number;
    out->kind = length_kind == RUNTIME_THROUGH_NULL ? RUNTIME_THROUGH_NULL : RUNTIME_ABSENT;
    return number + 1;
}

HOT void put_key(struct thread *thread, const struct traced *traced, struct java_values *shared,
                 unsigned rule_number, const struct call_values *from, struct sink *text)
{
    const struct java_key_rule *rule = &shared->routes[java_key_path(rule_number)].rule;
    struct value_reader *reader = from ? get_reader(thread, 0) : NULL;
    unsigned number = java_key_path(rule_number);
    unsigned root = java_root(&traced->signature, JAVA_SITE_ENTRY, shared->routes[number].root);
    struct runtime_value value = {RUNTIME_ABSENT};
    const struct sink whole = *text;

    if (reader && root != JAVA_ROOTS) {
        struct datum datum = find_root(&traced->signature, root, from);

        if (rule->has_length)
            number =
                follow_and_cut(reader, shared, number, rule->shared_steps, datum, text, &value);
        else
            follow(reader, shared, number, 0, datum, text, &value);
    }
    if (value.kind <= RUNTIME_THROUGH_NULL) {
        __atomic_fetch_add(&shared->unknown_keys[number][value.kind], 1, __ATOMIC_RELAXED);
        *text = whole;
        texts_put_string(text, "?");
    } else if (value.kind == RUNTIME_NULL) {
        texts_put_string(text, "null");
    } else if (value.kind == RUNTIME_INTEGER) {
        texts_put_integer(text, value.number);
    } else if (value.kind == RUNTIME_REAL) {
        spell_real(&value, text);
    }
}

/* Once in a generation, so that threads don't fight over the line. */
static void expect_paths(const struct traced *traced, unsigned session)
{
    const struct session *own = &agent.sessions[session];
    struct java_interest interest = traced->interests[session];
    const struct java_route *route = &own->values->routes[java_key_path(interest.key_rule)];
    const void *places[EXPECTED_PLACES] = {traced, route, route + 1, &own->timing[interest.timing],
                                           own->values->recent_rows};

    if (__atomic_load_n(&agent.expected[0], __ATOMIC_RELAXED))
        return;
    for (unsigned i = 0, step = 0; i < EXPECTED_PLACES; i++) {
        uint64_t hop = places[i] ? 0 : __atomic_load_n(&route->hops[step++], __ATOMIC_RELAXED);

        if (hop && hop_type(hop) != 'T')
            places[i] = &JVM_FIELD(int, hop_class(hop), class_shape);
        __atomic_store_n(&agent.expected[i], places[i] ?: traced, __ATOMIC_RELAXED);
    }
}

APART unsigned find_timing(struct thread *thread, const struct traced *traced, unsigned session,
                           const struct call_values *from)
{
    struct java_values *shared = agent.sessions[session].values;
    struct java_interest interest = traced->interests[session];
    const struct java_key_rule *rule = &shared->routes[java_key_path(interest.key_rule)].rule;
    bool folds = rule->fold != FOLD_NONE;
    uint64_t words[2][TIMING_KEY_BYTES / sizeof(uint64_t) + 2]; /* a spare one at each end */
    char *start = (char *)&words[0][1];
    struct sink text = {start, start + rule->most_bytes};

    if (rule->is_constant)
        texts_put_string(&text, shared->constant_keys[interest.key_rule]);
    else
        put_key(thread, traced, shared, interest.key_rule, from, &text);
    if (rule->fold == FOLD_PATH)
        expect_paths(traced, session);

    char *folded = (char *)&words[1][1];
    struct timing_text key =
        folds
            ? timing_text(folded, timing_key_fold(folded, rule->fold, start, text.next - start), 0)
            : timing_text(start, text.next - start, interest.timing);
    int row = timing_keys_row(&shared->keys, key, interest.timing, sched_yield);

    return row < 0 ? interest.timing : JAVA_NESTED_TIMING - 1U - row;
}

/* The commonest key, a String of ASCII that has a row, needs no copy. Gives the row and one, or 0.
 */
HOT unsigned find_string(struct java_values *shared, const struct object *string, uint16_t scope)
{
    const struct object *data = latin1_array(string);
    unsigned row;

    if (!data || array_object_length(data) > TIMING_KEY_BYTES)
        return 0;
    timing_keys_search(
        &shared->keys,
        timing_text(&FIELD(char, data, agent.strings.text_start), array_object_length(data), scope),
        &row);
    return row && shared->keys.rows[row - 1].is_ascii ? row : 0;
}

/* Where these hops lead, if all are known and all are of references. Otherwise NULL. */
HOT const struct object *hop_along(const struct java_route *route, unsigned first, unsigned last,
                                   uint32_t now, const struct object *object)
{
    for (unsigned i = first; i < last && !RARELY(!object); i++) {
        uint64_t hop = __atomic_load_n(&route->hops[i], __ATOMIC_RELAXED);

        if (RARELY(hop_type(hop) != 'L' || !is_hop_from(hop, now, object)))
            return NULL;
        object = (void *)object_load_reference(object, hop_offset(hop));
    }
    return object;
}

/* 0 unless the route has steps from `first` on, and was taken in this generation. */
HOT uint64_t last_hop(const struct java_route *route, unsigned first, uint32_t now)
{
    if (RARELY(route->step_count <= first ||
               __atomic_load_n(&route->generation, __ATOMIC_ACQUIRE) != now))
        return 0;
    return __atomic_load_n(&route->hops[route->step_count - 1], __ATOMIC_RELAXED);
}

/* A request's path where it lies in the heap. */
struct heap_text {
    const char *bytes; /* NULL if it takes more than known hops to find */
    uint32_t length;
    bool is_latin1;
};

/* The bytes of a buffer, as many as an int beside it says. */
HOT struct heap_text hop_to_buffer(const struct java_route *route, uint32_t now,
                                   const struct object *root)
{
    unsigned first = route->rule.shared_steps;
    uint64_t to_text = last_hop(&route[0], first, now);
    uint64_t to_length = last_hop(&route[1], first, now);

    if (RARELY(hop_type(to_text) != 'T' || hop_type(to_length) != 'I'))
        return (struct heap_text){0};

    const struct object *fork = hop_along(route, 0, first, now, root);
    const struct object *array = hop_along(&route[0], first, route[0].step_count - 1, now, fork);
    const struct object *holder = hop_along(&route[1], first, route[1].step_count - 1, now, fork);

    if (RARELY(!array || !holder || !is_hop_from(to_text, now, array) ||
               !is_hop_from(to_length, now, holder)))
        return (struct heap_text){0};

    uint32_t length = FIELD(volatile uint32_t, holder, hop_offset(to_length));

    if (RARELY(length > array_object_length(array)))
        return (struct heap_text){0};
    return (struct heap_text){&FIELD(char, array, hop_offset(to_text)), length};
}

HOT struct heap_text hop_to_string(const struct java_route *route, uint32_t now,
                                   const struct object *root)
{
    if (route->step_count > 0 && !last_hop(route, 0, now))
        return (struct heap_text){0};

    const struct object *data = latin1_array(hop_along(route, 0, route->step_count, now, root));

    if (!data)
        return (struct heap_text){0};
    return (struct heap_text){&FIELD(char, data, agent.strings.text_start),
                              array_object_length(data), true};
}

/*
 * As find_string, for a request's path. No row has a NUL in its text, so a path with one is left
 * to find_timing too.
 */
HOT unsigned find_path(struct java_values *shared, const struct timing_function *timing,
                       unsigned rule_number, const struct object *root)
{
    const struct java_route *route = &shared->routes[java_key_path(rule_number)];
    uint32_t now = __atomic_load_n(&agent.class_generation, __ATOMIC_ACQUIRE);
    struct heap_text text =
        route->rule.has_length ? hop_to_buffer(route, now, root) : hop_to_string(route, now, root);
    uint64_t words[TIMING_KEY_BYTES / sizeof(uint64_t) + 2]; /* a spare one at each end */
    char *folded = (char *)&words[1];

    /* Folding at most doubles a path, so one this short is not cut. */
    if (RARELY(!text.bytes || text.length > route->rule.most_bytes ||
               text.length >= TIMING_KEY_BYTES / 2))
        return 0;

    struct timing_text key =
        timing_text(folded, timing_key_fold(folded, FOLD_PATH, text.bytes, text.length), 0);
    uint16_t *recent = &shared->recent_rows[timing_text_hash(key) >> (64 - JAVA_RECENT_ROW_BITS)];
    unsigned row = __atomic_load_n(recent, __ATOMIC_ACQUIRE);

    __builtin_prefetch(&timing[JAVA_NESTED_TIMING - row].shards[shard_shared(0)], 1);
    if (RARELY(!row || !timing_key_has(&shared->keys.rows[row - 1], key))) {
        timing_keys_search(&shared->keys, key, &row);
        if (row)
            __atomic_store_n(recent, row, __ATOMIC_RELEASE);
    }
    return row && (!text.is_latin1 || shared->keys.rows[row - 1].is_ascii) ? row : 0;
}

APART uint64_t find_uncaptured_root(const struct traced *traced, unsigned root,
                                    const struct call_values *from)
{
    return find_root(&traced->signature, root, from).word;
}

EVERY_CALL unsigned values_find_timing(struct thread *thread, const struct traced *traced,
                                       unsigned session, const struct open_call *call,
                                       const struct call_values *from)
{
    struct java_values *shared = agent.sessions[session].values;
    const struct java_interest *interest = &traced->interests[session];
    bool folds = interest->uses & JAVA_USE_FOLD;
    bool is_native = !from || from->place == PLACE_JNI;
    unsigned root = interest->key_root;
    unsigned row = 0;

    if (folds && thread && RARELY(is_native || threads_may_be_in_call(thread)) &&
        !threads_begin_outermost(thread, call, session, is_native))
        return JAVA_NESTED_TIMING;
    if (!RARELY(root == JAVA_ROOTS || is_native)) {
        const struct object *object =
            (void *)(RARELY(from->place != PLACE_CAPTURED || !(from->count & 1U << root))
                         ? find_uncaptured_root(traced, root, from)
                         : from->words[root]);

        row = folds ? find_path(shared, agent.sessions[session].timing, interest->key_rule, object)
                    : find_string(shared, object, interest->timing);
    }
    return RARELY(!row) ? find_timing(thread, traced, session, from) : JAVA_NESTED_TIMING - row;
}
