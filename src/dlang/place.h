/* A position in a script's text, for error messages. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct source;

struct place {
    const struct source *source; /* NULL if there is no text to point at */
    uint32_t offset;
};

/* Adds file, line, column and source line to an error that is already set. Returns false. */
bool place_mark(struct place place, struct error *error);

/* Sets the error afresh, with a tag such as "D_SYNTAX" and the place. Returns false. */
bool place_error(struct place place, struct error *error, const char *tag, const char *format, ...)
    PRINTF_LIKE(4, 5);
