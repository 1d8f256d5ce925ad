/* Macro variables: $1, $$1, $target, $pid and the like, in expressions and in descriptions. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "dlang/lexer.h"

struct macro {
    const char *name;
    size_t length; /* with its dollar signs */
    bool is_string;
    bool is_argument;
};

static struct macro scan(struct arena *arena, const char *text)
{
    struct macro macro = {.is_string = text[1] == '$'};
    const char *name = text + 1 + macro.is_string;
    size_t length = 0;

    macro.is_argument = isdigit((unsigned char)*name);
    while (macro.is_argument ? isdigit((unsigned char)name[length])
                             : lexer_is_name_character(name[length]))
        length++;
    macro.name = arena_substring(arena, name, length);
    macro.length = name + length - text;
    return macro;
}

static const char *named_value(struct arena *arena, const char *name, pid_t target)
{
    const struct {
        const char *name;
        long value;
    } values[] = {
        {"egid", getegid()}, {"euid", geteuid()}, {"gid", getgid()}, {"pgid", getpgid(0)},
        {"pid", getpid()},   {"ppid", getppid()}, {"projid", 0},     {"sid", getsid(0)},
        {"target", target},  {"taskid", 0},       {"uid", getuid()},
    };

    for (size_t i = 0; i < COUNT_OF(values); i++) {
        if (string_equals(values[i].name, name))
            return arena_format(arena, "%ld", values[i].value);
    }
    return NULL;
}

/* NULL if the macro is not defined. */
static const char *value_of(struct script *script, const struct macro *macro, pid_t target)
{
    struct front_end *front = script->front_end;
    const struct strings *arguments = &front->settings.arguments;

    if (!macro->is_argument)
        return named_value(&script->arena, macro->name, target);

    unsigned long index = strtoul(macro->name, NULL, 10);

    if (index >= arguments->count)
        return !front->allows_missing_arguments ? NULL : macro->is_string ? "" : "0";
    front->uses_last_argument |= index == arguments->count - 1;
    return arguments->items[index];
}

static bool refuse_undefined(struct lexer *lexer, const struct macro *macro, struct place place)
{
    if (!macro->is_argument) {
        place_error(place, lexer->error, "D_MACRO_UNDEF", "there is no macro variable $%s",
                    macro->name);
        return error_fix(lexer->error, "D's own variables have no $; use $1 for an argument");
    }
    place_error(place, lexer->error, "D_MACRO_UNDEF", "macro argument $%s is not defined",
                macro->name);
    return error_fix(lexer->error, "give it after the options, or use -x defaultargs");
}

/* A macro's value must be one token, apart from the sign of a number. */
static bool read_value(struct lexer *lexer, const struct macro *macro, const char *value,
                       struct token *token)
{
    bool has_sign = (*value == '-' || *value == '+') && isdigit((unsigned char)value[1]);
    const char *text = value + has_sign;
    struct lexer inner = {
        .script = lexer->script,
        .source = source_verbatim(&lexer->script->arena, "", text, strlen(text)),
        .error = lexer->error,
    };
    struct token read = {.kind = TOKEN_ERROR};

    if (lexer_is_name_character(*text) || (*text && strchr("\"'`", *text)))
        read = lexer_next(&inner);
    if (read.kind == TOKEN_ERROR || text[inner.offset]) {
        bool is_too_big = read.kind == TOKEN_ERROR && *text && !text[strspn(text, "0123456789")];

        place_error(token->place, lexer->error, is_too_big ? "D_MACRO_OFLOW" : "D_SYNTAX",
                    "macro argument $%s is '%s', which is neither a 64-bit integer nor a name",
                    macro->name, value);
        return error_fix(lexer->error, "write $$%s to use it as a string", macro->name);
    }
    if (*value == '-') {
        read.literal.value = (int64_t)(0 - (uint64_t)read.literal.value);
        read.literal.size = read.literal.is_signed ? read.literal.size : 8;
        read.literal.is_signed = true;
    }
    read.place = token->place;
    *token = read;
    return true;
}

bool macro_read(struct lexer *lexer, struct token *token)
{
    const struct script_settings *settings = &lexer->script->front_end->settings;
    struct macro macro = scan(&lexer->script->arena, lexer->source->text + lexer->offset);
    const char *value =
        value_of(lexer->script, &macro, settings->target_count ? settings->targets[0] : 0);

    if (!macro.name[0])
        return source_refuse_character(token->place, lexer->error);
    if (!value)
        return refuse_undefined(lexer, &macro, token->place);
    lexer->offset += macro.length;
    if (macro.is_string || string_equals(macro.name, "0")) {
        token->kind = TOKEN_STRING;
        token->text = value;
        return true;
    }
    if ((settings->target_count > 1 || settings->target_routine) &&
        string_equals(macro.name, "target")) {
        token->kind = TOKEN_TARGET;
        return true;
    }
    return read_value(lexer, &macro, value, token);
}

/* Java puts dollar signs inside names: Outer$Inner, Outer$1, lambda$main$0. */
static bool may_be_literal(const char *text, const char *dollar)
{
    return memchr(text, ':', dollar - text) &&
           (lexer_is_name_character(dollar[-1]) || dollar[-1] == '*');
}

static bool expand_into(struct lexer *lexer, const char *text, pid_t target, struct place place,
                        struct text *out)
{
    for (const char *at = text; *at;) {
        if (*at != '$') {
            at += at[0] == '\\' && at[1] == '$';
            text_append(out, at++, 1);
            continue;
        }

        struct macro macro = scan(&lexer->script->arena, at);
        const char *value = value_of(lexer->script, &macro, target);
        bool is_kept = lexer->script->front_end->settings.target_routine &&
                       string_equals(macro.name, "target");

        if (is_kept || !macro.name[0] ||
            (may_be_literal(text, at) && (!value || macro.name[0] == '0'))) {
            text_append(out, at, macro.length);
        } else if (!value) {
            return refuse_undefined(lexer, &macro, place);
        } else if (!target && string_equals(macro.name, "target")) {
            place_error(place, lexer->error, "D_PROC_BADPID", "$target names no process");
            return error_fix(lexer->error, "start one with -c COMMAND, or name one with -p PID");
        } else {
            text_append(out, value, strlen(value));
        }
        at += macro.length;
    }
    return true;
}

const char *macro_expand(struct lexer *lexer, const char *text, pid_t target, struct place place)
{
    struct text out = {0};
    const char *expanded = NULL;

    if (expand_into(lexer, text, target, place, &out))
        expanded = arena_string(&lexer->script->arena, text_string(&out));
    text_close(&out);
    return expanded;
}
