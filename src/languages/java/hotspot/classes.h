/* The classes and methods of a running JVM, read from its memory. Their names are untrusted. */
#pragma once

#include "base/vector.h"
#include "languages/java/hotspot/hotspot.h"

struct java_method {
    struct java_class *owner;
    const char *name;
    const char *descriptor; /* "(I[B)V" */
    uint64_t hash;          /* src/languages/java/abi/names.h */
    uint64_t entry;         /* into the interpreter; 0 if it was not linked yet */
    unsigned access;        /* enum java_access */
    bool is_intrinsic;
};

struct java_methods {
    VECTOR_OF(struct java_method);
};

struct java_class_list {
    VECTOR_OF(struct java_class *);
};

struct java_class {
    const char *name; /* as Class.getName() has it */
    uint64_t hash;
    unsigned access;
    struct java_class *super;
    struct java_class_list interfaces; /* inherited ones too */

    uint64_t address;
    uint64_t name_address; /* tells it from a later class at the same address */
    uint64_t seen_in;      /* the last round in which it was still there */
    bool was_scanned;      /* in its loader's list */
    bool has_methods;
    struct java_methods methods;
};

/* With `vm` set and the rest zeroed, it is empty. Classes stay in it after they are unloaded. */
struct java_classes {
    const struct hotspot *vm;
    struct java_class_list all; /* only grows, and has supertypes before their subtypes */
    struct table by_address;
    uint64_t round; /* a short run of reads, in which a class is checked only once */
    struct arena arena;
};

struct java_addresses {
    VECTOR_OF(uint64_t);
};

/* The elements of an Array<T *>, or none. The caller closes it. */
struct java_addresses java_read_array(const struct hotspot *vm, uint64_t array);

/* Adds the classes that are new. The first scan of very many sleeps now and then. */
void java_classes_scan(struct java_classes *classes);

/* The same for far less, but it misses a class that was half built at an earlier scan. */
void java_classes_scan_newest(struct java_classes *classes);

/* Finds or adds the class at this address. NULL if there is none. */
struct java_class *java_classes_get(struct java_classes *classes, uint64_t address);

/* Those that it declares, read on first use. */
const struct java_methods *java_class_methods(struct java_classes *classes,
                                              struct java_class *class);

bool java_class_has_supertype(const struct java_class *class, const struct java_class *supertype);

void java_classes_close(struct java_classes *classes);

/* Appends the type of the parameter at *descriptor as Java writes it, and moves on. */
bool java_next_parameter(const char **descriptor, struct text *out);
