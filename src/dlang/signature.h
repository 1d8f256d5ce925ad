/* The table of built-in names, with what each takes and yields. */
#pragma once

#include <stdbool.h>

#include "base/nearest.h"
#include "dlang/builtin.h"

enum builtin_class {
    CLASS_VARIABLE,
    CLASS_SUBROUTINE,
    CLASS_TRACED_VALUE, /* a subroutine that, as a statement, is traced */
    CLASS_ACTION,
    CLASS_AGGREGATING,
};

enum signature_flag {
    SIGNATURE_DESTRUCTIVE = 1 << 0,
    SIGNATURE_RECORDS = 1 << 1,
};

/*
 * Types are written as letters:
 *
 *     c char    i int       l int64_t    P pid_t      v void          s string
 *     h uint16_t   w uint32_t   q uint64_t   z size_t   p any pointer   6 struct in6_addr *
 *     u uintptr_t, or any pointer    t the current task    * anything, as it is
 *     k stack   K ustack   y sym   m mod   Y usym   M umod   A uaddr
 *
 * Parameters after a | are optional, and a . stands for any number more.
 */
struct signature {
    const char *name;
    enum builtin_id id;
    enum builtin_class class;
    char result;
    const char *parameters;
    unsigned flags;
};

const struct signature *signature_find(const char *name);
const struct signature *signature_of(enum builtin_id id);

/* The number of arg0 and so on, or -1. */
int signature_argument_number(const char *name);

/* Whether it is a built-in variable or constant, which no script can declare. */
bool signature_names_value(const char *name);

void signature_suggest(const char *name, bool is_call, struct nearest *out);
