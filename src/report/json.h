/*
 * Writes JSON into a text, and keeps track of the commas. Each value takes the name that it has
 * in its object; the name is NULL in an array and at the top. Every top-level value is one line.
 *
 *     struct json json = {.out = &text};
 *     json_begin_object(&json, NULL);
 *     json_unsigned(&json, "calls", 3);
 *     json_end_object(&json);
 *
 * jansson only reads for us: it can't write 64 unsigned bits, or a string that is not UTF-8. Its
 * names start with json_ too, and none of ours may equal one of them.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/text.h"

struct json {
    struct text *out;
    bool for_html; /* also escape <, > and &, so that the text can stand inside a script element */
    unsigned depth;
    bool needs_comma;
};

void json_begin_object(struct json *json, const char *name);
void json_end_object(struct json *json);
void json_begin_array(struct json *json, const char *name);
void json_end_array(struct json *json);

/* Strings may be untrusted: invalid UTF-8 becomes U+FFFD. A NULL string is written as null. */
void json_text(struct json *json, const char *name, const char *value);
void json_substring(struct json *json, const char *name, const char *value, size_t length);
void json_signed(struct json *json, const char *name, int64_t value);
void json_unsigned(struct json *json, const char *name, uint64_t value);
void json_bool(struct json *json, const char *name, bool value);
