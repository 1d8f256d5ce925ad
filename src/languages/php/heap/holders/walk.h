/*
 * The search of one heap, whose objects are its blocks. roots.c says where to start, values.c what
 * each value refers to, and names.c what to call a step. The heap may be in the middle of a change,
 * so a pointer is followed only to a block in use that has the header of its type.
 */
#pragma once

#include "base/text.h"
#include "languages/php/heap/holders.h"
#include "languages/php/heap/holders/blocks.h"
#include "languages/php/zend/runtime.h"

/* What is left to read in a block that has been reached. */
enum shape {
    SHAPE_LEAF,
    SHAPE_OPAQUE, /* a C structure, in which any word may be a pointer */
    SHAPE_ARRAY,
    SHAPE_OBJECT, /* plus the number of words that come before the zend_object */
};

enum label_kind {
    LABEL_ELEMENT,
    LABEL_KEY,
    LABEL_PROPERTY, /* or variable */
    LABEL_THIS,
};

/* How a value is referred to. */
struct label {
    enum label_kind kind;
    uint64_t name;     /* a zend_string */
    const char *owner; /* tells the like names of different classes apart */
};

enum class_role {
    ROLE_PLAIN,
    ROLE_CLOSURE,
    ROLE_GENERATOR,
    ROLE_FIBER,
    ROLE_WEAK,
};

struct known_class {
    const char *name;
    enum class_role role;
    bool is_built_in;
    uint32_t slot_count;
    uint64_t *slot_names; /* zend_strings, or 0 */
};

struct opaque_range {
    uint64_t start;
    uint64_t end;
    const struct holder *holder;
};

struct walk {
    struct php_holders *owner;
    pid_t pid;
    const struct php_layout *layout;
    struct php_globals globals;
    struct memory_reader *reader;
    struct php_blocks blocks;
    struct holder_search search; /* in which free blocks count as reached */
    uint16_t *shapes;
    uint32_t *references; /* to each block, while they are being counted */
    uint64_t budget;      /* of entries and slots, which only damage could use up */
    VECTOR(struct opaque_range) postponed;
    struct table classes;
    struct table steps;
    struct arena arena;
};

/* The entries of a table, one by one. */
struct entries {
    struct zend_table table;
    uint64_t next;
    uint32_t stride;
    uint32_t left;
    struct zend_bucket bucket; /* without a key if the table is packed */
};

/* What a frame holds. The label of a temporary has no name. */
typedef void slot_visitor(struct walk *walk, const void *context, struct label label,
                          struct zend_value value);

#define WALK_READ(walk, type, address)                                                   \
    ({                                                                                   \
        type walked;                                                                     \
        memory_reader_read((walk)->reader, (uintptr_t)(address), &walked, sizeof(type)); \
        walked;                                                                          \
    })

static inline bool walk_spend(struct walk *walk)
{
    return walk->budget > 0 && walk->budget-- > 0;
}

/* roots.c. Counts every block in use, once. */
void walk_heap(struct walk *walk);

/* values.c */
void walk_value(struct walk *walk, const struct holder *from, struct label label,
                struct zend_value value);
void walk_onward(struct walk *walk);

/* Counts a block for a holder without reading it. False if it has been reached before. */
bool walk_claim(struct walk *walk, const struct holder *holder, struct php_block block);

/* The value that a block looks like, or an undefined one. */
struct zend_value walk_value_in(struct walk *walk, struct php_block block);

/* structures.c */
struct entries walk_entries(struct walk *walk, uint64_t table);
bool walk_next_entry(struct walk *walk, struct entries *entries);
void walk_frame(struct walk *walk, uint64_t address, slot_visitor *visit, const void *context);

/* What a ZEND_MAP_PTR stands for in this thread. */
uint64_t walk_mapped(struct walk *walk, uint64_t pointer);

/* The table of a function's static variables, or of what a closure has captured; or 0. */
uint64_t walk_statics_of(struct walk *walk, uint64_t function);

/* names.c */
const struct known_class *walk_class(struct walk *walk, uint64_t address);
const char *walk_step(struct walk *walk, struct label label, struct zend_value value);
void walk_write_string(struct walk *walk, uint64_t string, struct text *out);
void walk_write_function(struct walk *walk, uint64_t function, struct text *out);
