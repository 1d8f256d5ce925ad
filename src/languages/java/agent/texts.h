/* Writes Java's values as UTF-8, as far as there is room. */
#pragma once

#include "languages/java/agent/objects.h"

/* There is room for a word past the end. */
struct sink {
    char *next;
    char *end;
};

void texts_put(struct sink *out, const char *bytes, size_t length);
void texts_put_string(struct sink *out, const char *string);
void texts_put_class(struct sink *out, const struct klass *klass);
void texts_put_integer(struct sink *out, int64_t number);
void texts_put_real(struct sink *out, double number, bool is_float);

/* A NUL is written in two bytes, as in a class file. */
void texts_put_latin1(struct sink *out, const uint8_t *characters, size_t count);
void texts_put_utf16(struct sink *out, const uint16_t *units, size_t count);
