/* Parses a format string: %[flags][width][.precision][size]conversion. */
#include "dlang/format.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "dlang/place.h"

enum {
    POINTER_DIGITS = 16,
    WIDEST_FIELD = 1 << 16,
};

static const char flag_characters[] = "-+ #0'@"; /* in the order of enum format_flag */
static const char conversions[] = "aAcCdeEfgGiIkopPsSTuxXY";

static const struct {
    const char *spelling;
    unsigned size;
} sizes[] = {
    {"hh", 1}, {"h", 2}, {"ll", 8}, {"l", 8}, {"j", 8}, {"z", 8}, {"t", 8}, {"L", 16},
};

/* Returns what is wrong, or NULL. */
static const char *read_number(const char **at, int *out)
{
    for (*out = 0; isdigit((unsigned char)**at); ++*at) {
        *out = *out * 10 + **at - '0';
        if (*out > WIDEST_FIELD)
            return "has a width or precision over 65536";
    }
    return **at == '$' ? "is positional (%n$), which D does not support" : NULL;
}

/* As in DTrace, flags may also follow the width: %10@d. */
static const char *read_modifiers(const char **at, struct format_piece *piece)
{
    const char *problem = NULL;
    bool has_dot = false;

    while (**at && !problem) {
        const char *flag = strchr(flag_characters, **at);

        if (isdigit((unsigned char)**at) && (has_dot || !flag)) {
            problem = read_number(at, has_dot ? &piece->precision : &piece->width);
            continue;
        }
        if (flag) {
            piece->flags |= 1U << (flag - flag_characters);
        } else if (**at == '*') {
            piece->flags |= has_dot ? FORMAT_STAR_PRECISION : FORMAT_STAR_WIDTH;
        } else if (**at == '?') {
            piece->width = POINTER_DIGITS;
        } else if (**at == '.') {
            problem = has_dot ? "has more than one '.'" : NULL;
            piece->precision = 0;
            has_dot = true;
        } else {
            break;
        }
        ++*at;
    }
    return problem;
}

static const char *read_conversion(const char **at, struct format_piece *piece)
{
    const char *problem = read_modifiers(at, piece);

    for (size_t i = 0; i < COUNT_OF(sizes) && !piece->size; i++) {
        if (string_starts_with(*at, sizes[i].spelling)) {
            piece->size = sizes[i].size;
            *at += strlen(sizes[i].spelling);
        }
    }
    piece->is_wide = string_starts_with(*at, "wc") || string_starts_with(*at, "ws");
    *at += piece->is_wide;
    if (problem)
        return problem;
    if (!**at)
        return "has no conversion letter";
    piece->conversion = *(*at)++;
    return strchr(conversions, piece->conversion) ? NULL : "is not one that D has";
}

static const char *read_text(struct arena *arena, const char **at)
{
    struct text text = {0};

    while (**at && (**at != '%' || (*at)[1] == '%')) {
        text_append_char(&text, **at);
        *at += **at == '%' ? 2 : 1;
    }

    const char *copy = arena_string(arena, text_string(&text));

    text_close(&text);
    return copy;
}

const struct format *format_parse(struct arena *arena, const char *text, struct error *error)
{
    struct format *format = ARENA_NEW(arena, struct format);

    for (const char *at = text; *at;) {
        struct format_piece piece = {.text = read_text(arena, &at), .precision = -1};
        const char *start = at;
        const char *problem = NULL;

        if (*at) {
            at++;
            problem = read_conversion(&at, &piece);
        }
        if (problem) {
            place_error((struct place){0}, error, "D_SYNTAX", "format conversion #%zu (%.*s) %s",
                        format->count + 1, (int)(at - start), start, problem);
            error_fix(error, "write %%%% for a percent sign");
            return NULL;
        }
        vector_push_in(arena, format, piece);
    }
    return format;
}
