/* A growing string, and small string tests. A zeroed text is empty. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/arena.h"
#include "base/macros.h"

struct text {
    char *bytes; /* NULL until the first append, then always ends in a NUL */
    size_t length;
    size_t capacity;
};

void text_append(struct text *text, const void *bytes, size_t length);
void text_append_string(struct text *text, const char *string);
void text_append_char(struct text *text, char character);
void text_repeat(struct text *text, char character, size_t count);
void text_printf(struct text *text, const char *format, ...) PRINTF_LIKE(2, 3);
void text_vprintf(struct text *text, const char *format, va_list arguments) PRINTF_LIKE(2, 0);

/* Appends untrusted bytes with control characters and invalid UTF-8 written as \xNN. */
void text_append_escaped(struct text *text, const char *bytes, size_t length);

/* The same for a whole string, as a copy in the arena. */
char *string_escaped(struct arena *arena, const char *untrusted);

const char *text_string(const struct text *text); /* never NULL */
void text_truncate(struct text *text, size_t length);
void text_close(struct text *text);

/* The length of the valid UTF-8 sequence that starts the bytes, or 0. */
size_t string_utf8_length(const char *bytes, size_t available);
bool string_equals(const char *a, const char *b);
bool string_starts_with(const char *string, const char *prefix);
bool string_ends_with(const char *string, const char *suffix);
const char *string_basename(const char *path);
const char *plural(size_t count); /* "s", or nothing for one */

/* Shell-style patterns, as in probe descriptions. An empty pattern matches everything. */
bool glob_is_pattern(const char *pattern);
bool glob_matches(const char *pattern, const char *string);
