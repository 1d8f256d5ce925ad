/* The words that start a declaration, with the bodies of structs, unions and enums. */

#include <string.h>

#include "base/text.h"
#include "dlang/parser.h"

enum word_kind {
    WORD_STORAGE,
    WORD_BASE,
    WORD_SHORT,
    WORD_LONG,
    WORD_SIGNED,
    WORD_UNSIGNED,
    WORD_CONST,
    WORD_USERLAND,
    WORD_IGNORED,
};

static const struct word {
    const char *spelling;
    enum word_kind kind;
    int value;
} words[] = {
    {"auto", WORD_STORAGE, STORAGE_AUTO},
    {"register", WORD_STORAGE, STORAGE_REGISTER},
    {"static", WORD_STORAGE, STORAGE_STATIC},
    {"extern", WORD_STORAGE, STORAGE_EXTERN},
    {"typedef", WORD_STORAGE, STORAGE_TYPEDEF},
    {"self", WORD_STORAGE, STORAGE_SELF},
    {"this", WORD_STORAGE, STORAGE_THIS},
    {"void", WORD_BASE, BASE_VOID},
    {"_Bool", WORD_BASE, BASE_BOOL},
    {"char", WORD_BASE, BASE_CHAR},
    {"int", WORD_BASE, BASE_INT},
    {"float", WORD_BASE, BASE_FLOAT},
    {"double", WORD_BASE, BASE_DOUBLE},
    {"string", WORD_BASE, BASE_STRING},
    {"struct", WORD_BASE, BASE_STRUCT},
    {"union", WORD_BASE, BASE_UNION},
    {"enum", WORD_BASE, BASE_ENUM},
    {"short", WORD_SHORT},
    {"long", WORD_LONG},
    {"signed", WORD_SIGNED},
    {"unsigned", WORD_UNSIGNED},
    {"const", WORD_CONST},
    {"userland", WORD_USERLAND},
    {"volatile", WORD_IGNORED},
    {"restrict", WORD_IGNORED},
    /* What the C library's headers use. */
    {"__signed__", WORD_SIGNED},
    {"__const", WORD_CONST},
    {"__extension__", WORD_IGNORED},
    {"__inline", WORD_IGNORED},
    {"__inline__", WORD_IGNORED},
    {"__restrict", WORD_IGNORED},
    {"__volatile__", WORD_IGNORED},
};

static const struct word *find_spelling(const char *spelling)
{
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (words[i].spelling[0] == spelling[0] && string_equals(words[i].spelling, spelling))
            return &words[i];
    }
    return NULL;
}

static const struct word *find_word(const struct token *token)
{
    bool is_word = token->kind == TOKEN_KEYWORD || token->kind == TOKEN_NAME;

    return is_word ? find_spelling(token->text) : NULL;
}

bool parse_is_specifier_word(const char *word)
{
    return find_spelling(word) != NULL;
}

bool token_starts_type(const struct token *token)
{
    const struct word *word = find_word(token);

    return word && word->kind != WORD_STORAGE;
}

static bool is_attribute(const struct token *token, const char *name)
{
    const char *text = token->text + strspn(token->text, "_");

    return string_starts_with(text, name) && !text[strlen(name) + strspn(text + strlen(name), "_")];
}

/* alignment: ("(" expression ")")?, which if left out is the largest that any of C's types has */
static const struct syntax *parse_alignment(struct parser *parser, struct place place)
{
    if (parser_is(parser, "("))
        return parse_unary(parser);

    struct syntax *largest = syntax_new(parser, SYNTAX_INTEGER, place);

    largest->literal = (struct literal){_Alignof(max_align_t), sizeof(int), true};
    return largest;
}

/* attributes: "(" "(" attribute ("," attribute)* ")" ")"; attribute: name ("(" ... ")")? */
static bool parse_attributes(struct parser *parser, struct packing *packing)
{
    for (int i = 0; i < 2; i++) {
        if (!parser_expect(parser, "("))
            return false;
    }
    do {
        if (parser_peek(parser)->kind != TOKEN_NAME && parser_peek(parser)->kind != TOKEN_KEYWORD)
            continue;

        struct token name = parser_take(parser);

        packing->is_packed |= is_attribute(&name, "packed");
        if (is_attribute(&name, "aligned")) {
            packing->alignment = parse_alignment(parser, name.place);
            if (!packing->alignment)
                return false;
        } else if (parser_is(parser, "(") && !parser_skip_group(parser, "(", ")")) {
            return false;
        }
    } while (parser_accept(parser, ","));
    return parser_accept(parser, ")") ? parser_expect(parser, ")")
                                      : parser_unexpected(parser, "'))'");
}

/* extensions: (qualifier | "__attribute__" attributes | "__asm__" "(" ... ")")* */
bool parse_extensions(struct parser *parser, struct packing *packing)
{
    for (;;) {
        const struct token *token = parser_peek(parser);
        const struct word *word = find_word(token);
        bool has_attributes =
            token->kind == TOKEN_NAME && string_equals(token->text, "__attribute__");
        bool has_label = token->kind == TOKEN_NAME && string_equals(token->text, "__asm__");

        if (!has_attributes && !has_label && !(word && word->kind == WORD_IGNORED))
            return true;
        parser_take(parser);
        if ((has_attributes && !parse_attributes(parser, packing)) ||
            (has_label && !parser_skip_group(parser, "(", ")")))
            return false;
    }
}

/* enumerators: enumerator ("," enumerator)* ","? "}"; enumerator: name ("=" conditional)? */
static bool parse_enumerators(struct parser *parser, struct specifiers *specifiers)
{
    do {
        if (specifiers->body.count && parser_is(parser, "}"))
            break;
        if (parser_peek(parser)->kind != TOKEN_NAME)
            return parser_unexpected(parser, "the name of an enumerator");

        struct token name = parser_take(parser);
        struct declarator enumerator = {name.text, name.place};

        parser_define(parser, name.text, false);
        if (parser_accept(parser, "=")) {
            enumerator.value = parse_conditional(parser);
            if (!enumerator.value)
                return false;
        }
        vector_push_in(parser->arena, &specifiers->body, enumerator);
    } while (parser_accept(parser, ","));
    return parser_expect(parser, "}");
}

/* member: declarator? (":" conditional)? */
static bool parse_member(struct parser *parser, struct specifiers *shared, struct declarators *out)
{
    bool is_unnamed = parser_is(parser, ":") || (parser_is(parser, ";") && shared->has_body);
    struct declarator member;

    if (!parse_declarator(parser, shared, is_unnamed ? NAMING_FORBIDDEN : NAMING_REQUIRED, &member))
        return false;
    if (parser_accept(parser, ":")) {
        member.value = parse_conditional(parser);
        if (!member.value)
            return false;
    }
    vector_push_in(parser->arena, out, member);
    return true;
}

/* members: (specifiers member ("," member)* ";")+ "}" */
static bool parse_members(struct parser *parser, struct specifiers *specifiers)
{
    if (parser->lexer.source->is_preprocessed && parser_accept(parser, "}"))
        return true;
    do {
        struct specifiers *shared = parse_specifiers(parser, true);

        if (!shared)
            return false;
        if (shared->storage != STORAGE_NONE)
            return place_error(shared->place, parser->error, "D_SYNTAX",
                               "a member cannot have a storage class");
        do {
            if (!parse_member(parser, shared, &specifiers->body))
                return false;
        } while (parser_accept(parser, ","));
        if (!parser_expect(parser, ";"))
            return false;
    } while (!parser_accept(parser, "}"));
    return true;
}

/* tagged: ("struct" | "union" | "enum") (name | name? "{" (members | enumerators)) */
static bool parse_tagged(struct parser *parser, const char *keyword, struct specifiers *specifiers)
{
    if (!parse_extensions(parser, &specifiers->packing))
        return false;
    if (parser_peek(parser)->kind == TOKEN_NAME)
        specifiers->name = arena_format(parser->arena, "%s %s", keyword, parser_take(parser).text);
    if (!parser_accept(parser, "{"))
        return specifiers->name || parser_unexpected(parser, "a tag or '{'");
    if (specifiers->name && !parser->scope->is_library &&
        parser_mention(parser, specifiers->name)->declaration)
        return place_error(specifiers->place, parser->error, "D_DECL_TYPERED",
                           "%s is already defined", specifiers->name);
    if (specifiers->name)
        parser_define(parser, specifiers->name, true);
    specifiers->has_body = true;

    bool ok = parser_descend(parser) &&
              (specifiers->base == BASE_ENUM ? parse_enumerators(parser, specifiers)
                                             : parse_members(parser, specifiers));

    parser->depth--;
    return ok;
}

static bool parse_base(struct parser *parser, const struct word *word, struct place place,
                       struct specifiers *specifiers)
{
    if (specifiers->base != BASE_NONE) {
        place_error(place, parser->error, "D_DECL_COMBO",
                    "invalid type combination: '%s' follows another type", word->spelling);
        return specifiers->has_body && error_fix(parser->error, "is a ; missing after the }?");
    }
    specifiers->base = word->value;
    return word->value < BASE_STRUCT || parse_tagged(parser, word->spelling, specifiers);
}

static bool parse_word(struct parser *parser, const struct word *word,
                       struct specifiers *specifiers)
{
    struct place place = parser_take(parser).place;

    if (word->kind == WORD_BASE)
        return parse_base(parser, word, place, specifiers);
    if (word->kind == WORD_STORAGE) {
        if (specifiers->storage != STORAGE_NONE)
            return place_error(place, parser->error, "D_DECL_CLASS",
                               "a declaration can have only one storage class");
        specifiers->storage = word->value;
    }
    specifiers->shorts += word->kind == WORD_SHORT;
    specifiers->longs += word->kind == WORD_LONG;
    specifiers->is_signed |= word->kind == WORD_SIGNED;
    specifiers->is_unsigned |= word->kind == WORD_UNSIGNED;
    specifiers->is_const |= word->kind == WORD_CONST;
    specifiers->is_userland |= word->kind == WORD_USERLAND;
    return true;
}

/* In `self x;` the name is what is declared, and in `self x y;` it is the type. */
static bool is_at_typedef_name(struct parser *parser, const struct specifiers *specifiers,
                               bool name_is_type)
{
    if (parser_peek(parser)->kind != TOKEN_NAME || specifiers->base != BASE_NONE ||
        specifiers->shorts || specifiers->longs || specifiers->is_signed || specifiers->is_unsigned)
        return false;
    if (name_is_type)
        return true;

    struct token next = parser_peek_ahead(parser, 1);

    if (token_is(&next, "(")) {
        next = parser_peek_ahead(parser, 2);
        return token_is(&next, "*") || parser_names_type(parser, parser->token.text);
    }
    return next.kind == TOKEN_NAME || next.kind == TOKEN_KEYWORD || token_is(&next, "*");
}

/* specifiers: (storage | qualifier | base | tagged | name)+ */
struct specifiers *parse_specifiers(struct parser *parser, bool name_is_type)
{
    struct specifiers *specifiers = ARENA_NEW(parser->arena, struct specifiers);

    specifiers->place = parser_peek(parser)->place;
    for (bool is_empty = true;; is_empty = false) {
        if (!parse_extensions(parser, &specifiers->packing))
            return NULL;

        const struct word *word = find_word(parser_peek(parser));

        if (word) {
            if (!parse_word(parser, word, specifiers))
                return NULL;
        } else if (is_at_typedef_name(parser, specifiers, name_is_type)) {
            specifiers->base = BASE_NAME;
            specifiers->place = parser_peek(parser)->place;
            specifiers->name = parser_take(parser).text;
        } else if (is_empty) {
            parser_unexpected(parser, "a type");
            return NULL;
        } else if (specifiers->storage != STORAGE_STATIC || !parser_accept(parser, "inline")) {
            return specifiers;
        }
    }
}
