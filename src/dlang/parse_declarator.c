/* Declarators: the name in a declaration, and the stars, brackets and parentheses around it. */
#include "dlang/parser.h"

static bool parse_around(struct parser *parser, const struct type_syntax *type, enum naming naming,
                         struct declarator *out);

static struct type_syntax *derive(struct parser *parser, enum derivation derivation,
                                  const struct type_syntax *from)
{
    struct type_syntax *type = ARENA_NEW(parser->arena, struct type_syntax);

    *type = (struct type_syntax){derivation, parser_peek(parser)->place, from->specifiers, from};
    return type;
}

/* parameters: parameter ("," parameter)*; parameter: specifiers declarator | "..." */
static bool parse_parameters(struct parser *parser, struct type_syntax *type)
{
    do {
        if (parser_accept(parser, "...")) {
            type->is_variadic = true;
            break;
        }

        struct specifiers *specifiers = parse_specifiers(parser, true);
        struct declarator parameter;

        if (!specifiers || !parse_declarator(parser, specifiers, NAMING_OPTIONAL, &parameter))
            return false;
        if (parameter.name)
            parser_mention(parser, parameter.name);
        vector_push_in(parser->arena, &type->parameters, parameter);
    } while (parser_accept(parser, ","));
    return true;
}

static bool is_at_key_types(struct parser *parser)
{
    const struct token *token = parser_peek(parser);

    if (token->kind != TOKEN_NAME)
        return token->kind == TOKEN_KEYWORD ? parse_is_specifier_word(token->text)
                                            : token_is(token, "...");

    struct token next = parser_peek_ahead(parser, 1);

    return next.kind == TOKEN_NAME || token_is(&next, ",") ||
           parser_names_type(parser, token->text);
}

/* dimension: (conditional | parameters)? "]" */
static bool parse_dimension(struct parser *parser, struct type_syntax *type)
{
    if (is_at_key_types(parser)) {
        type->derivation = DERIVE_ASSOCIATIVE;
        if (!parse_parameters(parser, type))
            return false;
    } else if (!parser_is(parser, "]")) {
        type->count = parse_conditional(parser);
        if (!type->count)
            return false;
    }
    return parser_expect(parser, "]");
}

/* suffixes: ("[" dimension | "(" parameters? ")")*, of which the first is the outermost type */
static const struct type_syntax *parse_suffixes(struct parser *parser,
                                                const struct type_syntax *from)
{
    bool is_array = parser_is(parser, "[");

    if (!is_array && !parser_is(parser, "("))
        return from;

    struct type_syntax *type = derive(parser, is_array ? DERIVE_ARRAY : DERIVE_FUNCTION, from);

    parser_take(parser);
    if (!parser_descend(parser))
        return NULL;
    if (is_array ? !parse_dimension(parser, type)
                 : !((parser_is(parser, ")") || parse_parameters(parser, type)) &&
                     parser_expect(parser, ")")))
        return NULL;
    type->from = parse_suffixes(parser, from);
    return type->from ? type : NULL;
}

static bool is_at_inner_declarator(struct parser *parser, enum naming naming)
{
    if (!parser_is(parser, "("))
        return false;

    struct token next = parser_peek_ahead(parser, 1);

    return naming == NAMING_REQUIRED || token_is(&next, "*") || token_is(&next, "(");
}

/* What is inside the parentheses derives from what follows them, which is not known yet. */
static bool parse_inner_declarator(struct parser *parser, const struct type_syntax *type,
                                   enum naming naming, struct declarator *out)
{
    struct type_syntax *placeholder = derive(parser, DERIVE_NOTHING, type);

    parser_take(parser);
    if (!parser_descend(parser) || !parse_around(parser, placeholder, naming, out) ||
        !parser_expect(parser, ")"))
        return false;
    type = parse_suffixes(parser, type);
    if (type)
        *placeholder = *type;
    return type != NULL;
}

/* declarator: ("*" qualifier*)* (name | "(" declarator ")")? suffixes */
static bool parse_around(struct parser *parser, const struct type_syntax *type, enum naming naming,
                         struct declarator *out)
{
    while (parser_is(parser, "*")) {
        type = derive(parser, DERIVE_POINTER, type);
        parser_take(parser);
        do {
            if (!parse_extensions(parser, &out->packing))
                return false;
        } while (parser_accept(parser, "const"));
        if (!parser_descend(parser))
            return false;
    }
    if (is_at_inner_declarator(parser, naming))
        return parse_inner_declarator(parser, type, naming, out);
    if (naming != NAMING_FORBIDDEN && parser_peek(parser)->kind == TOKEN_NAME) {
        out->place = parser_peek(parser)->place;
        out->name = parser_take(parser).text;
    } else if (naming == NAMING_REQUIRED) {
        return parser_unexpected(parser, "a name");
    }
    out->type = parse_suffixes(parser, type);
    return out->type != NULL;
}

bool parse_declarator(struct parser *parser, struct specifiers *specifiers, enum naming naming,
                      struct declarator *out)
{
    struct type_syntax *base = ARENA_NEW(parser->arena, struct type_syntax);
    unsigned depth = parser->depth; /* every derivation counts as a level, until the end */

    *base = (struct type_syntax){DERIVE_NOTHING, specifiers->place, specifiers};
    *out = (struct declarator){.place = specifiers->place};

    bool ok = parse_around(parser, base, naming, out) && parse_extensions(parser, &out->packing);

    parser->depth = depth;
    return ok;
}

/* type: specifiers declarator, with no name in it */
const struct type_syntax *parse_type_name(struct parser *parser)
{
    struct specifiers *specifiers = parse_specifiers(parser, true);
    struct declarator declarator;

    if (!specifiers || !parse_declarator(parser, specifiers, NAMING_FORBIDDEN, &declarator))
        return NULL;
    if (specifiers->storage != STORAGE_NONE) {
        place_error(specifiers->place, parser->error, "D_SYNTAX",
                    "a storage class cannot be used here");
        return NULL;
    }
    return declarator.type;
}
