/* A growing string, and small string tests. */
#include "base/text.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

/* Returns the end of the text, with room there for `length` bytes and a NUL. */
static char *reserve(struct text *text, size_t length)
{
    if (!text->bytes || text->capacity - text->length <= length) {
        text->capacity = MAX(text->capacity * 2, text->length + length + 64);
        text->bytes = memory_resize(text->bytes, text->capacity, 1);
    }
    return text->bytes + text->length;
}

static void advance(struct text *text, size_t length)
{
    text->length += length;
    text->bytes[text->length] = '\0';
}

void text_append(struct text *text, const void *bytes, size_t length)
{
    char *end = reserve(text, length);

    if (length)
        memcpy(end, bytes, length);
    advance(text, length);
}

void text_append_string(struct text *text, const char *string)
{
    text_append(text, string, strlen(string));
}

void text_append_char(struct text *text, char character)
{
    text_append(text, &character, 1);
}

void text_repeat(struct text *text, char character, size_t count)
{
    memset(reserve(text, count), character, count);
    advance(text, count);
}

void text_vprintf(struct text *text, const char *format, va_list arguments)
{
    va_list again;
    char *end = reserve(text, 0);
    size_t room = text->capacity - text->length;

    va_copy(again, arguments);
    int printed = vsnprintf(end, room, format, arguments);
    size_t length = (size_t)MAX(printed, 0);

    if (length >= room)
        vsnprintf(reserve(text, length), length + 1, format, again);
    va_end(again);
    advance(text, length);
}

void text_printf(struct text *text, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    text_vprintf(text, format, arguments);
    va_end(arguments);
}

size_t string_utf8_length(const char *bytes, size_t available)
{
    static const unsigned smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    unsigned first = available ? (unsigned char)bytes[0] : 0xff;

    if (first < 0x80)
        return 1;

    size_t length = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : 2;
    unsigned point = first & (0x7fU >> length);

    if (first < 0xc0 || first >= 0xf8 || length > available)
        return 0;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (bytes[i] & 0x3f);
    }
    bool surrogate = point >= 0xd800 && point <= 0xdfff;

    return point < smallest[length] || point > 0x10ffff || surrogate ? 0 : length;
}

static bool is_control(const unsigned char *sequence)
{
    return sequence[0] < 0x20 || sequence[0] == 0x7f || (sequence[0] == 0xc2 && sequence[1] < 0xa0);
}

void text_append_escaped(struct text *text, const char *bytes, size_t length)
{
    size_t plain_from = 0;

    for (size_t at = 0; at < length;) {
        size_t step = string_utf8_length(bytes + at, length - at);

        if (step && !is_control((const unsigned char *)bytes + at)) {
            at += step;
            continue;
        }
        text_append(text, bytes + plain_from, at - plain_from);
        text_printf(text, "\\x%02x", (unsigned char)bytes[at]);
        plain_from = ++at;
    }
    text_append(text, bytes + plain_from, length - plain_from);
}

char *string_escaped(struct arena *arena, const char *untrusted)
{
    struct text escaped = {0};

    text_append_escaped(&escaped, untrusted, strlen(untrusted));

    char *copy = arena_string(arena, text_string(&escaped));

    text_close(&escaped);
    return copy;
}

const char *text_string(const struct text *text)
{
    return text->bytes ? text->bytes : "";
}

void text_truncate(struct text *text, size_t length)
{
    if (length < text->length) {
        text->length = length;
        text->bytes[length] = '\0';
    }
}

void text_close(struct text *text)
{
    free(text->bytes);
    *text = (struct text){0};
}

bool string_equals(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

bool string_starts_with(const char *string, const char *prefix)
{
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

bool string_ends_with(const char *string, const char *suffix)
{
    size_t length = strlen(string);
    size_t suffix_length = strlen(suffix);

    return length >= suffix_length && string_equals(string + length - suffix_length, suffix);
}

const char *string_basename(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

bool glob_is_pattern(const char *pattern)
{
    return pattern[0] == '\0' || strpbrk(pattern, "*?[");
}

bool glob_matches(const char *pattern, const char *string)
{
    if (pattern[0] == '\0' || string_equals(pattern, string))
        return true;
    return strpbrk(pattern, "*?[\\") && fnmatch(pattern, string, 0) == 0;
}
