/* See holders_shapes.h. */
#include "languages/java/heap/holders_shapes.h"

#include <string.h>

#include "languages/java/hotspot/fields.h"

enum {
    MOST_CLASSES = 1 << 22,
    DEEPEST_HIERARCHY = 256,
    OBJECT_ARRAY_TAG = 2, /* the top bits of a layout helper */
};

static const struct {
    const char *name;
    enum shape_kind kind; /* of its subclasses too */
} kinds[] = {
    {"java.lang.Class", SHAPE_CLASS},
    {"java.lang.ClassLoader", SHAPE_LOADER},
    {"java.lang.ref.FinalReference", SHAPE_FINALIZER},
    {"jdk.internal.vm.StackChunk", SHAPE_STACK_CHUNK},
};

/* With whatever in java.util is a Map or a Collection, the classes whose fields tell nothing. */
static const char *const containers[] = {
    "java.util.*$*Node",
    "java.util.*$*Entry",
    "java.util.*$Index",
    "java.util.*$TreeBin",
    "java.lang.ThreadLocal$ThreadLocalMap*",
    "java.lang.String",
    "java.lang.AbstractStringBuilder",
};

static const char *const permanent_loaders[] = {
    "ClassLoaders$AppClassLoader",
    "ClassLoaders$PlatformClassLoader",
    "Launcher$AppClassLoader",
    "Launcher$ExtClassLoader",
};

static bool matches_any(const char *name, const char *const *patterns, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (glob_matches(patterns[i], name))
            return true;
    return false;
}

static bool is_container(const struct java_class *class)
{
    if (string_starts_with(class->name, "java.util."))
        vector_for_each(interface, &class->interfaces)
            if (string_equals((*interface)->name, "java.util.Map") ||
                string_equals((*interface)->name, "java.util.Collection"))
                return true;
    return matches_any(class->name, containers, COUNT_OF(containers));
}

/* A hidden class loses its address too, so that those of one lambda are alike. */
static const char *shorten(struct shapes *shapes, const char *name)
{
    char *short_name = arena_substring(&shapes->arena, name, strcspn(name, "/"));
    const char *dot = strrchr(short_name, '.');

    return dot ? dot + 1 : short_name;
}

static uint32_t add_label(struct shapes *shapes, const char *name)
{
    vector_push(&shapes->labels, arena_string(&shapes->arena, name));
    return shapes->labels.count - 1;
}

static uint32_t label_in_container(struct shapes *shapes, const char *name, const char *type)
{
    if (string_equals(type, "Ljava/lang/Object;"))
        return LABEL_NONE;
    if (type[0] == '[' ||
        (string_starts_with(type, "Ljava/util/") && !strstr(type, "/Comparator;")))
        return LABEL_INSIDE;
    return add_label(shapes, name);
}

/* The collector links the references that it has met through `discovered`. */
static bool is_weak(const struct java_class *class, const char *field)
{
    return string_equals(class->name, "java.lang.ref.Reference") &&
           (string_equals(field, "referent") || string_equals(field, "discovered"));
}

static void add_fields(struct shapes *shapes, struct shape *shape, const struct java_class *class)
{
    const struct hotspot *vm = shapes->heap->vm;
    struct java_fields fields = java_read_fields(vm, shape->address);
    bool hides_fields = is_container(class);
    struct text name = {0};
    struct text type = {0};

    vector_for_each(field, &fields) {
        if (!hotspot_read_symbol(vm, field->descriptor, &type))
            continue;

        bool is_reference = type.bytes[0] == 'L' || type.bytes[0] == '[';

        if ((!is_reference && shape->kind != SHAPE_STACK_CHUNK) ||
            !hotspot_read_symbol(vm, field->name, &name))
            continue;
        if (!is_reference) {
            if (string_equals(name.bytes, "size"))
                shape->chunk_words = field->offset;
            if (string_equals(name.bytes, "sp"))
                shape->chunk_top = field->offset;
        } else if (is_weak(class, name.bytes)) {
            if (string_equals(name.bytes, "referent"))
                shape->referent = field->offset;
        } else {
            struct shape_fields *list = field->is_static ? &shape->statics : &shape->fields;
            uint32_t label = hides_fields && !field->is_static
                                 ? label_in_container(shapes, name.bytes, type.bytes)
                                 : add_label(shapes, name.bytes);

            vector_push_in(&shapes->arena, list, (struct shape_field){field->offset, label});
        }
    }
    vector_close(&fields);
    text_close(&name);
    text_close(&type);
}

static void describe_array(struct shapes *shapes, struct shape *shape, uint32_t helper)
{
    const struct hotspot *vm = shapes->heap->vm;
    struct text descriptor = {0};
    struct text name = {0};

    hotspot_read_symbol(vm, hotspot_pointer(vm, shape->address + vm->layout.class_name),
                        &descriptor);
    java_next_parameter(&(const char *){text_string(&descriptor)}, &name);
    shape->name = shorten(shapes, text_string(&name));
    shape->kind = helper >> 30 == OBJECT_ARRAY_TAG ? SHAPE_OBJECT_ARRAY : SHAPE_PRIMITIVE_ARRAY;
    shape->bytes = (uint8_t)(helper >> 16);
    shape->element_shift = helper % 4;
    text_truncate(&name, name.length - MIN(name.length, strlen("[]")));
    if (matches_any(text_string(&name), containers, COUNT_OF(containers)) &&
        strchr(name.bytes, '$'))
        shape->element_label = LABEL_INSIDE;
    text_close(&descriptor);
    text_close(&name);
}

static void describe(struct shapes *shapes, struct shape *shape, unsigned depth)
{
    const struct hotspot *vm = shapes->heap->vm;
    uint32_t helper = hotspot_number(vm, shape->address + vm->layout.class_shape, sizeof(helper));

    if ((int32_t)helper < 0) {
        describe_array(shapes, shape, helper);
        return;
    }

    const struct java_class *class = java_classes_get(&shapes->classes, shape->address);
    struct shape *super = class && class->super ? shapes_find(shapes, class->super->address) : NULL;

    shape->name = class ? shorten(shapes, class->name) : "?";
    shape->bytes = helper - helper % sizeof(uint64_t);
    if (super && depth < DEEPEST_HIERARCHY) {
        if (!super->name)
            describe(shapes, super, depth + 1);
        shape->kind = super->kind;
        shape->referent = super->referent;
        vector_for_each(field, &super->fields)
            vector_push_in(&shapes->arena, &shape->fields, *field);
    }
    if (!class)
        return;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (string_equals(class->name, kinds[i].name))
            shape->kind = kinds[i].kind;
    add_fields(shapes, shape, class);
}

void shapes_describe(struct shapes *shapes, struct shape *shape)
{
    if (!shape->name)
        describe(shapes, shape, 0);
}

struct shape *shapes_find(const struct shapes *shapes, uint64_t address)
{
    return table_get(&shapes->by_address, &address, sizeof(address));
}

/* JDK 8's own structures point straight at objects. */
static uint64_t read_handle(const struct shapes *shapes, uint64_t owner, const char *field)
{
    struct java_heap *heap = shapes->heap;
    uint64_t word = hotspot_read_field(heap->vm, owner, field, sizeof(word));

    return heap->vm->release == JAVA_FIRST_RELEASE ? word : java_heap_read_root(heap, word);
}

uint64_t shape_mirror(const struct shapes *shapes, const struct shape *shape)
{
    return read_handle(shapes, shape->address, "Klass::_java_mirror");
}

uint64_t shape_constants(const struct shapes *shapes, const struct shape *shape)
{
    const struct hotspot *vm = shapes->heap->vm;

    if (shape->kind >= SHAPE_OBJECT_ARRAY)
        return 0;

    uint64_t pool = hotspot_read_field(vm, shape->address, "InstanceKlass::_constants", 8);
    uint64_t cache = hotspot_pointer(vm, pool + vm->layout.pool_cache);

    return java_heap_read_root(
        shapes->heap, hotspot_read_field(vm, cache, "ConstantPoolCache::_resolved_references", 8) |
                          hotspot_read_field(vm, pool, "ConstantPool::_resolved_references", 8));
}

struct shape_loader *shapes_of_loader(const struct shapes *shapes, uint64_t object)
{
    uint64_t data = hotspot_pointer(shapes->heap->vm, object + shapes->loader_data);

    return table_get(&shapes->loaders_by_address, &data, sizeof(data));
}

static void name_loader(struct shapes *shapes, struct shape_loader *loader)
{
    uint64_t object = read_handle(shapes, loader->address, "ClassLoaderData::_class_loader");
    uint64_t header[2];
    struct shape *shape = process_read(shapes->heap->vm->process, object, header, sizeof(header))
                              ? shapes_find(shapes, java_heap_class_of(shapes->heap, header))
                              : NULL;

    loader->name = "(boot)";
    if (!shape)
        return;
    shapes_describe(shapes, shape);
    loader->name = shape->name;
    loader->is_permanent =
        matches_any(shape->name, permanent_loaders, COUNT_OF(permanent_loaders)) &&
        shapes_of_loader(shapes, object) == loader;
}

/* `names` has those of the later loaders' classes. */
static void list_classes(struct shapes *shapes, struct shape_loader *loader, struct table *names)
{
    const struct hotspot *vm = shapes->heap->vm;

    for (uint64_t address = hotspot_pointer(vm, loader->address + vm->layout.loader_classes);
         address && !shapes_find(shapes, address) && shapes->by_address.count < MOST_CLASSES;
         address = hotspot_pointer(vm, address + vm->layout.class_next)) {
        struct shape *shape =
            arena_copy(&shapes->arena, &(struct shape){address, loader}, sizeof(*shape));
        uint64_t name = hotspot_pointer(vm, address + vm->layout.class_name);
        void **later = table_put(names, &name, sizeof(name));

        loader->is_superseded |= *later && *later != loader;
        *later = loader;
        *table_put(&shapes->by_address, &address, sizeof(address)) = shape;
        vector_push_in(&shapes->arena, &loader->shapes, shape);
    }
}

void shapes_open(struct shapes *shapes, struct java_heap *heap)
{
    const struct hotspot *vm = heap->vm;
    struct table names = {0};

    *shapes = (struct shapes){
        heap,
        {vm},
        .loader_data = java_known_offset(vm, "_ZN21java_lang_ClassLoader19_loader_data_offsetE"),
    };
    add_label(shapes, "");
    add_label(shapes, "");
    add_label(shapes, "class");
    for (uint64_t address = hotspot_read_field(vm, 0, "ClassLoaderDataGraph::_head", 8);
         address && shapes->loaders.count < MOST_CLASSES;
         address = hotspot_pointer(vm, address + vm->layout.loader_next)) {
        struct shape_loader *loader =
            arena_copy(&shapes->arena, &(struct shape_loader){address}, sizeof(*loader));

        *table_put(&shapes->loaders_by_address, &address, sizeof(address)) = loader;
        vector_push(&shapes->loaders, loader);
        list_classes(shapes, loader, &names);
    }
    table_close(&names);
    vector_for_each(loader, &shapes->loaders)
        name_loader(shapes, *loader);
    if (shapes->loaders.count > 0)
        vector_last(&shapes->loaders)->is_permanent = true; /* the oldest is the boot loader */
}

void shapes_close(struct shapes *shapes)
{
    java_classes_close(&shapes->classes);
    vector_close(&shapes->loaders);
    vector_close(&shapes->labels);
    table_close(&shapes->loaders_by_address);
    table_close(&shapes->by_address);
    arena_close(&shapes->arena);
}
