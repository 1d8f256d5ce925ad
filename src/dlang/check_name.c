/* What a name stands for: a parameter, the script's own, a built-in, a library's or the kernel's.
 */
#include <string.h>

#include "dlang/check.h"

struct symbol *symbol_add(struct checker *checker, const char *name, struct symbol symbol)
{
    struct symbol *copy = arena_copy(checker->arena, &symbol, sizeof(symbol));

    copy->scope = checker->scope;
    *table_put_string(&checker->scope->symbols, name) = copy;
    return copy;
}

struct symbol *symbol_add_variable(struct checker *checker, enum variable_scope scope,
                                   const char *name, const struct type *type)
{
    struct script *script = checker->script;
    struct variable *variable = ARENA_NEW(checker->arena, struct variable);

    *variable = (struct variable){name, scope, script->variables.count, type};
    vector_push_in(checker->arena, &script->variables, variable);
    return symbol_add(checker, variable_label(checker->arena, scope, name),
                      (struct symbol){SYMBOL_VARIABLE, type, .variable = variable});
}

/* Whether the script gives the name a meaning of its own, if only further on. */
static bool is_claimed(const struct checker *checker, const char *name)
{
    const struct mention *mention = table_get_string(&checker->scope->mentions, name);

    return !checker->scope->is_library && mention && (mention->is_assigned || mention->declaration);
}

bool symbol_find(struct checker *checker, const char *name, struct symbol **out)
{
    const struct scope *shared = &checker->script->front_end->shared;
    const struct mention *mention;

    *out = table_get_string(&checker->scope->symbols, name);
    if (*out || is_claimed(checker, name))
        return true;
    if (!library_find(checker->script, name, &mention, checker->error))
        return false;
    if (mention && !check_library_declaration(checker, mention->declaration))
        return false;
    *out = table_get_string(&shared->symbols, name);
    return true;
}

static const struct binding *find_binding(const struct checker *checker, const struct syntax *name)
{
    const struct binding *binding = name->scope == SCOPE_GLOBAL ? checker->bindings : NULL;

    while (binding && !string_equals(binding->name, name->text))
        binding = binding->next;
    return binding;
}

/* Whether the name is settled without looking at any declaration. */
bool check_is_bound(const struct checker *checker, const struct syntax *name)
{
    return name->scope == SCOPE_GLOBAL && (find_binding(checker, name) || strchr(name->text, '`') ||
                                           signature_names_value(name->text));
}

/* Whether the script has given the name a meaning of its own. */
bool check_is_own_name(const struct checker *checker, const struct syntax *name)
{
    return find_binding(checker, name) || is_claimed(checker, name->text) ||
           table_get_string(&checker->scope->symbols, name->text);
}

bool refuse_unknown(struct checker *checker, struct place place, const char *name, bool is_call)
{
    struct nearest *nearest = ARENA_NEW(checker->arena, struct nearest);
    struct text names = {0};

    place_error(place, checker->error, is_call ? "D_FUNC_UNDEF" : "D_IDENT_UNDEF",
                is_call ? "there is no function %s()" : "%s has not been declared or assigned",
                name);
    signature_suggest(name, is_call, nearest);
    table_for_each(entry, &checker->scope->symbols) {
        if (!is_call && ((const struct symbol *)entry->value)->kind != SYMBOL_TYPE)
            nearest_offer(nearest, name, entry->key, NULL);
    }
    nearest_append(nearest, ", ", &names);
    if (is_claimed(checker, name) || (!is_call && !names.length))
        error_fix(checker->error, "a variable must be declared or assigned above its first use");
    else if (names.length)
        error_fix(checker->error, "did you mean %s?", text_string(&names));
    text_close(&names);
    return false;
}

static struct node *refuse_bare(struct checker *checker, const struct syntax *syntax,
                                const char *what)
{
    return refuse(checker, syntax->place, "D_IDENT_BADREF", "%s is %s, and has no value by itself",
                  syntax->text, what);
}

static struct node *built_in_value(struct checker *checker, const struct syntax *syntax)
{
    const struct signature *signature = signature_find(syntax->text);
    int argument = signature_argument_number(syntax->text);

    if (string_equals(syntax->text, "NULL"))
        return node_integer(checker, checker_type(checker, 'i'), 0, syntax->place);
    if (argument >= 0) {
        struct node *node =
            node_new(checker, NODE_ARGUMENT, checker_type(checker, 'l'), syntax->place);

        node->value = argument;
        checker->clause->used_arguments |= 1U << argument;
        return node;
    }
    if (!signature || signature->id == BUILTIN_UREGS)
        return refuse_bare(checker, syntax, "an array");
    if (signature->id == BUILTIN_CURTHREAD && !checker->scope->is_library)
        checker->clause->stability = STABILITY_OF_KERNEL;
    return node_call(checker, signature->id, syntax->place);
}

static struct node *symbol_value(struct checker *checker, const struct symbol *symbol,
                                 const struct syntax *syntax)
{
    struct node *node;

    switch (symbol->kind) {
    case SYMBOL_VARIABLE:
        if (symbol->variable->keys.count)
            return refuse_bare(checker, syntax, "an associative array");
        node = node_new(checker, NODE_VARIABLE, symbol->type, syntax->place);
        node->variable = symbol->variable;
        return node;
    case SYMBOL_ENUMERATOR:
        return node_integer(checker, symbol->type, symbol->value, syntax->place);
    case SYMBOL_INLINE:
        if (symbol->parameters.count)
            return refuse_bare(checker, syntax, "an inline array");
        return expand_inline(checker, symbol, &(struct nodes){0}, syntax->place);
    case SYMBOL_EXTERN:
        return check_kernel_symbol(checker, syntax->text, symbol->type, syntax->place);
    case SYMBOL_ROUTINE:
        return refuse_bare(checker, syntax, "a function");
    default:
        return refuse(checker, syntax->place, "D_SYNTAX", "%s is a type, and not a value",
                      syntax->text);
    }
}

/* What is left for a name that nothing declares. */
static struct node *undeclared_value(struct checker *checker, const struct syntax *syntax,
                                     const char *label)
{
    const struct signature *signature = signature_find(label);
    const struct type *type = NULL;
    int64_t value = 0;

    if (syntax->scope == SCOPE_GLOBAL && !is_claimed(checker, label)) {
        if (signature && (signature->id == BUILTIN_STACK || signature->id == BUILTIN_USTACK))
            return node_call(checker, signature->id, syntax->place);
        if (signature)
            return refuse_bare(checker, syntax, "a function");
        type = type_of_kernel_enumerator(checker->types, label, &value);
    }
    if (type)
        return node_integer(checker, type, value, syntax->place);
    refuse_unknown(checker, syntax->place, label, false);
    return NULL;
}

struct node *check_name(struct checker *checker, const struct syntax *syntax)
{
    const struct binding *binding = find_binding(checker, syntax);
    const char *label = variable_label(checker->arena, syntax->scope, syntax->text);
    struct symbol *symbol;

    if (binding) {
        struct node *copy = arena_copy(checker->arena, binding->value, sizeof(*copy));

        copy->place = syntax->place;
        return copy;
    }
    if (check_root_named(checker, syntax) == 1)
        return check_result(checker, syntax->place);
    if (string_starts_with(label, "D`"))
        label += strlen("D`");
    else if (strchr(label, '`'))
        return check_kernel_symbol(checker, label, NULL, syntax->place);
    else if (signature_names_value(label))
        return built_in_value(checker, syntax);
    if (!symbol_find(checker, label, &symbol))
        return NULL;
    return symbol ? symbol_value(checker, symbol, syntax)
                  : undeclared_value(checker, syntax, label);
}
