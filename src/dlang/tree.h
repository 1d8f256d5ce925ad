/*
 * The checked tree, in which no typing is left to do: conversions are explicit, constants are
 * folded, pointer arithmetic is scaled, and inlines and translators are expanded.
 *
 * An integer or pointer node yields its value extended to 64 bits as its type says, so whatever
 * computes in a narrower type must wrap the result. No node is shared between two parents.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vector.h"
#include "dlang/builtin.h"
#include "dlang/place.h"
#include "dlang/type.h"

struct type_list {
    VECTOR_OF(const struct type *);
};

enum variable_scope {
    SCOPE_GLOBAL,
    SCOPE_THREAD, /* self-> */
    SCOPE_CLAUSE, /* this-> */
};

struct variable {
    const char *name;
    enum variable_scope scope;
    unsigned index; /* in script->variables */
    const struct type *type;
    struct type_list keys; /* of an associative array, else empty */
};

struct aggregation {
    const char *name; /* without the @, so it may be empty */
    unsigned index;   /* in script->aggregations, which is in order of first appearance */
    enum builtin_id function;
    const struct type *value_type; /* of the first use's value, before it became int64_t */
    struct type_list keys;
    struct {
        int32_t base;
        uint32_t step;
        uint32_t levels; /* buckets from base to limit, without the two for what lies outside */
    } linear;            /* lquantize */
    struct {
        uint32_t factor, low, high, steps;
    } logarithmic; /* llquantize */
    struct place place;
};

/* a, b and c stand for operands 0, 1 and 2. Those marked (L) can be assigned to. */
enum node_kind {
    NODE_INTEGER,  /* `value`; also of a pointer type */
    NODE_STRING,   /* `string`, which may be longer than strsize allows */
    NODE_VARIABLE, /* (L) `variable`; the operands are its keys, each of the key's type */
    NODE_BUILTIN,  /* the variable `builtin` */
    NODE_ARGUMENT, /* the probe's argument number `value`, as 64 bits */
    NODE_CALL,     /* `builtin`: see builtin.h */

    NODE_UNARY,       /* `operation` a */
    NODE_BINARY,      /* a `operation` b: see enum operation */
    NODE_CONDITIONAL, /* a ? b : c, where a is a scalar, and b and c have the node's type */
    NODE_SEQUENCE,    /* each operand in turn, yielding the last; it may have none, and be void */
    NODE_CAST,        /* a, under `conversion` */

    NODE_DEREFERENCE, /* (L) *a; in the traced process if a's type is_userland */
    NODE_ADDRESS,     /* &a, where a is in memory: (L), or of a type that is by reference */
    NODE_MEMBER,      /* (L) `member` of the record a; p->m is the member of a dereference */
    /* (L) Element b (an int64_t) of the array or string a. Unless `value` is 0, b must be below. */
    NODE_INDEX,

    NODE_ASSIGN, /* a = b, where b has a's type */
    /*
     * a op= b, ++ and --: converts a to `operation_type`, applies `operation` with b, converts back
     * and stores. It yields the old value if `is_postfix`. a's operands are evaluated once.
     */
    NODE_UPDATE,

    NODE_BIND,      /* evaluates a into temporary number `value`, and then yields b */
    NODE_TEMPORARY, /* temporary number `value`, below the clause's temporary_count */
    /* A zeroed record of the node's type, in which each operand, a NODE_FIELD, is stored. */
    NODE_TRANSLATION,
    NODE_FIELD, /* a, which has the type of `member` */

    /* Only as statements. */
    NODE_IF, /* if (a) b else c, where b and c are NODE_SEQUENCEs of statements */
    /* `aggregation`[keys] = function(...): the operands are the keys, and then the arguments. */
    NODE_AGGREGATE,
    NODE_AGGREGATION, /* `aggregation`, as the operand of an action */
};

enum operation {
    /* Both operands have the node's size and signedness. Pointers count as uint64_t. */
    OPERATION_ADD,
    OPERATION_SUBTRACT,
    OPERATION_MULTIPLY,
    OPERATION_DIVIDE,
    OPERATION_REMAINDER,
    OPERATION_AND,
    OPERATION_OR,
    OPERATION_XOR,
    /* a has the node's type, and b is any integer. They shift 64 bits by b & 63, and then wrap. */
    OPERATION_SHIFT_LEFT,
    OPERATION_SHIFT_RIGHT,
    /* These yield an int. The operands are two strings, or scalars of one size and signedness. */
    OPERATION_EQUAL,
    OPERATION_NOT_EQUAL,
    OPERATION_LESS,
    OPERATION_LESS_EQUAL,
    OPERATION_GREATER,
    OPERATION_GREATER_EQUAL,
    /* These yield an int. The operands are any scalars. */
    OPERATION_LOGICAL_AND,
    OPERATION_LOGICAL_OR,
    OPERATION_LOGICAL_XOR,
    /* Unary. */
    OPERATION_NEGATE,
    OPERATION_COMPLEMENT,
    OPERATION_NOT,
};

enum conversion {
    CONVERT_SCALAR, /* between scalars: wrap to the node's type */
    /* The string at the address a, a scalar; in the traced process if a's type is_userland. */
    CONVERT_POINTER_TO_STRING,
    CONVERT_ARRAY_TO_STRING, /* the chars of the array a, up to a NUL or its end */
    CONVERT_STRING_TO_ARRAY, /* the string a, cut or padded with NULs to the node's size */
    CONVERT_DECAY,           /* the address of the string or array a */
    CONVERT_ZERO,            /* a is the constant 0: the NULL string, or a zeroed record */
    CONVERT_DISCARD,         /* to void */
};

struct nodes {
    VECTOR_OF(struct node *);
};

struct node {
    enum node_kind kind;
    const struct type *type;
    struct place place;
    struct nodes operands;

    int64_t value;
    const char *string;
    struct variable *variable;
    struct aggregation *aggregation;
    enum builtin_id builtin;
    int64_t constants[1];
    const struct format *format;
    enum operation operation;
    const struct type *operation_type;
    bool is_postfix;
    enum conversion conversion;
    struct member member;

    /* For the checker. */
    const struct translator *translator; /* is still to be applied to a */
    bool is_literal;                     /* made of integer literals alone, with no cast */
};

static inline struct node *node_operand(const struct node *node, size_t index)
{
    return node->operands.items[index];
}
