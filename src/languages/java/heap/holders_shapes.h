/* What the search for holders knows of each class: where its references are, and what to call them.
 */
#pragma once

#include "languages/java/hotspot/classes.h"
#include "languages/java/hotspot/heap.h"

/* How a reference shows in a path. Any other is the number of a field's name. */
enum {
    LABEL_NONE,   /* by its object's class alone */
    LABEL_INSIDE, /* not at all: it leads to a part of a collection or a string */
    LABEL_CLASS,  /* from an object to its class */
};

enum shape_kind {
    SHAPE_INSTANCE,
    SHAPE_CLASS,
    SHAPE_LOADER,
    SHAPE_FINALIZER,
    SHAPE_STACK_CHUNK, /* the frames of a virtual thread */
    SHAPE_OBJECT_ARRAY,
    SHAPE_PRIMITIVE_ARRAY,
};

struct shape_field {
    uint32_t offset;
    uint32_t label;
};

struct shape_fields {
    VECTOR_OF(struct shape_field);
};

/* Classes that are unloaded together: a loader's, or one hidden class. */
struct shape_loader {
    uint64_t address; /* of its ClassLoaderData */
    const char *name;
    bool is_permanent;
    bool is_superseded; /* a later one has a class of the same name, as after a redeployment */
    bool is_alive;
    const struct holder *keeper; /* of one that is superseded */
    VECTOR(struct shape *) shapes;
};

struct shape {
    uint64_t address;
    struct shape_loader *loader;

    /* The rest is set by shapes_describe. */
    const char *name; /* without its package */
    enum shape_kind kind;
    uint32_t bytes; /* of an instance, or before an array's elements */
    uint32_t element_shift;
    uint32_t element_label;
    struct shape_fields fields; /* the references that hold, inherited ones too */
    struct shape_fields statics;
    uint32_t referent; /* offsets, for those kinds that have them */
    uint32_t chunk_words;
    uint32_t chunk_top;

    /* Objects of a class mostly come in runs, along one path. */
    struct {
        uint32_t from;
        uint32_t label;
        const struct holder *holder;
    } last_step;
};

struct shapes {
    struct java_heap *heap;
    struct java_classes classes;
    VECTOR(struct shape_loader *) loaders;
    struct table loaders_by_address;
    struct table by_address;
    struct strings labels;
    uint32_t loader_data; /* in a ClassLoader */
    struct arena arena;
};

/* Lists every class, and describes none yet. */
void shapes_open(struct shapes *shapes, struct java_heap *heap);

/* NULL if there is no such class. */
struct shape *shapes_find(const struct shapes *shapes, uint64_t address);
void shapes_describe(struct shapes *shapes, struct shape *shape);

/* A class's Class object, and the array of its resolved constants; or 0. */
uint64_t shape_mirror(const struct shapes *shapes, const struct shape *shape);
uint64_t shape_constants(const struct shapes *shapes, const struct shape *shape);

/* Those of a ClassLoader object, or NULL if it has loaded none. */
struct shape_loader *shapes_of_loader(const struct shapes *shapes, uint64_t object);

void shapes_close(struct shapes *shapes);
