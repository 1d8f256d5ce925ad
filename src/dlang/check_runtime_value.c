/*
 * The values of a language's runtime (abi/values.h). Their types are known only when a probe
 * fires, so each is a string, but one that turns into a number wherever a number is needed.
 */
#include <stdio.h>
#include <string.h>

#include "dlang/check.h"

static bool is_step(const struct syntax *syntax)
{
    return syntax->kind == SYNTAX_ARROW || syntax->kind == SYNTAX_INDEX;
}

static bool is_global_name(const struct syntax *syntax, const char *name)
{
    return syntax->kind == SYNTAX_NAME && syntax->scope == SCOPE_GLOBAL &&
           string_equals(syntax->text, name);
}

static bool is_on_probes_named(const struct checker *checker, const char *name)
{
    vector_for_each(description, &checker->clause->descriptions)
        if (description->id || !string_equals(description->pattern.name, name))
            return false;
    return checker->clause->descriptions.count > 0;
}

int check_root_named(struct checker *checker, const struct syntax *syntax)
{
    int root = -1;

    if (is_global_name(syntax, "receiver"))
        root = VALUE_RECEIVER;
    else if (is_global_name(syntax, "retval") && is_on_probes_named(checker, "return"))
        root = 1;
    else if (is_global_name(syntax, "exception") && is_on_probes_named(checker, "unwind"))
        root = 0;
    return root >= 0 && !check_is_own_name(checker, syntax) ? root : -1;
}

/* The args[N] or the name that a chain of steps starts with, or NULL. */
static const struct syntax *find_root(struct checker *checker, const struct syntax *syntax)
{
    for (; is_step(syntax); syntax = syntax_operand(syntax, 0))
        if (syntax->kind == SYNTAX_INDEX && is_global_name(syntax_operand(syntax, 0), "args"))
            return syntax;
    return check_root_named(checker, syntax) >= 0 ? syntax : NULL;
}

bool check_is_runtime_value(struct checker *checker, const struct syntax *syntax)
{
    const struct environment *environment = checker->types->environment;

    return environment->has_runtime_values && find_root(checker, syntax) &&
           environment->has_runtime_values(environment->context, checker->clause);
}

static const struct node *constant_key(struct checker *checker, const struct syntax *syntax)
{
    const struct node *key = check_value(checker, syntax_operand(syntax, 1));

    if (!key ||
        (syntax->operands.count == 2 && (node_is_constant(key) || key->kind == NODE_STRING)))
        return key;
    return refuse(checker, key->place, "D_PROTO_ARG", "this index must be one constant");
}

static bool start_path(struct checker *checker, const struct syntax *root, struct value_path *path,
                       struct text *name)
{
    if (root->kind == SYNTAX_NAME) {
        path->root = check_root_named(checker, root);
        text_append_string(name, root->text);
        return true;
    }

    const struct node *index = constant_key(checker, root);

    if (!index)
        return false;
    if (!node_is_constant(index) || (uint64_t)index->value >= VALUE_MAX_ARGUMENTS)
        return refuse(checker, index->place, "D_ARGS_IDX",
                      "the index of args[] must be from 0 to %d", VALUE_MAX_ARGUMENTS - 1);
    path->root = index->value;
    text_printf(name, "args[%u]", path->root);
    return true;
}

static bool build_path(struct checker *checker, const struct syntax *syntax,
                       const struct syntax *root, struct value_path *path, struct text *name)
{
    if (syntax == root)
        return start_path(checker, root, path, name);
    if (!build_path(checker, syntax_operand(syntax, 0), root, path, name))
        return false;

    const struct node *key = syntax->kind == SYNTAX_INDEX ? constant_key(checker, syntax) : NULL;

    if (syntax->kind == SYNTAX_INDEX && !key)
        return false;

    const char *word = !key ? syntax->text : key->kind == NODE_STRING ? key->string : "";

    if (path->step_count == VALUE_MAX_STEPS || strlen(word) >= VALUE_NAME_BYTES)
        return refuse(checker, syntax->place, "D_LIMIT",
                      "a value can be %d steps deep, and their names %d bytes long",
                      VALUE_MAX_STEPS, VALUE_NAME_BYTES - 1);

    struct value_step *step = &path->steps[path->step_count++];

    snprintf(step->name, sizeof(step->name), "%s", word);
    if (key && node_is_constant(key)) {
        step->kind = VALUE_STEP_INDEX;
        step->index = key->value;
        text_printf(name, "[%lld]", (long long)key->value);
    } else {
        step->kind = key ? VALUE_STEP_KEY : VALUE_STEP_MEMBER;
        text_printf(name, key ? "[\"%s\"]" : "->%s", word);
    }
    return true;
}

/* Its number in the script, or -1. */
static int add_path(struct checker *checker, const struct value_path *path, const char *name,
                    struct place place)
{
    struct script *script = checker->script;

    for (size_t i = 0; i < script->values.count; i++)
        if (memcmp(script->values.items[i].path, path, sizeof(*path)) == 0 &&
            string_equals(script->values.items[i].name, name))
            return (int)i;
    if (script->values.count == VALUE_MAX_PATHS) {
        place_error(place, checker->error, "D_LIMIT",
                    "a script can read %d different arguments and members", VALUE_MAX_PATHS);
        return -1;
    }
    vector_push_in(checker->arena, &script->values,
                   (struct script_value){arena_string(checker->arena, name),
                                         arena_copy(checker->arena, path, sizeof(*path))});
    return (int)script->values.count - 1;
}

static struct node *call_routine(struct checker *checker, const char *name, const struct type *type,
                                 struct node *operand)
{
    struct node *call =
        node_with(checker, node_call(checker, BUILTIN_EXTRA, operand->place), operand);

    call->string = name;
    call->type = type;
    return call;
}

static struct node *with_number(struct checker *checker, struct node *call, int64_t number)
{
    return node_with(checker, call,
                     node_integer(checker, checker_type(checker, 'l'), number, call->place));
}

static struct node *read_path(struct checker *checker, int number, struct place place)
{
    struct node *values = node_new(checker, NODE_ARGUMENT, checker_type(checker, 'l'), place);
    struct type *type = type_copy(checker->types, type_string(checker->types));

    type->name = "a runtime's value";
    type->is_runtime_value = true;
    values->value = VALUES_ARGUMENT;
    checker->clause->used_arguments |= 1U << VALUES_ARGUMENT;
    checker->clause->used_values |= UINT64_C(1) << number;
    return with_number(checker, call_routine(checker, "value_text", type, values), number);
}

struct node *check_runtime_value(struct checker *checker, const struct syntax *syntax)
{
    const struct environment *environment = checker->types->environment;
    const struct syntax *root = find_root(checker, syntax);
    struct value_path path;
    struct text name = {0};
    bool is_integer = false;
    int number = -1;

    memset(&path, 0, sizeof(path));
    if (build_path(checker, syntax, root, &path, &name))
        number = add_path(checker, &path, name.bytes, syntax->place);
    text_close(&name);
    if (number < 0)
        return NULL;
    if (!environment->runtime_value(environment->context, checker->clause, &path, &is_integer,
                                    checker->error)) {
        checker->error->tag = "D_ARGS_IDX";
        place_mark(root->place, checker->error);
        return NULL;
    }

    struct node *node = read_path(checker, number, root->place);

    return is_integer ? check_value_as(checker, node, VALUE_AS_NUMBER) : node;
}

static bool is_read_of_path(const struct node *node)
{
    return node->kind == NODE_CALL && string_equals(node->string, "value_text");
}

struct node *check_value_as(struct checker *checker, struct node *node, enum value_use use)
{
    if (!node || !node->type->is_runtime_value || (use == VALUE_AS_REAL && !is_read_of_path(node)))
        return node;

    const struct type *type =
        use == VALUE_AS_REAL ? type_float(checker->types, 8) : checker_type(checker, 'l');

    if (!is_read_of_path(node))
        return with_number(checker, call_routine(checker, "value_kept_number", type, node), use);
    node->string = "value_number";
    node->type = type;
    return with_number(checker, node, use);
}

/* Two values are equal if their texts are. One equals NULL, or 0, if it is either. */
void check_compared_values(struct checker *checker, enum operation operation,
                           struct node *operands[2])
{
    bool is_equality = operation == OPERATION_EQUAL || operation == OPERATION_NOT_EQUAL;

    for (size_t i = 0; i < 2; i++) {
        const struct node *other = operands[1 - i];

        if (is_equality && node_is_null(other))
            operands[i] = check_value_as(checker, operands[i], VALUE_AS_TRUTH);
        else if (other->type->kind == TYPE_INTEGER ||
                 (!is_equality && other->type->is_runtime_value))
            operands[i] = check_value_as(checker, operands[i], VALUE_AS_NUMBER);
    }
}

struct node *check_text_of(struct checker *checker, struct node *node)
{
    const struct type *string = type_string(checker->types);

    if (node->type->kind == TYPE_STRING && !is_read_of_path(node))
        return call_routine(checker, "value_kept_text", string, node);
    if (!node->translator && convert_is_text(node->type))
        return convert(checker, node, string);
    if (node->translator || !type_is_scalar(node->type))
        return refuse(checker, node->place, "D_PROTO_ARG",
                      "only a number, a pointer or a string has a text, and not %s",
                      node->type->name);

    int base = node->type->kind == TYPE_POINTER ? 16 : 10;
    struct node *call = node_call(checker, BUILTIN_LLTOSTR, node->place);

    node_with(checker, call, convert(checker, node, checker_type(checker, 'l')));
    return with_number(checker, call, base);
}
