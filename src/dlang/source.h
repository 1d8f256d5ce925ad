/* A script's text, cleaned of what pasting adds, and the way back from an offset to a line. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/vector.h"
#include "dlang/place.h"

/* From a #line directive: the text at `offset` is line `line` of `file`. */
struct line_mark {
    uint32_t offset;
    unsigned line;
    const char *file;
};

/* From `offset` on, #pragma pack limits the alignment of members; 0 is no limit. */
struct pack_mark {
    uint32_t offset;
    uint32_t limit;
};

struct source {
    const char *name;
    const char *text; /* followed by a NUL */
    uint32_t size;
    bool is_preprocessed; /* so it may hold C headers, which take liberties that D does not */
    bool is_built_in;     /* one of sonde's own libraries */
    VECTOR(struct line_mark) marks;
    VECTOR(struct pack_mark) packs;
    VECTOR(uint32_t) pushed_packs;
    VECTOR(uint32_t) dashes; /* the offsets of minus signs that were pasted as dashes */
};

/* Borrows both strings. */
struct source *source_verbatim(struct arena *arena, const char *name, const char *text,
                               size_t size);

/*
 * Copies text that a person wrote. A #! line, a byte order mark and carriage returns go, and
 * outside literals, typographic spaces, quotes and dashes become ASCII.
 */
struct source *source_clean(struct arena *arena, const char *name, const char *text, size_t size,
                            struct error *error);

/* Names the character at the place, which D has no use for, and what to write instead. */
bool source_refuse_character(struct place place, struct error *error);
