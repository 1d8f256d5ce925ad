/*
 * The JVM runs on while its lists are read, so any pointer may lead to something half built or
 * freed. Such a class is skipped, and every walk is bounded.
 */
#include "languages/java/hotspot/classes.h"

#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "languages/java/abi/names.h"

enum {
    MOST_CLASSES = 1 << 21,
    MOST_ELEMENTS = 1 << 17,
    DEEPEST_HIERARCHY = 256,
    LARGEST_OBJECT = 4096 + 8,
    CLASSES_IN_A_ROUND = 4096,
    REST_FOR_WORK = 4,
};

/* A copy of the start of one of HotSpot's objects. */
struct object {
    uint8_t bytes[LARGEST_OBJECT];
};

static uint64_t field(const struct object *object, unsigned offset, size_t size)
{
    uint64_t value = 0;

    memcpy(&value, object->bytes + offset, size);
    return value;
}

static bool read_class(const struct hotspot *vm, uint64_t address, struct object *out)
{
    const struct java_layout *layout = &vm->layout;
    unsigned last = MAX(MAX(layout->class_interfaces, layout->class_methods),
                        MAX(layout->class_state, layout->class_next));

    return process_read(vm->process, address, out->bytes, last + sizeof(uint64_t)) &&
           (int32_t)field(out, layout->class_shape, 4) > 0 && field(out, layout->class_state, 1);
}

struct java_addresses java_read_array(const struct hotspot *vm, uint64_t array)
{
    size_t count = hotspot_number(vm, array, sizeof(uint32_t));
    struct java_addresses elements = {0};

    if (count == 0 || count > MOST_ELEMENTS)
        return elements;
    elements.items = memory_alloc(count * sizeof(uint64_t));
    if (process_read(vm->process, array + JAVA_ARRAY_ELEMENTS, elements.items,
                     count * sizeof(uint64_t)))
        elements.count = count;
    return elements;
}

static struct java_class *new_class(struct java_classes *classes, uint64_t name_address)
{
    struct java_class *class = NULL;
    struct text name = {0};

    if (hotspot_read_symbol(classes->vm, name_address, &name)) {
        char spelled[JAVA_NAME_BYTES];

        java_spell_class(name.bytes, name.length, spelled);
        class = ARENA_NEW(&classes->arena, struct java_class);
        class->name = arena_string(&classes->arena, spelled);
        class->hash = java_hash(JAVA_HASH_START, name.bytes, name.length);
        class->name_address = name_address;
    }
    text_close(&name);
    return class;
}

static struct java_class *get_class(struct java_classes *classes, uint64_t address, unsigned depth);

/* A supertype can't be unloaded before its subtype, so one that is known needs little checking. */
static struct java_class *get_supertype(struct java_classes *classes, uint64_t address,
                                        unsigned depth)
{
    struct java_class *known = table_get(&classes->by_address, &address, sizeof(address));
    uint64_t name = address + classes->vm->layout.class_name;

    if (known && (known->seen_in == classes->round ||
                  known->name_address == hotspot_pointer(classes->vm, name))) {
        known->seen_in = classes->round;
        return known;
    }
    return address && depth < DEEPEST_HIERARCHY ? get_class(classes, address, depth + 1) : NULL;
}

static struct java_class *note_class(struct java_classes *classes, uint64_t address,
                                     const struct object *object, unsigned depth)
{
    const struct java_layout *layout = &classes->vm->layout;
    struct java_class *class = table_get(&classes->by_address, &address, sizeof(address));

    if (class && class->name_address == field(object, layout->class_name, 8))
        return class;
    class = new_class(classes, field(object, layout->class_name, 8));
    if (!class)
        return NULL;
    class->address = address;
    class->access = field(object, layout->class_access, 2);

    /* Known before its supertypes are read, so that a cycle among them ends. */
    *table_put(&classes->by_address, &address, sizeof(address)) = class;

    struct java_class *super = get_supertype(classes, field(object, layout->class_super, 8), depth);
    struct java_addresses interfaces =
        java_read_array(classes->vm, field(object, layout->class_interfaces, 8));

    if (super != class && !(super && java_class_has_supertype(super, class)))
        class->super = super;
    vector_for_each(element, &interfaces) {
        struct java_class *interface = get_supertype(classes, *element, depth);

        if (interface)
            vector_push_in(&classes->arena, &class->interfaces, interface);
    }
    vector_close(&interfaces);
    vector_push(&classes->all, class);
    return class;
}

static struct java_class *get_class(struct java_classes *classes, uint64_t address, unsigned depth)
{
    struct object object;

    return read_class(classes->vm, address, &object) ? note_class(classes, address, &object, depth)
                                                     : NULL;
}

struct java_class *java_classes_get(struct java_classes *classes, uint64_t address)
{
    classes->round++;
    return get_class(classes, address, 0);
}

/* Returns the next class of its loader, whose list has the newest first. */
static uint64_t scan_class(struct java_classes *classes, uint64_t address, bool only_newest)
{
    const struct hotspot *vm = classes->vm;
    struct object object;

    if (!read_class(vm, address, &object))
        return hotspot_pointer(vm, address + vm->layout.class_next);

    struct java_class *class = note_class(classes, address, &object, 0);

    if (class && class->was_scanned && only_newest)
        return 0;
    if (class)
        class->was_scanned = true;
    return field(&object, vm->layout.class_next, 8);
}

/* On a small machine, the processor time that sonde takes is the server's. */
static void rest(uint64_t *worked_ns)
{
    uint64_t earlier_ns = *worked_ns;

    *worked_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    clock_sleep_ns((*worked_ns - earlier_ns) * REST_FOR_WORK);
}

static void scan(struct java_classes *classes, bool only_newest)
{
    const struct hotspot *vm = classes->vm;
    uint64_t loader = hotspot_read_field(vm, 0, "ClassLoaderDataGraph::_head", sizeof(loader));
    uint64_t worked_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    bool is_first = classes->all.count == 0;
    size_t steps = 0;

    classes->round++;
    for (; loader && steps++ < MOST_CLASSES;
         loader = hotspot_pointer(vm, loader + vm->layout.loader_next)) {
        for (uint64_t address = hotspot_pointer(vm, loader + vm->layout.loader_classes);
             address && steps++ < MOST_CLASSES;
             address = scan_class(classes, address, only_newest)) {
            if (steps % CLASSES_IN_A_ROUND != 0)
                continue;
            if (is_first)
                rest(&worked_ns);
            classes->round++;
        }
    }
}

void java_classes_scan(struct java_classes *classes)
{
    scan(classes, false);
}

void java_classes_scan_newest(struct java_classes *classes)
{
    scan(classes, true);
}

/* Reads one of a method's two names, and hashes it in. */
static const char *read_name(struct java_classes *classes, const struct object *constants,
                             unsigned index_offset, uint64_t *hash)
{
    uint64_t pool = field(constants, classes->vm->layout.constants_pool, 8);
    struct text text = {0};
    const char *name = NULL;

    if (hotspot_read_pool_symbol(classes->vm, pool, field(constants, index_offset, 2), &text)) {
        *hash = java_hash(*hash, text.bytes, text.length);
        name = arena_string(&classes->arena, text.bytes);
    }
    text_close(&text);
    return name;
}

static void read_method(struct java_classes *classes, struct java_class *class, uint64_t address)
{
    const struct hotspot *vm = classes->vm;
    const struct java_layout *layout = &vm->layout;
    struct java_method method = {.owner = class, .hash = class->hash};
    struct object object;
    struct object constants;

    if (!process_read(vm->process, address, object.bytes, layout->method_bytes) ||
        !process_read(vm->process, field(&object, layout->method_constants, 8), constants.bytes,
                      layout->constants_bytes))
        return;
    method.access = field(&object, layout->method_access, 2);
    method.is_intrinsic =
        field(&object, layout->method_intrinsic, 2) & java_intrinsic_mask(vm->release);
    method.entry = field(&object, layout->method_interpreter_entry, 8);
    method.name = read_name(classes, &constants, layout->constants_name, &method.hash);
    method.descriptor = read_name(classes, &constants, layout->constants_signature, &method.hash);
    if (method.name && method.descriptor && method.descriptor[0] == '(')
        vector_push_in(&classes->arena, &class->methods, method);
}

const struct java_methods *java_class_methods(struct java_classes *classes,
                                              struct java_class *class)
{
    const struct java_layout *layout = &classes->vm->layout;
    struct object object;

    if (!class->has_methods && read_class(classes->vm, class->address, &object) &&
        field(&object, layout->class_name, 8) == class->name_address) {
        struct java_addresses methods =
            java_read_array(classes->vm, field(&object, layout->class_methods, 8));

        vector_for_each(address, &methods)
            read_method(classes, class, *address);
        vector_close(&methods);
    }
    class->has_methods = true;
    return &class->methods;
}

bool java_class_has_supertype(const struct java_class *class, const struct java_class *supertype)
{
    vector_for_each(interface, &class->interfaces)
        if (*interface == supertype)
            return true;
    while ((class = class->super))
        if (class == supertype)
            return true;
    return false;
}

void java_classes_close(struct java_classes *classes)
{
    vector_close(&classes->all);
    table_close(&classes->by_address);
    arena_close(&classes->arena);
}

static const char *primitive_name(char letter)
{
    static const char *const names[] = {"Zboolean", "Bbyte", "Cchar",  "Sshort",
                                        "Iint",     "Jlong", "Ffloat", "Ddouble"};

    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (names[i][0] == letter)
            return names[i] + 1;
    return NULL;
}

bool java_next_parameter(const char **descriptor, struct text *out)
{
    const char *at = *descriptor + (**descriptor == '(');
    size_t dimensions = strspn(at, "[");

    at += dimensions;
    if (*at == 'L' && strchr(at, ';')) {
        char name[JAVA_NAME_BYTES];

        java_spell_class(at + 1, strcspn(at + 1, ";"), name);
        text_append_string(out, name);
        at = strchr(at, ';');
    } else if (primitive_name(*at)) {
        text_append_string(out, primitive_name(*at));
    } else {
        return false;
    }
    while (dimensions-- > 0)
        text_append_string(out, "[]");
    *descriptor = at + 1;
    return true;
}
