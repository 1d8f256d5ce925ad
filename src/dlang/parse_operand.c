/* Operands, with their prefixes and suffixes. Each function stands under its rule of the grammar.
 */
#include "base/text.h"
#include "dlang/parser.h"

static const struct prefix_row {
    const char *spelling;
    enum syntax_kind kind;
    enum operation operation;
} prefixes[] = {
    {"+", SYNTAX_UNARY, OPERATION_ADD},
    {"-", SYNTAX_UNARY, OPERATION_NEGATE},
    {"~", SYNTAX_UNARY, OPERATION_COMPLEMENT},
    {"!", SYNTAX_UNARY, OPERATION_NOT},
    {"*", SYNTAX_DEREFERENCE},
    {"&", SYNTAX_ADDRESS},
    {"++", SYNTAX_PREFIX, OPERATION_ADD},
    {"--", SYNTAX_PREFIX, OPERATION_SUBTRACT},
    {"stringof", SYNTAX_STRINGOF},
};

/* list: assignment ("," assignment)* close */
static struct syntax *parse_list(struct parser *parser, struct syntax *syntax, const char *close)
{
    do {
        if (!syntax_add(parser, syntax, parse_assignment(parser)))
            return NULL;
    } while (parser_accept(parser, ","));
    return parser_expect(parser, close) ? syntax : NULL;
}

/* The kernel has members that are named like D's keywords. */
static bool parse_member_name(struct parser *parser, struct syntax *syntax)
{
    enum token_kind kind = parser_peek(parser)->kind;

    if (kind != TOKEN_NAME && kind != TOKEN_KEYWORD)
        return parser_unexpected(parser, "a name");
    syntax->text = parser_take(parser).text;
    return true;
}

/*
 * query: ("offsetof" | "has_member") "(" type "," name ")"
 *      | ("has_type" | "__alignof__") "(" type ")"
 */
static struct syntax *parse_type_query(struct parser *parser, enum syntax_kind kind)
{
    struct syntax *syntax = syntax_take(parser, kind, NULL);

    if (!parser_expect(parser, "("))
        return NULL;
    syntax->type = parse_type_name(parser);
    if (!syntax->type)
        return NULL;
    if ((kind == SYNTAX_OFFSETOF || kind == SYNTAX_HAS_MEMBER) &&
        !(parser_expect(parser, ",") && parse_member_name(parser, syntax)))
        return NULL;
    return parser_expect(parser, ")") ? syntax : NULL;
}

/* xlate: "xlate" "<" type ">" "(" expression ")" */
static struct syntax *parse_xlate(struct parser *parser)
{
    struct syntax *syntax = syntax_take(parser, SYNTAX_XLATE, NULL);

    if (!parser_expect(parser, "<"))
        return NULL;
    syntax->type = parse_type_name(parser);
    if (!syntax->type || !parser_expect(parser, ">") || !parser_expect(parser, "(") ||
        !syntax_add(parser, syntax, parse_expression(parser)))
        return NULL;
    return parser_expect(parser, ")") ? syntax : NULL;
}

/* scoped: ("self" | "this") "->" name */
static struct syntax *parse_scoped_name(struct parser *parser)
{
    struct syntax *syntax = syntax_take(parser, SYNTAX_NAME, NULL);

    syntax->scope = string_equals(syntax->text, "self") ? SCOPE_THREAD : SCOPE_CLAUSE;
    return parser_expect(parser, "->") && parse_member_name(parser, syntax) ? syntax : NULL;
}

static bool is_alignof(const char *name)
{
    return string_equals(name, "__alignof__") || string_equals(name, "__alignof") ||
           string_equals(name, "_Alignof");
}

/* named: name | name "(" list? ")" */
static struct syntax *parse_named(struct parser *parser)
{
    if (string_equals(parser_peek(parser)->text, "has_member"))
        return parse_type_query(parser, SYNTAX_HAS_MEMBER);
    if (string_equals(parser_peek(parser)->text, "has_type"))
        return parse_type_query(parser, SYNTAX_HAS_TYPE);
    if (is_alignof(parser_peek(parser)->text))
        return parse_type_query(parser, SYNTAX_ALIGNOF);

    struct syntax *syntax = syntax_take(parser, SYNTAX_NAME, NULL);

    if (!parser_accept(parser, "(")) {
        parser_mention(parser, syntax->text);
        return syntax;
    }
    syntax->kind = SYNTAX_CALL;
    return parser_accept(parser, ")") ? syntax : parse_list(parser, syntax, ")");
}

/* strings: string+ */
static struct syntax *parse_strings(struct parser *parser)
{
    struct syntax *syntax = syntax_new(parser, SYNTAX_STRING, parser_peek(parser)->place);
    struct text joined = {0};

    while (parser_peek(parser)->kind == TOKEN_STRING)
        text_printf(&joined, "%s", parser_take(parser).text);
    syntax->text = arena_string(parser->arena, text_string(&joined));
    text_close(&joined);
    return syntax;
}

/* primary: integer | strings | aggregation | named | scoped | query | xlate | "(" expression ")" */
static struct syntax *parse_primary(struct parser *parser)
{
    switch (parser_peek(parser)->kind) {
    case TOKEN_INTEGER:
        return syntax_take(parser, SYNTAX_INTEGER, NULL);
    case TOKEN_TARGET:
        return syntax_take(parser, SYNTAX_TARGET, NULL);
    case TOKEN_AGGREGATION:
        return syntax_take(parser, SYNTAX_AGGREGATION, NULL);
    case TOKEN_STRING:
        return parse_strings(parser);
    case TOKEN_NAME:
        return parse_named(parser);
    default:
        break;
    }
    if (parser_is(parser, "self") || parser_is(parser, "this"))
        return parse_scoped_name(parser);
    if (parser_is(parser, "offsetof"))
        return parse_type_query(parser, SYNTAX_OFFSETOF);
    if (parser_is(parser, "xlate"))
        return parse_xlate(parser);
    if (!parser_accept(parser, "(")) {
        parser_unexpected(parser, "an expression");
        return NULL;
    }

    struct syntax *inner = parse_expression(parser);

    return inner && parser_expect(parser, ")") ? inner : NULL;
}

/* postfix: primary ("[" list "]" | "." name | "->" name | "++" | "--")* */
static struct syntax *parse_postfix(struct parser *parser)
{
    struct syntax *syntax = parse_primary(parser);

    while (syntax) {
        if (parser_is(parser, "[")) {
            syntax = parse_list(parser, syntax_take(parser, SYNTAX_INDEX, syntax), "]");
        } else if (parser_is(parser, ".") || parser_is(parser, "->")) {
            syntax =
                syntax_take(parser, parser_is(parser, ".") ? SYNTAX_DOT : SYNTAX_ARROW, syntax);
            if (!parse_member_name(parser, syntax))
                return NULL;
        } else if (parser_is(parser, "++") || parser_is(parser, "--")) {
            parser_note_assignment(parser, syntax);
            syntax = syntax_take(parser, SYNTAX_POSTFIX, syntax);
            syntax->operation = syntax->text[0] == '+' ? OPERATION_ADD : OPERATION_SUBTRACT;
        } else {
            break;
        }
    }
    return syntax;
}

static const struct prefix_row *find_prefix(const struct token *token)
{
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (token_is(token, prefixes[i].spelling))
            return &prefixes[i];
    }
    return NULL;
}

/* Whether (name) is a cast, given the token after it. */
static bool is_cast_before(struct parser *parser, const char *name, const struct token *next)
{
    if (next->kind != TOKEN_PUNCTUATOR)
        return next->kind != TOKEN_END && next->kind != TOKEN_ERROR && !token_is(next, "else");
    if (token_is(next, "(") || token_is(next, "!") || token_is(next, "~"))
        return true;
    return find_prefix(next) && parser_names_type(parser, name);
}

/* Whether a parenthesis with a type in it comes next. */
static bool is_at_type(struct parser *parser, bool after_sizeof)
{
    if (!parser_is(parser, "("))
        return false;

    struct token first = parser_peek_ahead(parser, 1);

    if (first.kind != TOKEN_NAME)
        return token_starts_type(&first);

    struct token second = parser_peek_ahead(parser, 2);
    struct token third = parser_peek_ahead(parser, 3);

    if (token_is(&second, "*") && token_is(&third, "*"))
        return parser_names_type(parser, first.text);
    if (token_is(&second, "*"))
        return token_is(&third, ")") || token_starts_type(&third);
    if (token_is(&second, ")"))
        return after_sizeof ? parser_names_type(parser, first.text)
                            : is_cast_before(parser, first.text, &third);
    if (token_is(&second, "[") && after_sizeof)
        return parser_names_type(parser, first.text);
    return token_starts_type(&second);
}

static bool parse_enclosed_type(struct parser *parser, struct syntax *syntax)
{
    parser_take(parser);
    syntax->type = parse_type_name(parser);
    return syntax->type && parser_expect(parser, ")");
}

/* unary: prefix unary | "sizeof" (unary | "(" type ")") | "(" type ")" unary | postfix */
static struct syntax *parse_prefixed(struct parser *parser)
{
    const struct prefix_row *prefix = find_prefix(parser_peek(parser));
    struct syntax *syntax;

    if (prefix) {
        syntax = syntax_take(parser, prefix->kind, NULL);
        syntax->operation = prefix->operation;
    } else if (parser_is(parser, "sizeof")) {
        syntax = syntax_take(parser, SYNTAX_SIZEOF, NULL);
        if (is_at_type(parser, true))
            return parse_enclosed_type(parser, syntax) ? syntax : NULL;
    } else if (is_at_type(parser, false)) {
        syntax = syntax_new(parser, SYNTAX_CAST, parser_peek(parser)->place);
        if (!parse_enclosed_type(parser, syntax))
            return NULL;
    } else {
        return parse_postfix(parser);
    }
    if (!syntax_add(parser, syntax, parse_unary(parser)))
        return NULL;
    if (syntax->kind == SYNTAX_PREFIX)
        parser_note_assignment(parser, syntax_operand(syntax, 0));
    return syntax;
}

struct syntax *parse_unary(struct parser *parser)
{
    return parse_nested(parser, parse_prefixed);
}
