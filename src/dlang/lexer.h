/*
 * Tokens, made on demand: at the top level a probe description follows rules of its own, and only
 * the parser knows when one is due. To look ahead, save `offset` and put it back.
 */
#pragma once

#include "dlang/front_end.h"

enum token_kind {
    TOKEN_ERROR, /* the lexer's error is set */
    TOKEN_END,
    TOKEN_PUNCTUATOR,
    TOKEN_KEYWORD,
    TOKEN_NAME, /* perhaps with a scope: module`name */
    TOKEN_AGGREGATION,
    TOKEN_INTEGER,
    TOKEN_STRING,
    TOKEN_TARGET, /* $target, where there are several */
};

struct token {
    enum token_kind kind;
    struct place place;
    uint32_t length;
    const char *text; /* a name without its @, a string's value, or the spelling */
    struct literal literal;
};

struct lexer {
    struct script *script;
    struct source *source;
    struct error *error;
    uint32_t offset;
    uint32_t directives_end; /* those before this offset have been acted on */
    bool in_library;
};

bool lexer_is_name_character(char character);
struct place lexer_place(const struct lexer *lexer);

/* Passes white space, comments and directives. */
bool lexer_skip_space(struct lexer *lexer);
struct token lexer_next(struct lexer *lexer);

/* literal.c. Each reads what starts at the lexer's offset into the token. */
bool literal_read_number(struct lexer *lexer, struct token *token);
bool literal_read_quoted(struct lexer *lexer, struct token *token);

/* macro.c */
bool macro_read(struct lexer *lexer, struct token *token);

/* A description with its macros replaced, and `target` for $target. NULL on failure. */
const char *macro_expand(struct lexer *lexer, const char *text, pid_t target, struct place place);

/* directive.c: acts on the line that starts with the # at the lexer's offset, and passes it. */
bool directive_read(struct lexer *lexer);

/* description.c */
size_t description_length(const char *text);
bool description_read(struct lexer *lexer, enum description_form form, struct clause *clause);
