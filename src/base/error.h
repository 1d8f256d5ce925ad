/*
 * What went wrong, filled in once where the cause is known and printed by src/cli. An error owns
 * no memory, so it outlives whatever failed. The setters return false, for `return error_set(..)`.
 */
#pragma once

#include <stdbool.h>

#include "base/macros.h"

struct error {
    const char *tag; /* a string literal such as "D_SYNTAX", or NULL */
    char message[1024];
    char fix[1024]; /* what to do about it; may be empty, or hold several lines */
    int number;     /* errno, if a system call was the cause */

    /* The place in a script, if line is not 0. Both count from 1; columns count characters. */
    char file[256];
    unsigned line;
    unsigned column;
    char source_line[512];
};

/* Starts the error afresh. */
bool error_set(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* The same, followed by ": " and the text for errno. */
bool error_set_errno(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* These add to an error that is already set. */
bool error_fix(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);
bool error_prefix(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);

bool error_has_tag(const struct error *error, const char *tag);
