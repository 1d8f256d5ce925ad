/* A recursive-descent parser. A function that returns NULL or false has set the error. */
#pragma once

#include "dlang/lexer.h"

struct parser {
    struct lexer lexer;
    struct script *script;
    struct arena *arena;
    struct error *error;
    struct scope *scope;
    struct declaration *declaration; /* the one being parsed */
    struct token token;
    bool has_token;
    bool in_predicate;
    unsigned depth;
};

/* parse_program.c */
bool parse_program(struct script *script, struct scope *scope, struct source *source,
                   enum description_form form, bool is_file, struct error *error);
const struct type_syntax *parse_lone_type(struct script *script, const char *text,
                                          struct error *error);

/* parser.c */
struct parser parser_start(struct script *script, struct scope *scope, struct source *source,
                           struct error *error);
bool token_is(const struct token *token, const char *spelling); /* a punctuator or a keyword */
const struct token *parser_peek(struct parser *parser);
struct token parser_peek_ahead(struct parser *parser, unsigned distance); /* 1 is the one after */
struct token parser_take(struct parser *parser);
void parser_untake(struct parser *parser); /* forgets the token that was peeked at */
bool parser_is(struct parser *parser, const char *spelling);
bool parser_accept(struct parser *parser, const char *spelling);
bool parser_expect(struct parser *parser, const char *spelling);
bool parser_unexpected(struct parser *parser, const char *wanted);
bool parser_skip_group(struct parser *parser, const char *open, const char *close);

/* Counts a level of nesting. The caller takes it off `depth` again. */
bool parser_descend(struct parser *parser);

struct mention *parser_mention(struct parser *parser, const char *name);
void parser_define(struct parser *parser, const char *name, bool is_type);

/* May read the libraries and the kernel's types, so it is asked only where grammar cannot tell. */
bool parser_names_type(struct parser *parser, const char *name);

/* parse_expression.c */
struct syntax *syntax_new(struct parser *parser, enum syntax_kind kind, struct place place);
bool syntax_add(struct parser *parser, struct syntax *syntax, struct syntax *operand);
struct syntax *syntax_take(struct parser *parser, enum syntax_kind kind, struct syntax *first);
void parser_note_assignment(struct parser *parser, const struct syntax *target);
struct syntax *parse_nested(struct parser *parser, struct syntax *(*parse)(struct parser *));
struct syntax *parse_expression(struct parser *parser);
struct syntax *parse_assignment(struct parser *parser);
struct syntax *parse_conditional(struct parser *parser);

/* parse_operand.c */
struct syntax *parse_unary(struct parser *parser);

/* parse_specifiers.c */
bool token_starts_type(const struct token *token); /* judging by keywords alone */
bool parse_is_specifier_word(const char *word);
bool parse_extensions(struct parser *parser, struct packing *packing);
struct specifiers *parse_specifiers(struct parser *parser, bool name_is_type);

/* parse_declarator.c */
enum naming {
    NAMING_REQUIRED,
    NAMING_OPTIONAL,
    NAMING_FORBIDDEN,
};

bool parse_declarator(struct parser *parser, struct specifiers *specifiers, enum naming naming,
                      struct declarator *out);
const struct type_syntax *parse_type_name(struct parser *parser);
