/*
 * D's types: C's, and a few of its own. There is nothing to resolve: a typedef is a copy of its
 * type under another name, an enum is an integer with a list of names, and qualifiers are flags.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/vector.h"

struct btf;
struct types; /* owns every type of one script: script->types */

enum type_kind {
    TYPE_VOID,
    TYPE_INTEGER,
    TYPE_FLOAT, /* can be copied and printed, but not computed with */
    TYPE_POINTER,
    TYPE_ARRAY,
    TYPE_STRUCT,
    TYPE_UNION,
    TYPE_FUNCTION,
    TYPE_STRING, /* up to strsize bytes, and a NUL */
    TYPE_STACK,  /* 8 bytes: the id of a kernel stack */
    TYPE_USTACK, /* 8 bytes: the id of a user stack */
    TYPE_SYM,    /* 8 bytes: a kernel address, shown as its function */
    TYPE_MOD,    /* ... shown as its module */
    TYPE_USYM,   /* 16 bytes: a process id and an address in that process, 8 bytes each */
    TYPE_UMOD,
    TYPE_UADDR,
};

struct member {
    const char *name; /* "" for an anonymous struct or union */
    const struct type *type;
    uint32_t offset; /* in bytes */
    /* A bit-field is bit_width bits, from bit bit_offset up, of the `type` found at `offset`. */
    uint8_t bit_offset;
    uint8_t bit_width; /* 0 unless it is a bit-field */
};

struct members {
    VECTOR_OF(struct member);
};

struct enumerator {
    const char *name;
    int64_t value;
};

struct enumerators {
    VECTOR_OF(struct enumerator);
};

struct type {
    enum type_kind kind;
    const char *name; /* as D would write it: "int", "pid_t", "struct file *", "char [16]" */
    bool is_signed;   /* of an integer */
    bool is_char;     /* an integer of which an array can be a string */
    bool is_const;
    bool is_runtime_value;     /* a string that can also stand for a number */
    bool is_userland;          /* a pointer into the traced process */
    const struct type *target; /* what a pointer points to, an array holds or a function returns */
    uint32_t count;            /* of an array; 0 if unknown */
    const struct enumerators *enumerators; /* of an enum, else NULL */

    /* Private: use the functions below. */
    uint32_t size;
    struct record *record;
};

uint32_t type_size(const struct type *type); /* 0 for void, functions and incomplete types */
uint32_t type_alignment(const struct type *type);
bool type_is_bool(const struct type *type);

/* Of a struct or union. A kernel type's members are imported by the first call. */
const struct members *type_members(const struct type *type);

/* Also looks inside anonymous members; out->offset counts from the start of `type`. */
bool type_find_member(const struct type *type, const char *name, struct member *out);

bool type_is_scalar(const struct type *type); /* an integer or a pointer */
bool type_is_record(const struct type *type); /* a struct or a union */
bool type_is_char_array(const struct type *type);

/* Whether a value is handled by its address: strings, arrays, records, and all over 8 bytes. */
bool type_is_by_reference(const struct type *type);

/* Whether they are one type, apart from typedef names and const. */
bool type_equal(const struct type *left, const struct type *right);

/* Constructors. Names are copied. */
const struct type *type_void(struct types *types);
const struct type *type_string(struct types *types);
const struct type *type_char(struct types *types);
const struct type *type_integer(struct types *types, unsigned size, bool is_signed);
const struct type *type_float(struct types *types, unsigned size);
const struct type *type_pointer(struct types *types, const struct type *target);
const struct type *type_user_pointer(struct types *types, const struct type *target);
const struct type *type_array(struct types *types, const struct type *element, uint32_t count);
const struct type *type_function(struct types *types, const struct type *result);
const struct type *type_typedef(struct types *types, const char *name, const struct type *type);
const struct type *type_const(struct types *types, const struct type *type);
const struct type *type_enum(struct types *types, const char *tag, unsigned size, bool is_signed,
                             const struct enumerator *enumerators, size_t count);

/* Called once, when a record's members are first needed. It calls type_add_member for each. */
typedef void type_filler(void *context, uint64_t key, const struct type *record);

/*
 * A TYPE_STRUCT or TYPE_UNION whose layout the caller knows. `tag` may be NULL, and a size of 0
 * means incomplete. Add the members at once, or give `fill` to add them on demand.
 */
const struct type *type_record(struct types *types, enum type_kind kind, const char *tag,
                               uint32_t size, type_filler *fill, void *context, uint64_t key);

/* bit_position counts from the start of the record. bit_width is 0 unless it is a bit-field. */
void type_add_member(const struct type *record, const char *name, const struct type *type,
                     uint64_t bit_position, unsigned bit_width);

/* The type with this id in the kernel's BTF, or in a module's, which must outlive the script. */
const struct type *type_from_btf(struct types *types, const struct btf *btf, uint32_t id);
