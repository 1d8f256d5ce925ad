/* Infix operators. Each function stands under its rule of the grammar. */
#include "dlang/parser.h"

static const struct operator_row {
    const char *spelling;
    enum operation operation;
    unsigned precedence;
    const char *assignment;
} operators[] = {
    {"||", OPERATION_LOGICAL_OR, 1},
    {"^^", OPERATION_LOGICAL_XOR, 2},
    {"&&", OPERATION_LOGICAL_AND, 3},
    {"|", OPERATION_OR, 4, "|="},
    {"^", OPERATION_XOR, 5, "^="},
    {"&", OPERATION_AND, 6, "&="},
    {"==", OPERATION_EQUAL, 7},
    {"!=", OPERATION_NOT_EQUAL, 7},
    {"<", OPERATION_LESS, 8},
    {"<=", OPERATION_LESS_EQUAL, 8},
    {">", OPERATION_GREATER, 8},
    {">=", OPERATION_GREATER_EQUAL, 8},
    {"<<", OPERATION_SHIFT_LEFT, 9, "<<="},
    {">>", OPERATION_SHIFT_RIGHT, 9, ">>="},
    {"+", OPERATION_ADD, 10, "+="},
    {"-", OPERATION_SUBTRACT, 10, "-="},
    {"*", OPERATION_MULTIPLY, 11, "*="},
    {"/", OPERATION_DIVIDE, 11, "/="},
    {"%", OPERATION_REMAINDER, 11, "%="},
};

struct syntax *syntax_new(struct parser *parser, enum syntax_kind kind, struct place place)
{
    struct syntax *syntax = ARENA_NEW(parser->arena, struct syntax);

    syntax->kind = kind;
    syntax->place = place;
    return syntax;
}

bool syntax_add(struct parser *parser, struct syntax *syntax, struct syntax *operand)
{
    if (operand)
        vector_push_in(parser->arena, &syntax->operands, operand);
    return operand != NULL;
}

/* Takes the token that names the syntax. `first` may be NULL. */
struct syntax *syntax_take(struct parser *parser, enum syntax_kind kind, struct syntax *first)
{
    struct token token = parser_take(parser);
    struct syntax *syntax = syntax_new(parser, kind, token.place);

    syntax->text = token.text;
    syntax->literal = token.literal;
    syntax_add(parser, syntax, first);
    return syntax;
}

/* Such a name is the script's own, even where a library or the kernel has one like it. */
void parser_note_assignment(struct parser *parser, const struct syntax *target)
{
    const struct syntax *name = target->kind == SYNTAX_INDEX ? syntax_operand(target, 0) : target;

    if (name->kind != SYNTAX_NAME)
        return;

    struct mention *mention =
        parser_mention(parser, variable_label(parser->arena, name->scope, name->text));

    mention->is_assigned = true;
    mention->is_assigned_with_keys |= name != target;
}

struct syntax *parse_nested(struct parser *parser, struct syntax *(*parse)(struct parser *))
{
    struct syntax *syntax = parser_descend(parser) ? parse(parser) : NULL;

    parser->depth--;
    return syntax;
}

/* A slash ends a predicate if what follows could not be divided by. */
static bool ends_predicate(struct parser *parser)
{
    if (!parser->in_predicate || !parser_is(parser, "/"))
        return false;

    struct token next = parser_peek_ahead(parser, 1);

    return next.kind == TOKEN_END || token_is(&next, "{") || token_is(&next, ";");
}

static const struct operator_row *find_operator(struct parser *parser, bool is_assignment)
{
    for (size_t i = 0; i < COUNT_OF(operators); i++) {
        const char *spelling = is_assignment ? operators[i].assignment : operators[i].spelling;

        if (spelling && parser_is(parser, spelling))
            return &operators[i];
    }
    return NULL;
}

/* binary: unary (operator binary)*, by precedence */
static struct syntax *parse_binary(struct parser *parser, unsigned least_precedence)
{
    struct syntax *left = parse_unary(parser);

    while (left && !ends_predicate(parser)) {
        const struct operator_row *row = find_operator(parser, false);

        if (!row || row->precedence < least_precedence)
            break;
        left = syntax_take(parser, SYNTAX_BINARY, left);
        left->operation = row->operation;
        if (!syntax_add(parser, left, parse_binary(parser, row->precedence + 1)))
            return NULL;
    }
    return left;
}

/* conditional: binary ("?" expression ":" conditional)?, in a loop so that chains may be long */
struct syntax *parse_conditional(struct parser *parser)
{
    struct syntax *whole = parse_binary(parser, 0);
    struct syntax **last = &whole;

    while (whole && parser_is(parser, "?")) {
        struct syntax *choice = syntax_take(parser, SYNTAX_CONDITIONAL, *last);

        *last = choice;
        if (!syntax_add(parser, choice, parse_nested(parser, parse_expression)) ||
            !parser_expect(parser, ":") || !syntax_add(parser, choice, parse_binary(parser, 0)))
            return NULL;
        last = &vector_last(&choice->operands);
    }
    return whole;
}

/* assignment: conditional (("=" | operator "=") assignment)? */
struct syntax *parse_assignment(struct parser *parser)
{
    struct syntax *target = parse_conditional(parser);
    const struct operator_row *row = target ? find_operator(parser, true) : NULL;

    if (!target || (!row && !parser_is(parser, "=")))
        return target;

    struct syntax *syntax = syntax_take(parser, row ? SYNTAX_UPDATE : SYNTAX_ASSIGN, target);

    if (row)
        syntax->operation = row->operation;
    parser_note_assignment(parser, target);
    return syntax_add(parser, syntax, parse_nested(parser, parse_assignment)) ? syntax : NULL;
}

/* expression: assignment ("," assignment)* */
struct syntax *parse_expression(struct parser *parser)
{
    struct syntax *first = parse_assignment(parser);

    if (!first || !parser_is(parser, ","))
        return first;

    struct syntax *syntax = syntax_take(parser, SYNTAX_COMMA, first);

    do {
        if (!syntax_add(parser, syntax, parse_assignment(parser)))
            return NULL;
    } while (parser_accept(parser, ","));
    return syntax;
}
