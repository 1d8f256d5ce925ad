/* The format strings of printf, printa, system and freopen, parsed. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/arena.h"
#include "base/error.h"
#include "base/vector.h"

enum format_flag {
    FORMAT_LEFT = 1 << 0,        /* - */
    FORMAT_SIGN = 1 << 1,        /* + */
    FORMAT_SPACE = 1 << 2,       /* a space */
    FORMAT_ALTERNATE = 1 << 3,   /* # */
    FORMAT_ZERO = 1 << 4,        /* 0 */
    FORMAT_GROUP = 1 << 5,       /* ' */
    FORMAT_AGGREGATION = 1 << 6, /* @: takes the next aggregation's value instead of a key */
    /* Each * takes an integer value of its own, before the one that is converted. */
    FORMAT_STAR_WIDTH = 1 << 7,
    FORMAT_STAR_PRECISION = 1 << 8,
};

/* Literal text, and the conversion that follows it. */
struct format_piece {
    const char *text; /* with %% already reduced to % */
    char conversion;  /* one of aAcCdeEfgGiIkopPsSTuxXY, or 0 in a last piece that is only text */
    unsigned flags;
    int width;     /* 0 if none; %?x has the width of a pointer in hexadecimal */
    int precision; /* -1 if none */
    unsigned size; /* what hh, h, l, ll or L ask for, in bytes; 0 means the value's own size */
    bool is_wide;  /* %wc and %ws */
};

struct format {
    VECTOR_OF(struct format_piece);
};

/* On failure the error has a tag but no place. */
const struct format *format_parse(struct arena *arena, const char *text, struct error *error);
