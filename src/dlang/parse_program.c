/* The top level of a script: clauses with their statements, and declarations. */
#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "dlang/parser.h"

static struct syntax *parse_statement(struct parser *parser);

/* block: "{" (statement | ";")* "}" */
static struct syntax *parse_block(struct parser *parser)
{
    struct syntax *block = syntax_new(parser, SYNTAX_BLOCK, parser_peek(parser)->place);

    if (!parser_expect(parser, "{"))
        return NULL;
    while (!parser_accept(parser, "}")) {
        if (parser_peek(parser)->kind == TOKEN_END && !parser_expect(parser, "}"))
            return NULL;
        if (!parser_accept(parser, ";") && !syntax_add(parser, block, parse_statement(parser)))
            return NULL;
    }
    return block;
}

/* branch: block | statement */
static struct syntax *parse_branch(struct parser *parser)
{
    if (parser_is(parser, "{"))
        return parse_block(parser);

    struct syntax *block = syntax_new(parser, SYNTAX_BLOCK, parser_peek(parser)->place);

    return syntax_add(parser, block, parse_statement(parser)) ? block : NULL;
}

/* if: "if" "(" expression ")" branch ("else" branch)? */
static struct syntax *parse_if(struct parser *parser)
{
    struct syntax *syntax = syntax_new(parser, SYNTAX_IF, parser_take(parser).place);
    bool ok =
        parser_descend(parser) && parser_expect(parser, "(") &&
        syntax_add(parser, syntax, parse_expression(parser)) && parser_expect(parser, ")") &&
        syntax_add(parser, syntax, parse_branch(parser)) &&
        syntax_add(parser, syntax,
                   parser_accept(parser, "else") ? parse_branch(parser)
                                                 : syntax_new(parser, SYNTAX_BLOCK, syntax->place));

    parser->depth--;
    return ok ? syntax : NULL;
}

/* What someone who knows C may try. */
static const char *advice_for(const struct token *token)
{
    if (token_is(token, "for") || token_is(token, "while") || token_is(token, "do"))
        return "D has no loops, so that a probe always ends";
    if (token_starts_type(token) || token_is(token, "typedef"))
        return "declare it outside the clause; a variable needs no declaration, just assign to it";
    return NULL;
}

/* statement: if | expression (";" | before "}") */
static struct syntax *parse_statement(struct parser *parser)
{
    const char *advice = advice_for(parser_peek(parser));

    if (advice) {
        parser_unexpected(parser, "a statement");
        error_fix(parser->error, "%s", advice);
        return NULL;
    }
    if (parser_is(parser, "if"))
        return parse_if(parser);

    struct syntax *syntax = parse_expression(parser);

    return syntax && (parser_is(parser, "}") || parser_expect(parser, ";")) ? syntax : NULL;
}

/* clause: description ("," description)* ("/" expression "/")? block? */
static bool parse_clause(struct parser *parser, enum description_form form, bool is_file)
{
    struct script *script = parser->script;
    struct declaration *declaration = parser->declaration;
    struct clause *clause = ARENA_NEW(parser->arena, struct clause);

    if (parser->scope->is_library)
        return place_error(declaration->place, parser->error, "D_SYNTAX",
                           "a library may hold only declarations");
    clause->index = script->clauses.count;
    clause->source_index = script->front_end->source_count;
    clause->place = declaration->place;
    do {
        if (!description_read(&parser->lexer, form, clause))
            return false;
    } while (parser_accept(parser, ","));

    if (parser_accept(parser, "/")) {
        parser->in_predicate = true;
        declaration->predicate = parse_expression(parser);
        parser->in_predicate = false;
        if (!declaration->predicate || !parser_expect(parser, "/"))
            return false;
    }
    if (!is_file && parser_peek(parser)->kind == TOKEN_END)
        declaration->body = syntax_new(parser, SYNTAX_BLOCK, clause->place);
    else
        declaration->body = parse_block(parser);
    if (!declaration->body)
        return false;
    declaration->kind = DECLARATION_CLAUSE;
    declaration->clause = clause;
    vector_push_in(parser->arena, &script->clauses, clause);
    return true;
}

static bool parse_subject(struct parser *parser)
{
    struct specifiers *specifiers = parse_specifiers(parser, true);

    parser->declaration->specifiers = specifiers;
    return specifiers &&
           parse_declarator(parser, specifiers, NAMING_REQUIRED, &parser->declaration->subject);
}

/* inline: "inline" specifiers declarator "=" assignment ";" */
static bool parse_inline(struct parser *parser)
{
    struct declarator *subject = &parser->declaration->subject;

    parser->declaration->kind = DECLARATION_INLINE;
    if (!parse_subject(parser) || !parser_expect(parser, "="))
        return false;
    parser_define(parser, subject->name, false);
    subject->value = parse_assignment(parser);
    return subject->value && parser_expect(parser, ";");
}

/* translator: "translator" type "<" specifiers declarator ">" "{" (name "=" value ";")* "}" ";" */
static bool parse_translator(struct parser *parser)
{
    struct declaration *declaration = parser->declaration;

    declaration->kind = DECLARATION_TRANSLATOR;
    declaration->output = parse_type_name(parser);
    if (!declaration->output)
        return false;
    if (!parser_expect(parser, "<") || !parse_subject(parser) || !parser_expect(parser, ">") ||
        !parser_expect(parser, "{"))
        return false;
    parser_mention(parser, declaration->subject.name);
    while (!parser_accept(parser, "}")) {
        if (parser_peek(parser)->kind != TOKEN_NAME)
            return parser_unexpected(parser, "the name of a member");

        struct token name = parser_take(parser);
        struct declarator member = {name.text, name.place};

        member.value = parser_expect(parser, "=") ? parse_assignment(parser) : NULL;
        if (!member.value || !parser_expect(parser, ";"))
            return false;
        vector_push_in(parser->arena, &declaration->declarators, member);
    }
    return parser_expect(parser, ";");
}

/* declaration: specifiers (declarator ("," declarator)*)? ";" */
static bool parse_c_declaration(struct parser *parser)
{
    struct declaration *declaration = parser->declaration;

    declaration->specifiers = parse_specifiers(parser, false);
    if (!declaration->specifiers)
        return false;
    if (parser_accept(parser, ";"))
        return true;
    do {
        struct declarator declarator;

        if (!parse_declarator(parser, declaration->specifiers, NAMING_REQUIRED, &declarator))
            return false;

        enum storage storage = declaration->specifiers->storage;

        parser_define(parser,
                      variable_label(parser->arena, storage_scope(storage), declarator.name),
                      storage == STORAGE_TYPEDEF);
        vector_push_in(parser->arena, &declaration->declarators, declarator);
        /* A function that a C header defines is of no use to D. */
        if (declarator.type->derivation == DERIVE_FUNCTION && parser_is(parser, "{"))
            return parser_skip_group(parser, "{", "}");
    } while (parser_accept(parser, ","));
    if (!parser_is(parser, "="))
        return parser_expect(parser, ";");
    parser_expect(parser, ";");
    return error_fix(parser->error, "give a variable its first value in a BEGIN clause");
}

static bool parse_declaration(struct parser *parser)
{
    if (parser_accept(parser, "inline"))
        return parse_inline(parser);
    if (parser_accept(parser, "translator"))
        return parse_translator(parser);
    if (!string_equals(parser_peek(parser)->text, "provider"))
        return parse_c_declaration(parser);

    /* A provider's definition serves to build a program with probes, and not to trace it. */
    parser_take(parser);
    if (parser_peek(parser)->kind != TOKEN_NAME)
        return parser_unexpected(parser, "the name of a provider");
    parser_take(parser);
    parser->declaration = NULL;
    return parser_skip_group(parser, "{", "}") && parser_expect(parser, ";");
}

static size_t name_length(const char *text)
{
    size_t length = 0;

    while (lexer_is_name_character(text[length]) || text[length] == '`')
        length++;
    return length;
}

/* Tells `int*p;` and `pid_t x;` from `read*` and `BEGIN {` without knowing any type. */
static bool is_at_declaration(struct parser *parser)
{
    struct lexer *lexer = &parser->lexer;
    const char *text = lexer->source->text + lexer->offset;
    size_t length = description_length(text);
    size_t first = name_length(text);
    size_t stars = strspn(text + first, "*");
    const char *word = arena_substring(parser->arena, text, first);

    if (first == 0 || memchr(text, ':', length) || (first < length && stars == 0))
        return false;
    if (stars > 0 && parser->script->front_end->prefers_descriptions)
        return false;
    if (parse_is_specifier_word(word) || string_equals(word, "inline") ||
        string_equals(word, "translator"))
        return true;

    uint32_t start = lexer->offset;

    lexer->offset += length;
    lexer_skip_space(lexer); /* on failure, whatever reads on fails again */

    char next = lexer->source->text[lexer->offset];

    lexer->offset = start;
    if (first + stars < length)
        return next == ';';
    return isalpha((unsigned char)next) || next == '_' || next == '*' || next == '(';
}

/* program: (clause | inline | translator | declaration | ";")* */
bool parse_program(struct script *script, struct scope *scope, struct source *source,
                   enum description_form form, bool is_file, struct error *error)
{
    struct parser parser = parser_start(script, scope, source, error);
    bool is_empty = true;

    for (;; is_empty = false) {
        parser_untake(&parser);
        if (!lexer_skip_space(&parser.lexer))
            return false;
        if (!source->text[parser.lexer.offset])
            break;
        if (source->text[parser.lexer.offset] == ';') {
            parser.lexer.offset++;
            continue;
        }
        parser.declaration = ARENA_NEW(parser.arena, struct declaration);
        parser.declaration->place = lexer_place(&parser.lexer);
        if (is_at_declaration(&parser) ? !parse_declaration(&parser)
                                       : !parse_clause(&parser, form, is_file))
            return false;
        if (parser.declaration)
            vector_push_in(parser.arena, &scope->declarations, parser.declaration);
    }
    if (is_empty && !scope->is_library && !script->front_end->allows_empty)
        return place_error((struct place){source}, error, "D_EMPTY", "the script is empty");
    return true;
}

const struct type_syntax *parse_lone_type(struct script *script, const char *text,
                                          struct error *error)
{
    struct arena *arena = &script->arena;
    struct source *source = source_verbatim(arena, "type", arena_string(arena, text), strlen(text));
    struct parser parser = parser_start(script, &script->front_end->shared, source, error);
    const struct type_syntax *type = parse_type_name(&parser);

    if (type && parser_peek(&parser)->kind != TOKEN_END) {
        parser_unexpected(&parser, "the end of the type");
        return NULL;
    }
    return type;
}
