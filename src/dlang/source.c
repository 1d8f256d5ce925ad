/* Undoes what editors and web pages do to a script, where the meaning is beyond doubt. */
#include "dlang/source.h"

#include <string.h>

#include "base/text.h"
#include "dlang/limit.h"

struct lookalike {
    const char *character;
    const char *name;
    const char *ascii;
    bool is_certain; /* if not, the user is asked to replace it */
};

static const struct lookalike lookalikes[] = {
    {"\u00a0", "no-break space", " ", true},
    {"\u2002", "en space", " ", true},
    {"\u2003", "em space", " ", true},
    {"\u2007", "figure space", " ", true},
    {"\u2009", "thin space", " ", true},
    {"\u202f", "narrow no-break space", " ", true},
    {"\u3000", "ideographic space", " ", true},
    {"\u00ad", "soft hyphen", "", true},
    {"\u200b", "zero width space", "", true},
    {"\u2060", "word joiner", "", true},
    {"\ufeff", "byte order mark", "", true},
    {"\u2010", "hyphen", "-", true},
    {"\u2011", "non-breaking hyphen", "-", true},
    {"\u2013", "en dash", "-", true},
    {"\u2212", "minus sign", "-", true},
    {"\u2018", "left single quotation mark", "'", true},
    {"\u2019", "right single quotation mark", "'", true},
    {"\u201c", "left double quotation mark", "\"", true},
    {"\u201d", "right double quotation mark", "\"", true},
    {"\u201e", "low double quotation mark", "\"", true},
    {"\u2033", "double prime", "\"", true},
    {"\u2014", "em dash", "-- or -", false},
    {"\u00b4", "acute accent", "'", false},
    {"\u00d7", "multiplication sign", "*", false},
    {"\u2026", "ellipsis", "...", false},
    {"\u2192", "rightwards arrow", "->", false},
    {"\u2260", "not equal to", "!=", false},
    {"\u2264", "less-than or equal to", "<=", false},
    {"\u2265", "greater-than or equal to", ">=", false},
    {"\u037e", "Greek question mark", ";", false},
    {"\uff0c", "fullwidth comma", ",", false},
    {"\uff1b", "fullwidth semicolon", ";", false},
};

struct cleaner {
    struct arena *arena;
    struct source *source;
    char *out;
    const char *closer; /* what ends the current comment or literal, or NULL in code */
    bool is_curly;      /* the literal began with a typographic quote, so one may end it */
};

static const struct lookalike *find_lookalike(const char *text)
{
    for (size_t i = 0; (*text & 0x80) && i < COUNT_OF(lookalikes); i++) {
        if (string_starts_with(text, lookalikes[i].character))
            return &lookalikes[i];
    }
    return NULL;
}

struct source *source_verbatim(struct arena *arena, const char *name, const char *text, size_t size)
{
    struct source source = {.name = name, .text = text, .size = size};

    return arena_copy(arena, &source, sizeof(source));
}

static size_t keep(struct cleaner *cleaner, const char *text, size_t length)
{
    memcpy(cleaner->out + cleaner->source->size, text, length);
    cleaner->source->size += length;
    return length;
}

/* Each of these consumes some text, and returns how much. */
static size_t clean_code(struct cleaner *cleaner, const char *text)
{
    const struct lookalike *lookalike = find_lookalike(text);
    bool is_replaced = lookalike && lookalike->is_certain;
    const char *meant = is_replaced ? lookalike->ascii : text;

    if (text[0] == '/' && (text[1] == '*' || text[1] == '/')) {
        cleaner->closer = text[1] == '*' ? "*/" : "\n";
        cleaner->is_curly = false;
        return keep(cleaner, text, 2);
    }
    if (*meant == '"' || *meant == '\'') {
        cleaner->closer = *meant == '"' ? "\"" : "'";
        cleaner->is_curly = is_replaced;
    }
    if (!is_replaced)
        return keep(cleaner, text, 1);
    if (*meant == '-')
        vector_push_in(cleaner->arena, &cleaner->source->dashes, cleaner->source->size);
    keep(cleaner, meant, strlen(meant));
    return strlen(lookalike->character);
}

static size_t clean_enclosed(struct cleaner *cleaner, const char *text)
{
    const struct lookalike *lookalike = cleaner->is_curly ? find_lookalike(text) : NULL;
    const char *closer = cleaner->closer;
    bool is_literal = *closer == '"' || *closer == '\'';

    if (lookalike && string_equals(lookalike->ascii, closer)) {
        cleaner->closer = NULL;
        keep(cleaner, closer, 1);
        return strlen(lookalike->character);
    }
    if (is_literal && text[0] == '\\' && text[1])
        return keep(cleaner, text, 2);
    if (string_starts_with(text, closer) || (is_literal && *text == '\n')) {
        cleaner->closer = NULL;
        return keep(cleaner, text, strlen(closer));
    }
    return keep(cleaner, text, 1);
}

static bool is_acceptable(const char *name, const char *text, size_t size, struct error *error)
{
    if (size > LIMIT_SOURCE_BYTES) {
        error_set(error, "%s is larger than the limit of %d MiB", name, LIMIT_SOURCE_BYTES >> 20);
        error->tag = "D_LIMIT";
        return false;
    }
    if (!size || !memchr(text, '\0', size))
        return true;
    error_set(error, "%s holds a NUL byte, so it is not a D script", name);
    error->tag = "D_SYNTAX";
    return error_fix(error, "if it is UTF-16 text, convert it: iconv -f UTF-16 -t UTF-8");
}

static const char *with_plain_newlines(struct arena *arena, const char *text, size_t size)
{
    char *copy = arena_alloc(arena, size + 1);
    size_t length = 0;

    for (size_t i = 0; i < size; i++) {
        if (text[i] != '\r')
            copy[length++] = text[i];
        else if (i + 1 == size || text[i + 1] != '\n')
            copy[length++] = '\n';
    }
    return copy;
}

struct source *source_clean(struct arena *arena, const char *name, const char *text, size_t size,
                            struct error *error)
{
    if (!is_acceptable(name, text, size, error))
        return NULL;

    const char *in = with_plain_newlines(arena, text, size);
    struct cleaner cleaner = {.arena = arena, .out = arena_alloc(arena, size + 1)};

    cleaner.source = source_verbatim(arena, arena_string(arena, name), cleaner.out, 0);
    if (string_starts_with(in, "\ufeff"))
        in += strlen("\ufeff");
    if (string_starts_with(in, "#!"))
        in += strcspn(in, "\n");
    while (*in)
        in += cleaner.closer ? clean_enclosed(&cleaner, in) : clean_code(&cleaner, in);
    return cleaner.source;
}

static unsigned decode(const char *text, size_t length)
{
    unsigned code = (unsigned char)text[0] & (0xffU >> (length + 1));

    for (size_t i = 1; i < length; i++)
        code = code << 6 | (text[i] & 0x3f);
    return code;
}

bool source_refuse_character(struct place place, struct error *error)
{
    const char *text = place.source->text + place.offset;
    size_t length = string_utf8_length(text, place.source->size - place.offset);
    const struct lookalike *lookalike = find_lookalike(text);

    if (*text == '$' && text[1] == ' ') {
        place_error(place, error, "D_SYNTAX", "a space parts this $ from its macro's name");
        return error_fix(error, "write it as one word, as in pid$target:::entry or $1");
    }
    if (*text > ' ' && *text < 0x7f)
        return place_error(place, error, "D_SYNTAX", "syntax error near \"%c\"", *text);
    if (length < 2) {
        place_error(place, error, "D_SYNTAX", "the byte 0x%02x is not part of D", *text & 0xff);
        return error_fix(error, "remove it, or save the script as UTF-8");
    }
    if (!lookalike) {
        place_error(place, error, "D_SYNTAX", "the character U+%04X is not part of D",
                    decode(text, length));
        return error_fix(error, "outside strings and comments, use only ASCII");
    }
    place_error(place, error, "D_SYNTAX", "the character %s (U+%04X, %s) is not part of D",
                lookalike->character, decode(text, length), lookalike->name);
    return error_fix(error, "replace it with %s", lookalike->ascii);
}
