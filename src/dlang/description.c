/* Probe descriptions: where one ends, and what its parts are. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "dlang/lexer.h"

enum {
    PART_COUNT = 4,
    FUNCTION_PART = 2,
};

#define TERMINATORS " \t\n\r\f\v,;{}()/\""

/* Whether a slash belongs to a path that names a module, and does not start a predicate. */
static bool is_in_path(const char *slash, unsigned colons)
{
    return colons > 0 && colons < PART_COUNT - 1 && slash[1] != '*' && slash[1] != '/' &&
           slash[strcspn(slash, " \t\n,;{}()\"?=:")] == ':';
}

size_t description_length(const char *text)
{
    const char *at = text;
    unsigned colons = 0;

    for (; *at; at++) {
        if (*at == '"' && at > text && at[-1] == ':') {
            size_t length = strcspn(at + 1, "\"\n");

            if (at[length + 1] != '"')
                break;
            at += length + 1;
        } else if (*at == '(' && colons > 0) {
            size_t length = strcspn(at, ")\n"); /* the parameters of a Java method */

            if (at[length] != ')')
                break;
            at += length;
        } else if (strchr(TERMINATORS, *at) && !(*at == '/' && is_in_path(at, colons))) {
            break;
        }
        colons += *at == ':';
    }
    return at - text;
}

/* At colons, but not at those inside quotes or in a class such as [[:digit:]]. */
static struct strings split(struct arena *arena, const char *text)
{
    struct strings parts = {0};

    for (const char *at = text;; at++) {
        const char *quote = *at == '"' ? strchr(at + 1, '"') : NULL;
        const char *start = at;

        if (quote && (!quote[1] || quote[1] == ':')) {
            vector_push_in(arena, &parts, arena_substring(arena, at + 1, quote - at - 1));
            at = quote + 1;
        } else {
            for (bool in_class = false; *at && (*at != ':' || in_class); at++)
                in_class = in_class ? *at != ']' : string_starts_with(at, "[[:");
            vector_push_in(arena, &parts, arena_substring(arena, start, at - start));
        }
        if (!*at)
            return parts;
    }
}

/* In provider:module:space::function:name, the double colon belongs to the function. */
static void join_qualified_function(struct arena *arena, struct strings *parts)
{
    const char **items = parts->items;
    struct text function = {0};
    bool is_qualified = parts->count > PART_COUNT && parts->count % 2 == 0;

    for (size_t i = FUNCTION_PART; is_qualified && i < parts->count - 1; i++) {
        is_qualified = (items[i][0] != '\0') == (i % 2 == 0);
        text_printf(&function, "%s", items[i][0] ? items[i] : "::");
    }
    if (is_qualified) {
        items[FUNCTION_PART] = arena_string(arena, text_string(&function));
        items[PART_COUNT - 1] = vector_last(parts);
        parts->count = PART_COUNT;
    }
    text_close(&function);
}

static bool fill(struct lexer *lexer, enum description_form form, struct description *description)
{
    const char *text = description->text;
    const char *fields[PART_COUNT] = {"", "", "", ""};
    bool is_number = *text && !text[strspn(text, "0123456789")];

    if (form == DESCRIPTION_ID || (form == DESCRIPTION_NAME && is_number)) {
        unsigned long long id = strtoull(text, NULL, 10);

        if (!is_number || id == 0 || id > UINT32_MAX)
            return place_error(description->place, lexer->error, "D_PDESC_INVAL",
                               "'%s' is not the number of a probe", text);
        description->id = id;
    } else {
        struct strings parts = split(&lexer->script->arena, text);
        size_t room = PART_COUNT - form;

        if (form == DESCRIPTION_NAME)
            join_qualified_function(&lexer->script->arena, &parts);
        if (parts.count > room) {
            place_error(description->place, lexer->error, "D_PDESC_INVAL",
                        "the probe description %s has more than %zu parts", text, room);
            return error_fix(lexer->error, "the parts are provider:module:function:name; put one "
                                           "that holds a colon in double quotes");
        }
        for (size_t i = 0; i < parts.count; i++)
            fields[room - parts.count + i] = parts.items[i];
    }
    description->pattern = (struct pattern){fields[0], fields[1], fields[2], fields[3]};
    return true;
}

static bool check_characters(struct lexer *lexer, size_t length)
{
    const char *text = lexer->source->text + lexer->offset;
    struct place place = lexer_place(lexer);

    if (length == 0 && !*text)
        return place_error(place, lexer->error, "D_SYNTAX",
                           "the script ends where a probe description should be");
    if (length == 0 || strchr("=>&|^~%+@#'", *text))
        return source_refuse_character(place, lexer->error);
    for (size_t i = 0; i < length; i++, place.offset++) {
        if (iscntrl((unsigned char)text[i]) || string_starts_with(text + i, "\u2014"))
            return source_refuse_character(place, lexer->error);
    }
    return true;
}

bool description_read(struct lexer *lexer, enum description_form form, struct clause *clause)
{
    const struct script_settings *settings = &lexer->script->front_end->settings;
    struct arena *arena = &lexer->script->arena;

    if (!lexer_skip_space(lexer))
        return false;

    const char *start = lexer->source->text + lexer->offset;
    size_t length = description_length(start);
    const char *written = arena_substring(arena, start, length);
    size_t copies = strstr(written, "$target") ? MAX(settings->target_count, 1) : 1;

    if (!check_characters(lexer, length))
        return false;
    for (size_t i = 0; i < copies; i++) {
        struct description description = {.place = lexer_place(lexer)};
        pid_t target = settings->target_count ? settings->targets[i] : 0;

        description.text = macro_expand(lexer, written, target, description.place);
        if (!description.text || !fill(lexer, form, &description))
            return false;
        vector_push_in(arena, &clause->descriptions, description);
    }
    lexer->offset += length;
    return true;
}
