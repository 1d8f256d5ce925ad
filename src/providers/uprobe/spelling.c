/* See spelling.h. Both names are simplified, and the symbol's may then have more in brackets. */
#include "providers/uprobe/spelling.h"

#include <ctype.h>
#include <string.h>

#include "elf/demangle.h"

#define OPERATOR_SIGNS "<>=!+-*/%&|^~,"

static bool is_word(char character)
{
    return isalnum((unsigned char)character) || character == '_' || character & 0x80;
}

static bool skip(const char **at, const char *prefix)
{
    bool is_there = string_starts_with(*at, prefix);

    *at += is_there ? strlen(prefix) : 0;
    return is_there;
}

/* A word, an operator's whole name, or else a character. */
static size_t token_length(const char *at)
{
    const char *end = at;

    while (is_word(*end))
        end++;
    if (end - at == strlen("operator") && string_starts_with(at, "operator") && !skip(&end, "()") &&
        !skip(&end, "[]")) {
        size_t signs = strspn(end, OPERATOR_SIGNS);

        /* The last sign of operator==<int> opens its arguments. */
        end += signs - (signs > 1 && end[signs - 1] == '<' && is_word(end[signs]));
    }
    return MAX((size_t)(end - at), (size_t)(*at != '\0'));
}

static bool opens_group(const char *at)
{
    return *at && strchr("<([{", *at);
}

/* What follows the token, or the brackets that it opens. */
static const char *after(const char *at)
{
    int depth = 0;

    do {
        depth += opens_group(at) - (*at && strchr(">)]}", *at));
        at += string_starts_with(at, "->") ? 2 : token_length(at);
    } while (*at && depth > 0);
    return at;
}

/* Leaves out what people leave out or write in several ways. A space stays only between words. */
static void simplify(const char *at, struct text *out)
{
    static const char *const rewritten[][2] = {
        {"(anonymous namespace)::", ""},
        {"__cxx11::", ""},
        {"__1::", ""},
        {"std::string", "std.basic_string"},
        {"std::string_view", "std.basic_string_view"},
        {"std::ostream", "std.basic_ostream"},
        {"std::istream", "std.basic_istream"},
        {"const", ""},
        {"(void)", "()"},
        {"{{closure}}", "{closure}"},
        {"[...]", ""},
        {"::<impl ", ".<impl "},
        {"::<", "<"},
        {"::", "."},
    };

    const char *receiver_end = NULL;

    skip(&at, "::");
    while (*at) {
        size_t length = token_length(at);
        size_t row = 0;

        while (row < COUNT_OF(rewritten) &&
               !(*at == *rewritten[row][0] && string_starts_with(at, rewritten[row][0]) &&
                 !(is_word(at[strlen(rewritten[row][0]) - 1]) &&
                   is_word(at[strlen(rewritten[row][0])]))))
            row++;
        if (row < COUNT_OF(rewritten)) {
            text_append_string(out, rewritten[row][1]);
            at += strlen(rewritten[row][0]);
        } else if (string_starts_with(at, "[abi:")) {
            at = after(at);
        } else if (string_starts_with(at, "(*") && is_word(at[2])) { /* a pointer receiver */
            receiver_end = after(at) - 1;
            at += strlen("(*");
        } else if (at == receiver_end) {
            at++;
        } else {
            if (*at != ' ' || (out->length > 0 && is_word(out->bytes[out->length - 1]) &&
                               is_word(at[1]) && !string_starts_with(at, " const")))
                text_append(out, at, length);
            at += length;
        }
    }
}

void spelling_outline(const char *name, struct text *out)
{
    struct text simple = {0};

    simplify(name, &simple);
    for (const char *at = text_string(&simple); *at; at = after(at))
        if (!opens_group(at) || *at == '{')
            text_append(out, at, after(at) - at);
    text_close(&simple);
}

/* The last word outside brackets. Mangling has codes for operators and for some names of std. */
static const char *telling_word(struct arena *arena, const char *name)
{
    const char *word = "";

    for (const char *at = name; *at; at = after(at))
        if (is_word(*at))
            word = arena_substring(arena, at, token_length(at));
    for (const char *at = word; *at; at++)
        if (*at & 0x80)
            return "";
    return strstr(name, "operator") || string_starts_with(word, "basic_") ||
                   strstr("allocator iostream volatile", word)
               ? ""
               : word;
}

/* Other tools print one before a template's name, and people paste declarations. */
static const char *skip_result_type(const char *pattern)
{
    const char *name = pattern;

    for (const char *at = pattern; *at && !string_starts_with(at, "operator"); at = after(at)) {
        if (*at == '(' && !string_starts_with(at, "(anonymous"))
            break;
        if (*at == ' ' && !strchr("(<", at[1 + strspn(at + 1, " *&")]))
            name = at + 1 + strspn(at + 1, " *&");
    }
    return strchr(name, '(') && !strstr(pattern, " to ") && !strstr(pattern, "clone for ")
               ? name
               : pattern;
}

struct spelling spelling_read(struct arena *arena, const char *pattern)
{
    const char *mark = strchr(pattern, '@');
    struct spelling spelling = {pattern};
    struct text source = {0};

    if (mark && mark > pattern && !strchr(mark, '/')) {
        spelling.pattern = arena_substring(arena, pattern, mark - pattern);
        spelling.version = mark + strspn(mark, "@");
    }
    spelling.pattern = skip_result_type(spelling.pattern);
    simplify(spelling.pattern, &source);
    spelling.source = arena_string(arena, text_string(&source));
    spelling.is_glob = glob_is_pattern(spelling.pattern);
    spelling.may_be_literal =
        !spelling.is_glob || strpbrk(pattern, "(<[") || strstr(pattern, "operator");
    spelling.word = strchr(pattern, '\\') ? "" : telling_word(arena, spelling.source);
    /* In a glob, only a last name that is whole must be in the symbol: "(*T).Run", and not "*int".
     */
    if (spelling.is_glob &&
        !string_ends_with(spelling.source, arena_format(arena, ".%s", spelling.word)))
        spelling.word = "";
    text_close(&source);
    return spelling;
}

enum kinship spelling_stem(const char *symbol, size_t *length)
{
    static const struct {
        const char *suffix;
        enum kinship kinship;
    } suffixes[] = {
        {".lto_priv.", KIN_RENAMED}, {".llvm.", KIN_RENAMED}, {".__uniq.", KIN_RENAMED},
        {".constprop.", KIN_CLONE},  {".isra.", KIN_CLONE},   {".specialized.", KIN_CLONE},
        {".part.", KIN_PART},
    };
    enum kinship kinship = KIN_ITSELF;

    *length = strlen(symbol);
    for (const char *dot = strchr(symbol, '.'); dot; dot = strchr(dot + 1, '.')) {
        for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
            const char *at = dot;

            if (skip(&at, suffixes[i].suffix) && isdigit((unsigned char)*at)) {
                *length = MIN(*length, (size_t)(dot - symbol));
                kinship = MAX(kinship, suffixes[i].kinship);
            }
        }
    }
    return kinship;
}

/* `name` may have brackets where `wanted` has none, and a closure's or a lambda's number. */
static enum fit fit_from(const char *wanted, const char *name)
{
    while (*name) {
        size_t length = token_length(name);

        if (*name == '(' && string_equals(wanted, "()") && name[1] != ')' && *after(name) != '.')
            return FIT_ANY_OVERLOAD;
        if (length == token_length(wanted) && memcmp(wanted, name, length) == 0) {
            wanted += length;
            name += length;
        } else if (opens_group(name) && *name != '{' && !string_starts_with(name, "[]")) {
            name = after(name);
        } else if ((*name == '#' && *wanted == '}') || (*name == ',' && *wanted == '>')) {
            while (*name && *name != *wanted)
                name = after(name);
        } else if (*name == '&' && !*wanted) {
            name++;
        } else {
            return FIT_NONE;
        }
    }
    return *wanted ? FIT_NONE : FIT_SOURCE;
}

static enum fit fit_in_any_scope(const char *wanted, const char *name)
{
    enum fit best = fit_from(wanted, name);

    for (const char *at = name; *at && best < FIT_UNQUALIFIED; at = after(at)) {
        if (*at == '.' || *at == '/') {
            enum fit fit = fit_from(wanted, at + 1);

            best = MAX(best, MIN(fit, FIT_UNQUALIFIED));
        }
    }
    return best;
}

/* Rust's <Type as Trait>::method and path::<impl Trait for Type>::method go by either name. */
static enum fit fit_by_implementation(const char *wanted, const char *name)
{
    const char *group = *name == '<' ? name : strstr(name, "<impl ");
    const char *rest = group ? after(group) : NULL;
    enum fit best = FIT_NONE;
    struct text other = {0};

    for (const char *at = group ? group + 1 : NULL; at && at < rest - 1;) {
        const char *start = at;

        while (at < rest - 1 && *at != ' ' && (at == start || !is_word(*at) || at[-1] != '>'))
            at = after(at);
        text_truncate(&other, 0);
        text_printf(&other, "%.*s%s", (int)(at - start), start, rest);

        enum fit fit = fit_in_any_scope(wanted, text_string(&other));

        best = MAX(best, fit);
        at += *at == ' ';
    }
    text_close(&other);
    return best;
}

/* Among the parameters. People put it before a type, and demanglers after. */
static unsigned count_const(const char *name)
{
    const char *end = strrchr(name, ')');
    unsigned count = 0;

    for (const char *at = strchr(name, '('); at && at < end; at += token_length(at))
        count += token_length(at) == strlen("const") && string_starts_with(at, "const");
    return count;
}

static enum fit fit_as_source(const struct spelling *spelling, const char *name)
{
    struct text simple = {0};

    simplify(name, &simple);

    enum fit plain = fit_in_any_scope(spelling->source, text_string(&simple));
    enum fit implemented = fit_by_implementation(spelling->source, text_string(&simple));

    text_close(&simple);

    enum fit fit = MAX(plain, implemented);

    return fit && strchr(spelling->source, '(') && !string_ends_with(spelling->source, "()") &&
                   count_const(spelling->pattern) != count_const(name)
               ? FIT_ANY_OVERLOAD
               : fit;
}

/* As a description may hold no colon, "." stands for "::". */
static enum fit fit_as_printed(const struct spelling *spelling, const char *name)
{
    struct text dotted = {0};
    enum fit fit = FIT_NONE;

    for (const char *at = name; *at;)
        text_append_char(&dotted, skip(&at, "::") ? '.' : *at++);
    if (string_equals(spelling->pattern, name) ||
        string_equals(spelling->pattern, text_string(&dotted)))
        fit = FIT_EXACT;
    else if (glob_matches(spelling->pattern, name) ||
             glob_matches(spelling->pattern, text_string(&dotted)))
        fit = FIT_GLOB;
    text_close(&dotted);
    return fit;
}

/* A thunk goes by the name of its function. Other code that the compiler makes up does not. */
static enum fit fit_demangled(const struct spelling *spelling, const char *symbol,
                              enum demangle_style style, enum kinship *kinship)
{
    struct text text = {0};

    if (!demangle(symbol, style, &text))
        return FIT_NONE;

    const char *name = text_string(&text);
    bool is_signature = style == DEMANGLE_SIGNATURE;
    enum fit fit =
        !is_signature || strchr(spelling->pattern, '(') ? fit_as_printed(spelling, name) : FIT_NONE;

    if (!fit && spelling->may_be_literal && is_signature &&
        (skip(&name, "non-virtual thunk to ") || skip(&name, "virtual thunk to ")))
        *kinship = MAX(*kinship, KIN_THUNK);
    if (!fit && spelling->may_be_literal && is_signature &&
        (name != text.bytes || !strchr("TG", symbol[2])))
        fit = fit_as_source(spelling, name);
    text_close(&text);
    return fit;
}

static enum fit fit_whole(const struct spelling *spelling, const char *symbol,
                          enum kinship *kinship)
{
    enum fit fit = string_equals(spelling->pattern, symbol)  ? FIT_EXACT
                   : glob_matches(spelling->pattern, symbol) ? FIT_GLOB
                                                             : FIT_NONE;

    if (fit == FIT_EXACT || (fit && !spelling->may_be_literal))
        return fit;
    if (!demangle_applies(symbol))
        return fit || !spelling->may_be_literal ? fit : fit_as_source(spelling, symbol);

    enum fit by_name = fit_demangled(spelling, symbol, DEMANGLE_NAME, kinship);
    enum fit by_signature = by_name == FIT_EXACT || !spelling->may_be_literal
                                ? FIT_NONE
                                : fit_demangled(spelling, symbol, DEMANGLE_SIGNATURE, kinship);

    return MAX(fit, MAX(by_name, by_signature));
}

enum fit spelling_fit(const struct spelling *spelling, const struct symbol *symbol,
                      enum kinship *kinship)
{
    size_t length;
    struct text stem = {0};
    enum fit fit = FIT_NONE;

    *kinship = KIN_ITSELF;
    if (spelling->version && !(symbol->version && glob_matches(spelling->version, symbol->version)))
        return FIT_NONE;
    if (!strstr(symbol->name, spelling->word))
        return FIT_NONE;
    if (spelling->may_be_literal && (*kinship = spelling_stem(symbol->name, &length))) {
        text_append(&stem, symbol->name, length);
        fit = fit_whole(spelling, text_string(&stem), kinship);
        text_close(&stem);
        if (fit && fit != FIT_GLOB)
            return fit;
    }

    bool has_suffix = *kinship != KIN_ITSELF;

    *kinship = KIN_ITSELF;
    fit = fit_whole(spelling, symbol->name, kinship);
    return has_suffix && fit < FIT_GLOB ? FIT_NONE : fit;
}
