/* The expressions of --by, --show and --if, which are D. Only as much is read here as must be. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "commands/latency/latency.h"

enum {
    MOST_TERMS = 16,
};

static bool is_word_character(char letter)
{
    return isalnum((unsigned char)letter) || letter == '_';
}

static const char *skip_blanks(const char *at)
{
    return at + strspn(at, " \t\n");
}

/* Passes a word, a quoted text, a member with its arrow, or one character. */
static const char *skip_token(const char *at)
{
    if (*at == '"' || *at == '\'') {
        for (char quote = *at++; *at && *at != quote; at++)
            at += *at == '\\' && at[1];
        return at + (*at != '\0');
    }
    if (string_starts_with(at, "->") || *at == '.')
        at = skip_blanks(at + (*at == '.' ? 1 : 2));
    else if (!is_word_character(*at))
        return at + 1;
    while (is_word_character(*at))
        at++;
    return at;
}

/* The same, but a bracket takes in all up to its partner. */
static const char *skip_group(const char *at)
{
    int depth = 0;

    do {
        depth += (*at == '(' || *at == '[') - (*at == ')' || *at == ']');
        at = skip_token(at);
    } while (depth > 0 && *at);
    return at;
}

static bool is_word(const char *at, const char *word)
{
    return string_starts_with(at, word) && !is_word_character(at[strlen(word)]);
}

static enum moment moment_of(const char *at)
{
    if (is_word(at, "retval"))
        return MOMENT_RETURN;
    if (is_word(at, "exception"))
        return MOMENT_UNWIND;
    if (is_word(at, "args") || is_word(at, "receiver") ||
        (string_starts_with(at, "arg") && isdigit((unsigned char)at[strlen("arg")])))
        return MOMENT_ENTRY;
    return MOMENT_NONE;
}

enum moment terms_next_value(const char **start, const char **end)
{
    while (**start && moment_of(*start) == MOMENT_NONE)
        *start = skip_token(*start);
    if (!**start)
        return MOMENT_NONE;
    *end = skip_token(*start);
    for (const char *next;
         *(next = skip_blanks(*end)) == '[' || *next == '.' || string_starts_with(next, "->");)
        *end = skip_group(next);
    return moment_of(*start);
}

bool terms_parse_path(const char *text, struct value_path *out)
{
    const char *at = skip_token(text);
    char *end;

    out->root = VALUE_RECEIVER;
    if (is_word(text, "args") && at[0] == '[' && isdigit((unsigned char)at[1])) {
        unsigned long index = strtoul(at + 1, &end, 0);

        if (*end != ']' || index >= VALUE_MAX_ARGUMENTS)
            return false;
        out->root = index;
        at = end + 1;
    } else if (!is_word(text, "receiver")) {
        return false;
    }
    for (; string_starts_with(at, "->") && is_word_character(at[2]); at = skip_token(at)) {
        size_t length = skip_token(at) - (at + 2);

        if (out->step_count == VALUE_MAX_STEPS || length >= VALUE_NAME_BYTES)
            return false;
        memcpy(out->steps[out->step_count++].name, at + 2, length);
    }
    return *skip_blanks(at) == '\0';
}

static bool needs_return(const char *text)
{
    const char *end;

    for (enum moment moment; (moment = terms_next_value(&text, &end)) != MOMENT_NONE; text = end)
        if (moment != MOMENT_ENTRY)
            return true;
    return false;
}

/* A name that means the same at both ends of a call. */
static bool is_steady_word(const char *at)
{
    static const char *const words[] = {
        "char",      "short",   "int",     "long",     "unsigned", "int8_t",
        "int16_t",   "int32_t", "int64_t", "uint8_t",  "uint16_t", "uint32_t",
        "uint64_t",  "size_t",  "ssize_t", "NULL",     "pid",      "probemod",
        "probefunc", "textof",  "lltostr", "strjoin",  "strlen",   "strstr",
        "strchr",    "strrchr", "substr",  "index",    "rindex",   "basename",
        "dirname",   "tolower", "toupper", "foldpath", "foldsql",  "foldurl",
    };

    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (is_word(at, words[i]))
            return true;
    return false;
}

/* A runtime's agent keeps what args[] and receiver lead to, but no plain pointer's target. */
static bool can_be_deferred(const struct term *term, const struct subject *subject)
{
    bool is_native = subject->language == &native_language;

    for (const char *at = term->text; *at; at = skip_token(at)) {
        enum moment moment = moment_of(at);

        if (moment == MOMENT_ENTRY && !is_native && isdigit((unsigned char)at[strlen("arg")]))
            return false;
        if (moment == MOMENT_NONE && !term->is_late && is_word_character(*at) &&
            !isdigit((unsigned char)*at) && !is_steady_word(at))
            return false;
    }
    return term->use == TERM_SHOW || subject->key;
}

bool terms_can_be_deferred(const struct latency *latency, const struct subject *subject)
{
    vector_for_each(term, &latency->terms)
        if (!can_be_deferred(term, subject))
            return false;
    return true;
}

static bool add_terms(struct latency *latency, enum term_use use, const char *option,
                      const struct strings *lists, struct error *error)
{
    vector_for_each(list, lists) {
        for (const char *start = *list, *end;; start = end + 1) {
            start = skip_blanks(start);
            for (end = start; *end && *end != ',';)
                end = skip_group(end);
            if (end == start)
                return error_set(error, "%s needs an expression, such as 'args[0]'", option);
            if (latency->terms.count == MOST_TERMS)
                return error_set(error, "--by, --show and --if take %d expressions in all",
                                 MOST_TERMS);

            const char *text = arena_substring(&latency->arena, start, end - start);

            vector_push_in(&latency->arena, &latency->terms,
                           (struct term){use, text, needs_return(text)});
            if (!*end)
                break;
        }
    }
    return true;
}

bool terms_parse(struct latency *latency, struct error *error)
{
    const struct latency_settings *settings = latency->settings;
    bool is_key_late = false;

    if (!add_terms(latency, TERM_IF, "--if", &settings->conditions, error) ||
        !add_terms(latency, TERM_BY, "--by", &settings->by, error) ||
        !add_terms(latency, TERM_SHOW, "--show", &settings->show, error))
        return false;
    /* So that the parts of a key stay in their order. */
    vector_for_each(term, &latency->terms)
        if (term->use == TERM_BY)
            term->is_late = is_key_late |= term->is_late;
    return true;
}
