/* What the parser makes: the shape of a script, with no name resolved and no type known. */
#pragma once

#include "base/vector.h"
#include "dlang/place.h"
#include "dlang/tree.h"

struct literal {
    int64_t value;
    unsigned size;
    bool is_signed;
};

/* a, b and c stand for operands 0, 1 and 2. */
enum syntax_kind {
    SYNTAX_INTEGER,     /* `literal` */
    SYNTAX_STRING,      /* `text` */
    SYNTAX_TARGET,      /* $target, where there are several */
    SYNTAX_NAME,        /* `text`, in `scope` */
    SYNTAX_AGGREGATION, /* @text */
    SYNTAX_CALL,        /* text(operands) */
    SYNTAX_INDEX,       /* a[the other operands] */
    SYNTAX_DOT,         /* a.text */
    SYNTAX_ARROW,       /* a->text */
    SYNTAX_UNARY,       /* `operation` a; OPERATION_ADD is the unary plus */
    SYNTAX_DEREFERENCE,
    SYNTAX_ADDRESS,
    SYNTAX_BINARY,
    SYNTAX_CONDITIONAL,
    SYNTAX_COMMA,
    SYNTAX_ASSIGN,
    SYNTAX_UPDATE, /* a op= b */
    SYNTAX_PREFIX, /* ++a and --a */
    SYNTAX_POSTFIX,
    SYNTAX_CAST,   /* (type)a */
    SYNTAX_SIZEOF, /* of `type`, or else of a */
    SYNTAX_STRINGOF,
    SYNTAX_OFFSETOF,   /* offsetof(type, text) */
    SYNTAX_HAS_MEMBER, /* has_member(type, text) */
    SYNTAX_HAS_TYPE,
    SYNTAX_ALIGNOF, /* __alignof__(type) */
    SYNTAX_XLATE,   /* xlate<type>(a) */
    SYNTAX_BLOCK,
    SYNTAX_IF,
};

struct syntaxes {
    VECTOR_OF(struct syntax *);
};

struct syntax {
    enum syntax_kind kind;
    struct place place;
    struct syntaxes operands;
    const char *text; /* of an operator, its spelling */
    enum variable_scope scope;
    enum operation operation;
    struct literal literal;
    const struct type_syntax *type;
};

static inline struct syntax *syntax_operand(const struct syntax *syntax, size_t index)
{
    return syntax->operands.items[index];
}

enum storage {
    STORAGE_NONE,
    STORAGE_AUTO,
    STORAGE_REGISTER,
    STORAGE_STATIC,
    STORAGE_EXTERN,
    STORAGE_TYPEDEF,
    STORAGE_SELF,
    STORAGE_THIS,
};

enum base_type {
    BASE_NONE, /* int, by default */
    BASE_VOID,
    BASE_BOOL,
    BASE_CHAR,
    BASE_INT,
    BASE_FLOAT,
    BASE_DOUBLE,
    BASE_STRING,
    BASE_NAME,
    BASE_STRUCT,
    BASE_UNION,
    BASE_ENUM,
};

/* The GNU attributes that change a layout. */
struct packing {
    bool is_packed;
    const struct syntax *alignment; /* or NULL */
};

/* A name and its type: a variable, a parameter, a member, an enumerator or a translated member. */
struct declarator {
    const char *name; /* NULL if it has none */
    struct place place;
    const struct type_syntax *type;
    const struct syntax *value; /* a bit-field's width, or what follows = */
    struct packing packing;
};

struct declarators {
    VECTOR_OF(struct declarator);
};

/* The words that start a declaration. */
struct specifiers {
    struct place place;
    enum storage storage;
    enum base_type base;
    unsigned shorts, longs;
    bool is_signed, is_unsigned, is_const, is_userland;
    const char *name; /* a typedef's, or a tag with its keyword */
    bool has_body;
    struct declarators body; /* members or enumerators */
    struct packing packing;

    const struct type *resolved; /* by the checker, so that a body defines its type once */
    unsigned round;              /* of checking, in which it was resolved */
};

enum derivation {
    DERIVE_NOTHING, /* the type is what the specifiers say */
    DERIVE_POINTER,
    DERIVE_ARRAY,       /* of `count` elements, which may be NULL */
    DERIVE_ASSOCIATIVE, /* with `parameters` as keys */
    DERIVE_FUNCTION,
};

struct type_syntax {
    enum derivation derivation;
    struct place place;
    struct specifiers *specifiers;
    const struct type_syntax *from;
    const struct syntax *count;
    struct declarators parameters;
    bool is_variadic;
};

enum declaration_kind {
    DECLARATION_C,          /* `specifiers` and `declarators` */
    DECLARATION_INLINE,     /* `subject` */
    DECLARATION_TRANSLATOR, /* to `output` from `subject`, with `declarators` as the members */
    DECLARATION_CLAUSE,
};

struct declaration {
    enum declaration_kind kind;
    struct place place;
    struct specifiers *specifiers;
    struct declarators declarators;
    struct declarator subject;
    const struct type_syntax *output;
    struct clause *clause;
    const struct syntax *predicate;
    const struct syntax *body;

    bool is_checked; /* or is being checked */
};

struct declarations {
    VECTOR_OF(struct declaration *);
};

static inline enum variable_scope storage_scope(enum storage storage)
{
    return storage == STORAGE_SELF   ? SCOPE_THREAD
           : storage == STORAGE_THIS ? SCOPE_CLAUSE
                                     : SCOPE_GLOBAL;
}

/* A variable as a script writes it, which is also what tables of names know it by. */
static inline const char *variable_label(struct arena *arena, enum variable_scope scope,
                                         const char *name)
{
    if (scope == SCOPE_GLOBAL)
        return name;
    return arena_format(arena, "%s->%s", scope == SCOPE_THREAD ? "self" : "this", name);
}
