/* Splits D text into tokens. */
#include "dlang/lexer.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "dlang/limit.h"

/* Longer ones come before their prefixes. */
static const char *const punctuators[] = {
    "(",  ")",  ",",  ";",  "{",  "}",  "[",  "]",  "<<=", ">>=", "...", "->",
    "++", "--", "<<", ">>", "<=", ">=", "==", "!=", "&&",  "||",  "^^",  "+=",
    "-=", "*=", "/=", "%=", "&=", "|=", "^=", "+",  "-",   "*",   "/",   "%",
    "&",  "|",  "^",  "~",  "!",  "<",  ">",  "=",  "?",   ":",   ".",
};

static const char *const keywords[] = {
    "_Bool",    "auto",   "break",      "case",    "char",     "const",    "continue", "default",
    "do",       "double", "else",       "enum",    "extern",   "float",    "for",      "goto",
    "if",       "inline", "int",        "long",    "offsetof", "register", "restrict", "return",
    "self",     "short",  "signed",     "sizeof",  "static",   "string",   "stringof", "struct",
    "switch",   "this",   "translator", "typedef", "union",    "unsigned", "userland", "void",
    "volatile", "while",  "xlate",
};

bool lexer_is_name_character(char character)
{
    return isalnum((unsigned char)character) || character == '_';
}

static const char *find_keyword(const char *word, size_t length)
{
    for (size_t i = 0; i < COUNT_OF(keywords); i++) {
        if (keywords[i][0] == word[0] && strncmp(keywords[i], word, length) == 0 &&
            !keywords[i][length])
            return keywords[i];
    }
    return NULL;
}

struct place lexer_place(const struct lexer *lexer)
{
    return (struct place){lexer->source, lexer->offset};
}

static bool starts_line(const struct lexer *lexer)
{
    const char *text = lexer->source->text;
    uint32_t offset = lexer->offset;

    while (offset > 0 && (text[offset - 1] == ' ' || text[offset - 1] == '\t'))
        offset--;
    return offset == 0 || text[offset - 1] == '\n';
}

bool lexer_skip_space(struct lexer *lexer)
{
    for (;;) {
        const char *at = lexer->source->text + lexer->offset;

        if (isspace((unsigned char)*at) || (at[0] == '\\' && at[1] == '\n')) {
            lexer->offset++;
        } else if (at[0] == '/' && at[1] == '/') {
            lexer->offset += strcspn(at, "\n");
        } else if (at[0] == '/' && at[1] == '*') {
            const char *end = strstr(at + 2, "*/");

            if (!end)
                return place_error(lexer_place(lexer), lexer->error, "D_SYNTAX",
                                   "this comment has no closing */");
            lexer->offset += end + 2 - at;
        } else if (*at == '#' && starts_line(lexer)) {
            if (!directive_read(lexer))
                return false;
        } else {
            return true;
        }
    }
}

static bool read_word(struct lexer *lexer, struct token *token)
{
    const char *at = lexer->source->text + lexer->offset;
    bool is_aggregation = *at == '@';
    size_t length = 0;

    at += is_aggregation;
    while (lexer_is_name_character(at[length]) || (at[length] == '`' && !is_aggregation))
        length++;
    if (length > LIMIT_NAME_BYTES)
        return place_error(token->place, lexer->error, "D_LIMIT",
                           "this name is longer than the limit of %d characters", LIMIT_NAME_BYTES);
    lexer->offset += is_aggregation + length;
    token->text = is_aggregation ? NULL : find_keyword(at, length);
    if (token->text) {
        token->kind = TOKEN_KEYWORD;
        return true;
    }
    token->kind = is_aggregation ? TOKEN_AGGREGATION : TOKEN_NAME;
    token->text = arena_substring(&lexer->script->arena, at, length);
    return true;
}

static bool read_punctuator(struct lexer *lexer, struct token *token)
{
    const char *at = lexer->source->text + lexer->offset;

    for (size_t i = 0; i < COUNT_OF(punctuators); i++) {
        if (punctuators[i][0] == *at && string_starts_with(at, punctuators[i])) {
            token->kind = TOKEN_PUNCTUATOR;
            token->text = punctuators[i];
            lexer->offset += strlen(token->text);
            return true;
        }
    }
    return source_refuse_character(token->place, lexer->error);
}

static bool read_token(struct lexer *lexer, struct token *token)
{
    const char *at = lexer->source->text + lexer->offset;

    if (!*at) {
        token->kind = TOKEN_END;
        /* Point after the last token, and not at an empty line. */
        while (token->place.offset > 0 && isspace((unsigned char)*--at))
            token->place.offset--;
        return true;
    }
    if (isdigit((unsigned char)at[*at == '.']))
        return literal_read_number(lexer, token);
    if (*at == '"' || *at == '\'')
        return literal_read_quoted(lexer, token);
    if (*at == '$')
        return macro_read(lexer, token);
    if (lexer_is_name_character(*at) || *at == '`' || *at == '@')
        return read_word(lexer, token);
    return read_punctuator(lexer, token);
}

struct token lexer_next(struct lexer *lexer)
{
    struct token token = {.text = ""};

    if (!lexer_skip_space(lexer))
        return token;

    uint32_t start = lexer->offset;

    token.place = lexer_place(lexer);
    if (!read_token(lexer, &token)) {
        lexer->offset = start;
        return (struct token){.kind = TOKEN_ERROR, .text = ""};
    }
    token.length = lexer->offset - start;
    return token;
}
