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
