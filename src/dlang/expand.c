/*
 * Inlines and translators. xlate<T>(x) at first yields an untranslated node, which holds x and
 * the translator; taking a member of it then computes that member alone.
 */
#include <string.h>

#include "dlang/check.h"

/* The parameters of one expansion, and the nodes that evaluate their arguments once. */
struct expansion {
    const struct binding *bindings;
    struct nodes binds;
};

static bool is_free_to_repeat(const struct node *node)
{
    return node->kind == NODE_INTEGER || node->kind == NODE_STRING ||
           node->kind == NODE_TEMPORARY ||
           (node->kind == NODE_BUILTIN && node->builtin == BUILTIN_CURTHREAD);
}

/* Returns a node that stands for the argument. */
static const struct node *add_binding(struct checker *checker, struct expansion *expansion,
                                      const char *name, struct node *argument)
{
    struct binding *binding = ARENA_NEW(checker->arena, struct binding);
    struct node *value = argument;

    if (!is_free_to_repeat(argument)) {
        struct node *node = node_around(checker, NODE_BIND, NULL, argument);

        value = node_new(checker, NODE_TEMPORARY, argument->type, argument->place);
        value->value = node->value = checker->clause->temporary_count++;
        vector_push_in(checker->arena, &expansion->binds, node);
    }
    *binding = (struct binding){name ? name : "", value, expansion->bindings};
    expansion->bindings = binding;
    return value;
}

static struct node *enclose(struct checker *checker, const struct expansion *expansion,
                            struct node *body)
{
    /* An untranslated node must stay on top, and only its input can use the parameters. */
    struct node **inner = body->translator ? &body->operands.items[0] : &body;

    for (size_t i = expansion->binds.count; i-- > 0;) {
        expansion->binds.items[i]->type = (*inner)->type;
        *inner = node_with(checker, expansion->binds.items[i], *inner);
    }
    return body;
}

/* Checks a definition's value where it was written, and gives it the type that was declared. */
static struct node *expand(struct checker *checker, const struct expansion *expansion,
                           struct scope *scope, const struct declarator *definition,
                           const struct type *type, const char *mismatch_tag)
{
    struct scope *outer_scope = checker->scope;
    const struct binding *outer_bindings = checker->bindings;

    checker->scope = scope;
    checker->bindings = expansion->bindings;

    struct node *node = check_expression(checker, definition->value);

    checker->scope = outer_scope;
    checker->bindings = outer_bindings;
    if (!node || (node->translator && type_equal(node->type, type)))
        return node;
    if (!convert_is_implicit(node, type))
        return refuse(checker, definition->place, mismatch_tag,
                      "%s is of type %s, and cannot be given a value of type %s", definition->name,
                      type->name, node->type->name);
    return convert(checker, node, convert_userland(checker, type, node->type->is_userland));
}

struct node *expand_inline(struct checker *checker, const struct symbol *symbol,
                           const struct nodes *arguments, struct place place)
{
    const struct declarator *definition = symbol->declarator;
    struct expansion expansion = {0};

    for (size_t i = 0; i < arguments->count; i++)
        add_binding(checker, &expansion, definition->type->parameters.items[i].name,
                    arguments->items[i]);

    struct node *node =
        expand(checker, &expansion, symbol->scope, definition, symbol->type, "D_OP_INCOMPAT");

    if (!node)
        return NULL;
    node = enclose(checker, &expansion, node);
    node->place = place;
    return node;
}

/* Stands for an argument while a definition is checked, after which the result is dropped. */
static struct node *placeholder(struct checker *checker, const struct type *type)
{
    return node_new(checker, NODE_TEMPORARY, type, (struct place){0});
}

bool expand_definition(struct checker *checker, const struct symbol *symbol)
{
    struct nodes arguments = {0};

    vector_for_each(type, &symbol->parameters)
        vector_push_in(checker->arena, &arguments, placeholder(checker, *type));
    return expand_inline(checker, symbol, &arguments, symbol->declarator->place) != NULL;
}

static struct expansion bind_input(struct checker *checker, const struct translator *translator,
                                   struct node *input)
{
    struct expansion expansion = {0};

    add_binding(checker, &expansion, translator->declaration->subject.name, input);
    return expansion;
}

static struct node *expand_field(struct checker *checker, const struct expansion *expansion,
                                 const struct translator *translator,
                                 const struct declarator *definition, struct member *member)
{
    if (!type_find_member(translator->output, definition->name, member))
        return refuse(checker, definition->place, "D_XLATE_MEMB", "%s has no member %s",
                      translator->output->name, definition->name);
    return expand(checker, expansion, translator->scope, definition, member->type,
                  "D_XLATE_INCOMPAT");
}

bool expand_translator_definition(struct checker *checker, const struct translator *translator)
{
    struct expansion expansion =
        bind_input(checker, translator, placeholder(checker, translator->input));
    struct member member;

    vector_for_each(definition, &translator->declaration->declarators) {
        if (!expand_field(checker, &expansion, translator, definition, &member))
            return false;
    }
    return true;
}

static bool load_translators(struct checker *checker, const struct type *output)
{
    const struct declarations *declarations = &checker->script->front_end->shared.declarations;
    const char *space = strrchr(output->name, ' ');

    if (!library_parse_with(checker->script, space ? space + 1 : output->name, checker->error))
        return false;
    /* Checking one may parse more libraries, which adds to the list. */
    for (size_t i = 0; i < declarations->count; i++) {
        if (declarations->items[i]->kind == DECLARATION_TRANSLATOR &&
            !check_library_declaration(checker, declarations->items[i]))
            return false;
    }
    return true;
}

/* One whose input has the very type wins over one that the input can be converted for. */
static const struct translator *find_translator(const struct scope *scope, const struct node *input,
                                                const struct type *output)
{
    const struct translator *found = NULL;

    vector_for_each(each, &scope->translators) {
        if (!type_equal((*each)->output, output))
            continue;
        if (type_equal((*each)->input, input->type))
            return *each;
        if (!found && convert_is_implicit(input, (*each)->input))
            found = *each;
    }
    return found;
}

struct node *expand_xlate(struct checker *checker, struct node *input, const struct type *type,
                          struct place place)
{
    const struct type *output = type->kind == TYPE_POINTER ? type->target : type;
    const struct translator *translator =
        checker->scope->is_library ? NULL : find_translator(checker->scope, input, output);

    if (!translator) {
        if (!load_translators(checker, output))
            return NULL;
        translator = find_translator(&checker->script->front_end->shared, input, output);
    }
    if (!translator || input->translator)
        return refuse(checker, place, "D_XLATE_NONE", "there is no translator from %s to %s",
                      input->type->name, type->name);

    struct node *node = node_new(checker, NODE_TRANSLATION, type, place);
    bool is_userland = input->type->is_userland;

    node->translator = translator;
    return node_with(
        checker, node,
        convert(checker, input, convert_userland(checker, translator->input, is_userland)));
}

static void note_unfilled(struct script *script, const char *member)
{
    vector_for_each(known, &script->unfilled_members)
        if (string_equals(*known, member))
            return;
    vector_push_in(&script->arena, &script->unfilled_members, member);
}

struct node *expand_member(struct checker *checker, struct node *untranslated, const char *name,
                           struct place place)
{
    const struct translator *translator = untranslated->translator;
    struct expansion expansion = bind_input(checker, translator, node_operand(untranslated, 0));
    const struct declarator *chosen = NULL;
    struct member member;

    vector_for_each(definition, &translator->declaration->declarators) {
        if (string_equals(definition->name, name))
            chosen = definition;
    }
    if (!chosen)
        return refuse(checker, place, "D_XLATE_NOCONV",
                      "the translator from %s to %s has no value for %s", translator->input->name,
                      translator->output->name, name);

    if (chosen->value->kind == SYNTAX_NAME && string_equals(chosen->value->text, "NOT_ON_LINUX"))
        note_unfilled(checker->script, chosen->name);

    struct node *node = expand_field(checker, &expansion, translator, chosen, &member);

    if (!node)
        return NULL;
    /* It may be a variable, which must not be assigned to through the translator. */
    if (!node->translator && !expansion.binds.count && !is_free_to_repeat(node))
        node = node_around(checker, NODE_SEQUENCE, node->type, node);
    node = enclose(checker, &expansion, node);
    node->place = place;
    return node;
}

struct node *expand_whole(struct checker *checker, struct node *untranslated)
{
    const struct translator *translator = untranslated->translator;
    struct expansion expansion = bind_input(checker, translator, node_operand(untranslated, 0));
    struct node *whole =
        node_new(checker, NODE_TRANSLATION, translator->output, untranslated->place);

    vector_for_each(definition, &translator->declaration->declarators) {
        struct member member;
        struct node *value = expand_field(checker, &expansion, translator, definition, &member);

        if (value && value->translator && value->type->kind == TYPE_POINTER)
            continue; /* it points to nothing that exists, so it stays NULL */
        if (value && value->translator)
            value = expand_whole(checker, value);
        if (!value)
            return NULL;
        node_with(checker, whole, node_around(checker, NODE_FIELD, member.type, value));
        vector_last(&whole->operands)->member = member;
    }
    return enclose(checker, &expansion, whole);
}

/* (p = alloca(sizeof(T)), *p = xlate<T>(x), p) */
struct node *expand_into_scratch(struct checker *checker, struct node *untranslated)
{
    const struct type *pointer = untranslated->type;
    struct place place = untranslated->place;
    struct node *whole = expand_whole(checker, untranslated);
    struct expansion expansion = {0};

    if (!whole)
        return NULL;

    struct node *size =
        node_integer(checker, checker_type(checker, 'z'), type_size(whole->type), place);
    struct node *memory = node_with(checker, node_call(checker, BUILTIN_ALLOCA, place), size);
    const struct node *address =
        add_binding(checker, &expansion, NULL, convert(checker, memory, pointer));
    struct node *target =
        node_dereference(checker, arena_copy(checker->arena, address, sizeof(*address)));
    struct node *store =
        node_with(checker, node_around(checker, NODE_ASSIGN, whole->type, target), whole);
    struct node *sequence = node_around(checker, NODE_SEQUENCE, pointer, store);

    node_with(checker, sequence, arena_copy(checker->arena, address, sizeof(*address)));
    return enclose(checker, &expansion, sequence);
}
