/* The sizes beyond which a script is refused. docs/language.md states them. */
#pragma once

enum {
    LIMIT_SOURCE_BYTES = 4 << 20,
    LIMIT_NESTING = 256,     /* of brackets, prefix operators, declarators and if statements */
    LIMIT_HEIGHT = 1000,     /* of an expression's tree, once inlines are expanded */
    LIMIT_NODES = 250000,    /* in a script, once inlines are expanded */
    LIMIT_KEYS = 32,         /* of an associative array or an aggregation */
    LIMIT_MEMBERS = 4096,    /* of a struct or union */
    LIMIT_NAME_BYTES = 1024, /* of an identifier */
    LIMIT_TYPE_BYTES = 1 << 28,
};
