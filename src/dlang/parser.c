/* The parser's view of the tokens, and what it remembers about names. */
#include "dlang/parser.h"

#include <string.h>

#include "base/text.h"
#include "dlang/limit.h"
#include "dlang/signature.h"
#include "dlang/type_private.h"

enum {
    QUOTED_TOKEN_BYTES = 40,
};

struct parser parser_start(struct script *script, struct scope *scope, struct source *source,
                           struct error *error)
{
    return (struct parser){
        .lexer = {script, source, error, .in_library = scope->is_library},
        .script = script,
        .arena = &script->arena,
        .error = error,
        .scope = scope,
    };
}

bool token_is(const struct token *token, const char *spelling)
{
    return (token->kind == TOKEN_PUNCTUATOR || token->kind == TOKEN_KEYWORD) &&
           token->text[0] == spelling[0] && string_equals(token->text, spelling);
}

const struct token *parser_peek(struct parser *parser)
{
    if (!parser->has_token)
        parser->token = lexer_next(&parser->lexer);
    parser->has_token = true;
    return &parser->token;
}

struct token parser_peek_ahead(struct parser *parser, unsigned distance)
{
    struct token token = *parser_peek(parser);
    uint32_t offset = parser->lexer.offset;

    for (unsigned i = 0; i < distance && token.kind != TOKEN_ERROR; i++)
        token = lexer_next(&parser->lexer);
    parser->lexer.offset = offset;
    return token;
}

struct token parser_take(struct parser *parser)
{
    struct token token = *parser_peek(parser);

    parser->has_token = false;
    return token;
}

void parser_untake(struct parser *parser)
{
    if (parser->has_token && parser->token.length)
        parser->lexer.offset = parser->token.place.offset;
    parser->has_token = false;
}

bool parser_is(struct parser *parser, const char *spelling)
{
    return token_is(parser_peek(parser), spelling);
}

bool parser_accept(struct parser *parser, const char *spelling)
{
    if (!parser_is(parser, spelling))
        return false;
    parser->has_token = false;
    return true;
}

bool parser_expect(struct parser *parser, const char *spelling)
{
    return parser_accept(parser, spelling) ||
           parser_unexpected(parser, arena_format(parser->arena, "'%s'", spelling));
}

bool parser_unexpected(struct parser *parser, const char *wanted)
{
    const struct token *token = parser_peek(parser);

    if (token->kind == TOKEN_ERROR)
        return false;
    if (token->kind == TOKEN_END)
        return place_error(token->place, parser->error, "D_SYNTAX",
                           "syntax error near end of input: expected %s", wanted);
    return place_error(token->place, parser->error, "D_SYNTAX",
                       "syntax error near \"%.*s\": expected %s",
                       (int)MIN(token->length, QUOTED_TOKEN_BYTES),
                       token->place.source->text + token->place.offset, wanted);
}

bool parser_skip_group(struct parser *parser, const char *open, const char *close)
{
    if (!parser_expect(parser, open))
        return false;
    for (size_t depth = 1; depth > 0; parser_take(parser)) {
        const struct token *token = parser_peek(parser);

        if (token->kind == TOKEN_ERROR || token->kind == TOKEN_END)
            return parser_expect(parser, close);
        depth += token_is(token, open);
        depth -= token_is(token, close);
    }
    return true;
}

bool parser_descend(struct parser *parser)
{
    if (++parser->depth <= LIMIT_NESTING)
        return true;
    return place_error(parser->has_token ? parser->token.place : lexer_place(&parser->lexer),
                       parser->error, "D_LIMIT",
                       "this is nested deeper than the limit of %d levels", LIMIT_NESTING);
}

struct mention *parser_mention(struct parser *parser, const char *name)
{
    void **slot = table_put_string(&parser->scope->mentions, name);

    if (!*slot)
        *slot = ARENA_NEW(parser->arena, struct mention);
    return *slot;
}

void parser_define(struct parser *parser, const char *name, bool is_type)
{
    struct mention *mention = parser_mention(parser, name);

    if (!mention->declaration) {
        mention->declaration = parser->declaration;
        mention->is_type = is_type;
    }
}

bool parser_names_type(struct parser *parser, const char *name)
{
    const char *backquote = strrchr(name, '`');
    const struct mention *mention;
    struct error ignored; /* the checker meets it again */

    if (backquote == name)
        return false;
    name = backquote ? backquote + 1 : name;
    mention = table_get_string(&parser->scope->mentions, name);
    if (mention)
        return mention->is_type;
    if (type_predefined(parser->script->types, name))
        return true;
    if (signature_names_value(name))
        return false;
    if (library_find(parser->script, name, &mention, &ignored) && mention)
        return mention->is_type;
    return type_in_kernel(parser->script->types, name) != NULL;
}
