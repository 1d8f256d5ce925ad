/* How well a function's name, as someone has typed it, fits a symbol. */
#pragma once

#include "base/text.h"
#include "elf/elf.h"

/* A name means the symbols that it fits best, and no others. */
enum fit {
    FIT_NONE,
    FIT_ANY_OVERLOAD, /* "add()", for one that has parameters; or "const" is amiss */
    FIT_UNQUALIFIED,  /* as in the source, and without the outer scopes */
    FIT_SOURCE,       /* without what compilers add: template arguments, ABI tags and the like */
    FIT_GLOB,
    FIT_EXACT, /* as sonde prints it, or as the file has it */
};

/* What a symbol's code is to the function that it is named after. */
enum kinship {
    KIN_ITSELF,
    KIN_RENAMED, /* "f.lto_priv.0" */
    KIN_CLONE,   /* "f.constprop.0", which takes other arguments */
    KIN_THUNK,   /* which leads to the function, or has a copy of it */
    KIN_PART,    /* "f.part.0": all but its first few lines */
};

struct spelling {
    const char *pattern;
    const char *version; /* a glob, or NULL for any */
    const char *source;  /* the pattern without what may be written in several ways */
    const char *word;    /* that a mangled name must hold to be worth demangling; may be empty */
    bool is_glob;        /* it has wildcards, though they may be those of "operator*" */
    bool may_be_literal;
};

struct spelling spelling_read(struct arena *arena, const char *pattern);

/* *kinship is KIN_ITSELF for a clone that is named in full. */
enum fit spelling_fit(const struct spelling *spelling, const struct symbol *symbol,
                      enum kinship *kinship);

/* Without the suffix that a compiler has given to a copy. `length` is that of the rest. */
enum kinship spelling_stem(const char *symbol, size_t *length);

/* Appends the name with "." between its scopes, and without arguments of any kind. */
void spelling_outline(const char *name, struct text *out);
