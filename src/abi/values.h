/*
 * The values of a language's runtime: args[0]->customer->name. Only code in the target can follow
 * such a path, so the script's paths are numbered, an agent follows those that a probe's clauses
 * use, and the probe's VALUES_ARGUMENT is the address of the results: a struct runtime_value for
 * each number.
 */
#pragma once

#include <stdint.h>

enum {
    VALUES_ARGUMENT = 14,
    VALUE_MAX_PATHS = 64, /* in a script */
    VALUE_MAX_STEPS = 32,
    VALUE_NAME_BYTES = 128,

    /* Where a path starts: at the args[] of that number, or here. */
    VALUE_MAX_ARGUMENTS = 24,
    VALUE_RECEIVER = VALUE_MAX_ARGUMENTS,
};

enum value_step_kind {
    VALUE_STEP_MEMBER, /* ->name */
    VALUE_STEP_KEY,    /* ["name"] */
    VALUE_STEP_INDEX,  /* [index] */
};

struct value_step {
    uint64_t kind;
    int64_t index;
    char name[VALUE_NAME_BYTES];
};

struct value_path {
    uint32_t root;
    uint32_t step_count;
    struct value_step steps[VALUE_MAX_STEPS];
};

enum runtime_kind {
    RUNTIME_ABSENT,       /* there is no such argument, member or element: a fault */
    RUNTIME_THROUGH_NULL, /* a fault too */
    RUNTIME_NONE,         /* the result of a call that gave none: 0, or an empty string */
    RUNTIME_NULL,
    RUNTIME_INTEGER, /* `number` and `real` */
    RUNTIME_REAL,    /* all three */
    RUNTIME_TEXT,    /* `text`: a string, or what an object is shown as */
};

struct runtime_value {
    uint32_t kind;
    uint32_t length; /* of the text, which also ends at a NUL */
    int64_t number;
    union {
        double real;
        uint64_t real_bits;
    };
    uint64_t text; /* its address */
};

/* What a clause takes a value for, where it needs no text. */
enum value_use {
    VALUE_AS_NUMBER,
    VALUE_AS_TRUTH, /* neither null nor 0 */
    VALUE_AS_REAL,
};
