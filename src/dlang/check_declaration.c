/* Declarations of variables, typedefs, externs, inlines and translators. */
#include <string.h>

#include "dlang/check.h"
#include "dlang/limit.h"

static bool refuse_redeclaration(struct checker *checker, const struct declarator *declarator)
{
    return refuse(checker, declarator->place, "D_DECL_IDRED", "%s is already %s", declarator->name,
                  signature_names_value(declarator->name) ? "built in" : "declared");
}

static bool check_plain_name(struct checker *checker, const struct declarator *declarator)
{
    if (!strchr(declarator->name, '`'))
        return true;
    return refuse(checker, declarator->place, "D_DECL_SCOPE", "a declared name cannot hold a `");
}

bool check_new_name(struct checker *checker, const struct declarator *declarator)
{
    if (table_get_string(&checker->scope->symbols, declarator->name) ||
        signature_names_value(declarator->name))
        return refuse_redeclaration(checker, declarator);
    return check_plain_name(checker, declarator);
}

/* The type of the values, and for an associative array the types of the keys. */
static const struct type *keyed_type(struct checker *checker, const struct type_syntax *syntax,
                                     struct type_list *keys)
{
    if (syntax->derivation != DERIVE_ASSOCIATIVE)
        return check_type(checker, syntax);
    return check_parameters(checker, syntax, keys) ? check_type(checker, syntax->from) : NULL;
}

static bool lists_equal(const struct type_list *left, const struct type_list *right)
{
    for (size_t i = 0; i < left->count && i < right->count; i++) {
        if (!type_equal(left->items[i], right->items[i]))
            return false;
    }
    return left->count == right->count;
}

static bool declare_variable(struct checker *checker, enum variable_scope scope,
                             const struct declarator *declarator)
{
    const char *label = variable_label(checker->arena, scope, declarator->name);
    struct symbol *symbol = table_get_string(&checker->scope->symbols, label);
    struct type_list keys = {0};
    const struct type *type = keyed_type(checker, declarator->type, &keys);

    if (!type || !check_object_type(checker, type, declarator->place, label))
        return false;
    if (!type_size(type))
        return refuse(checker, declarator->place, "D_DECL_ARRNULL",
                      "the array %s needs a size, or the types of its keys", label);
    if (keys.count && scope == SCOPE_CLAUSE)
        return refuse(checker, declarator->place, "D_DECL_LOCASSC",
                      "an associative array cannot be a this-> variable");

    struct mention *mention = table_get_string(&checker->scope->mentions, label);

    if (mention && mention->needs_64_bits)
        type = type_integer(checker->types, 8, type->is_signed);
    if (symbol && symbol->kind == SYMBOL_VARIABLE && type_equal(symbol->type, type) &&
        lists_equal(&symbol->variable->keys, &keys))
        return true;
    if (symbol || signature_names_value(label))
        return refuse_redeclaration(checker, declarator);
    symbol = symbol_add_variable(checker, scope, declarator->name, type);
    symbol->declarator = declarator;
    symbol->variable->keys = keys;
    if (type->kind == TYPE_INTEGER && type_size(type) == 4 && !checker->scope->is_library)
        symbol->widenable = mention;
    return true;
}

static bool declare_typedef(struct checker *checker, const struct declarator *declarator)
{
    const struct symbol *earlier = table_get_string(&checker->scope->symbols, declarator->name);
    const struct type *type = check_type(checker, declarator->type);
    uint32_t alignment = 0;

    if (!type || !check_alignment(checker, declarator, &alignment))
        return false;
    /* After a struct's body, the attribute is the struct's own, and has been applied. */
    if (alignment && (declarator->packing.alignment || !declarator->type->specifiers->has_body))
        type = type_aligned(checker->types, type, alignment);
    /* C allows the same typedef twice, and headers do it. */
    if (earlier && earlier->kind == SYMBOL_TYPE && type_equal(earlier->type, type) &&
        declarator->place.source->is_preprocessed)
        return true;
    return check_new_name(checker, declarator) &&
           symbol_add(
               checker, declarator->name,
               (struct symbol){SYMBOL_TYPE, type_typedef(checker->types, declarator->name, type)});
}

static bool declare_extern(struct checker *checker, const struct declarator *declarator)
{
    struct symbol symbol = {SYMBOL_EXTERN, check_type(checker, declarator->type),
                            .declarator = declarator};

    if (!symbol.type)
        return false;
    if (declarator->type->derivation == DERIVE_FUNCTION && declarator->place.source->is_built_in) {
        symbol.kind = SYMBOL_ROUTINE;
        symbol.type = symbol.type->target;
        if (!check_parameters(checker, declarator->type, &symbol.parameters))
            return false;
    }
    /* C headers declare much, and some of it twice. */
    if (!table_get_string(&checker->scope->symbols, declarator->name))
        symbol_add(checker, declarator->name, symbol);
    return true;
}

static bool declare(struct checker *checker, enum storage storage,
                    const struct declarator *declarator)
{
    bool is_function = declarator->type->derivation == DERIVE_FUNCTION;

    if (!check_plain_name(checker, declarator))
        return false;
    if (storage == STORAGE_TYPEDEF)
        return declare_typedef(checker, declarator);
    if (storage == STORAGE_EXTERN || (is_function && storage_scope(storage) == SCOPE_GLOBAL))
        return declare_extern(checker, declarator);
    if (storage == STORAGE_AUTO || storage == STORAGE_REGISTER || storage == STORAGE_STATIC)
        return refuse(checker, declarator->type->specifiers->place, "D_DECL_BADCLASS",
                      "D's variables are global, self or this, and never auto, register or static");
    return declare_variable(checker, storage_scope(storage), declarator);
}

static bool check_c_declaration(struct checker *checker, const struct declaration *declaration)
{
    struct specifiers *specifiers = declaration->specifiers;

    if (!check_specifiers(checker, specifiers))
        return false;
    if (!declaration->declarators.count && specifiers->base < BASE_STRUCT)
        return refuse(checker, declaration->place, "D_DECL_USELESS", "this declares nothing");
    vector_for_each(declarator, &declaration->declarators) {
        if (!declare(checker, specifiers->storage, declarator))
            return false;
    }
    return true;
}

static bool check_inline(struct checker *checker, const struct declaration *declaration)
{
    const struct declarator *subject = &declaration->subject;
    struct symbol symbol = {SYMBOL_INLINE, .scope = checker->scope, .declarator = subject};

    if (declaration->specifiers->storage != STORAGE_NONE)
        return refuse(checker, declaration->place, "D_DECL_BADCLASS",
                      "an inline cannot have a storage class");
    symbol.type = keyed_type(checker, subject->type, &symbol.parameters);
    if (!symbol.type || !check_new_name(checker, subject) ||
        !check_object_type(checker, symbol.type, subject->place, subject->name))
        return false;
    if (!checker->scope->is_library && !expand_definition(checker, &symbol))
        return false;
    symbol_add(checker, subject->name, symbol);
    return true;
}

static bool check_translator(struct checker *checker, const struct declaration *declaration)
{
    struct translator *translator = ARENA_NEW(checker->arena, struct translator);
    const struct type *output = check_type(checker, declaration->output);
    const struct type *input = output ? check_type(checker, declaration->subject.type) : NULL;

    if (!input)
        return false;
    if (!type_is_record(output) || !type_size(output))
        return refuse(checker, declaration->output->place, "D_XLATE_SOU",
                      "a translator must yield a struct or union that is defined, and not %s",
                      output->name);
    if (!check_object_type(checker, input, declaration->subject.place, declaration->subject.name))
        return false;
    *translator = (struct translator){output, input, declaration, checker->scope};
    if (!checker->scope->is_library) {
        vector_for_each(other, &checker->scope->translators) {
            if (type_equal((*other)->output, output) && type_equal((*other)->input, input))
                return refuse(checker, declaration->place, "D_XLATE_REDECL",
                              "there is already a translator from %s to %s", input->name,
                              output->name);
        }
        if (!expand_translator_definition(checker, translator))
            return false;
    }
    vector_push_in(checker->arena, &checker->scope->translators, translator);
    return true;
}

bool check_declaration(struct checker *checker, struct declaration *declaration)
{
    switch (declaration->kind) {
    case DECLARATION_INLINE:
        return check_inline(checker, declaration);
    case DECLARATION_TRANSLATOR:
        return check_translator(checker, declaration);
    case DECLARATION_CLAUSE:
        return check_clause(checker, declaration);
    default:
        return check_c_declaration(checker, declaration);
    }
}

bool check_library_declaration(struct checker *checker, struct declaration *declaration)
{
    struct scope *scope = checker->scope;
    const struct binding *bindings = checker->bindings;

    if (declaration->is_checked)
        return true;
    if (checker->depth >= LIMIT_HEIGHT)
        return refuse(checker, declaration->place, "D_LIMIT",
                      "declarations depend on each other more than %d deep", LIMIT_HEIGHT);
    declaration->is_checked = true;
    checker->scope = &checker->script->front_end->shared;
    checker->bindings = NULL;
    checker->depth++;
    declaration->is_checked = check_declaration(checker, declaration);
    checker->depth--;
    checker->scope = scope;
    checker->bindings = bindings;
    return declaration->is_checked;
}
