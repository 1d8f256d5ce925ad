/* C++ and Rust symbols as their programmers write them. */
#pragma once

#include <stdbool.h>

#include "base/text.h"

enum demangle_style {
    DEMANGLE_NAME,      /* "shop::Cart::add", and Rust names without their hash */
    DEMANGLE_SIGNATURE, /* "shop::Cart::add(int) const" */
};

bool demangle_applies(const char *symbol); /* a quick look at its prefix */

/* Appends the readable name. False, with nothing appended, if the symbol is not mangled. */
bool demangle(const char *symbol, enum demangle_style style, struct text *out);

/* A constructor or a destructor has a symbol for each way in which it is used. */
bool demangle_has_variants(const char *symbol);
bool demangle_are_variants(const char *a, const char *b);

bool demangle_is_thunk_of(const char *thunk, const char *function);
