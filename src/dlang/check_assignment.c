/* =, op=, ++ and --. The first of these on a name declares the variable. */
#include "dlang/check.h"

/* The name in `x` or `x[keys]`, or NULL. */
static const struct syntax *name_in(const struct syntax *target)
{
    const struct syntax *name = target->kind == SYNTAX_INDEX ? syntax_operand(target, 0) : target;

    return name->kind == SYNTAX_NAME ? name : NULL;
}

static bool is_undeclared(struct checker *checker, const struct syntax *target, bool *out)
{
    const struct syntax *name = name_in(target);
    struct symbol *symbol = NULL;

    *out = false;
    if (!name || check_is_bound(checker, name))
        return true;
    if (!symbol_find(checker, variable_label(checker->arena, name->scope, name->text), &symbol))
        return false;
    *out = !symbol;
    return true;
}

static const struct type *variable_type_for(struct checker *checker, struct node *value)
{
    if (type_is_char_array(value->type))
        return type_string(checker->types);
    if (value->type->kind == TYPE_ARRAY)
        return convert_decay(checker, value)->type;
    return value->type;
}

static struct symbol *symbol_of(struct checker *checker, const struct node *node)
{
    const struct variable *variable = node->kind == NODE_VARIABLE ? node->variable : NULL;

    return variable
               ? table_get_string(&checker->scope->symbols,
                                  variable_label(checker->arena, variable->scope, variable->name))
               : NULL;
}

void check_widen(struct checker *checker, const struct node *variable)
{
    const struct symbol *symbol = symbol_of(checker, variable);

    if (symbol && symbol->widenable) {
        symbol->widenable->needs_64_bits = true;
        checker->widened = variable;
    }
}

/* Whether it is a reading of a clock, or was computed from one without being cut down. */
static bool is_time(struct checker *checker, const struct node *node)
{
    const struct symbol *symbol = symbol_of(checker, node);

    if (type_size(node->type) < 8)
        return false;
    if (symbol)
        return symbol->holds_time;
    if (node->kind == NODE_BUILTIN)
        return node->builtin == BUILTIN_TIMESTAMP || node->builtin == BUILTIN_VTIMESTAMP ||
               node->builtin == BUILTIN_WALLTIMESTAMP;
    if (node->kind == NODE_CALL ||
        (node->kind == NODE_BINARY && node->operation > OPERATION_DIVIDE))
        return false;
    vector_for_each(operand, &node->operands)
        if (*operand && is_time(checker, *operand))
            return true;
    return false;
}

/*
 * On Solaris and macOS an int still holds 64 bits, and scripts go on from `start = 0` or
 * `self int start` to `start = timestamp`. So an int that a mere literal made is widened by any
 * 64-bit value. One that was declared is widened only by a time: `fd = arg0` relies on the cut.
 */
static void widen_for(struct checker *checker, const struct node *target, const struct node *value)
{
    struct symbol *symbol = symbol_of(checker, target);

    if (!symbol || value->type->kind != TYPE_INTEGER || type_size(value->type) < 8 ||
        (node_is_constant(value) && value->value == (int32_t)value->value))
        return;
    symbol->holds_time |= is_time(checker, value);
    if (symbol->holds_time || !symbol->declarator)
        check_widen(checker, target);
}

static struct node *declare(struct checker *checker, const struct syntax *target,
                            const struct type *type, bool is_from_literal)
{
    const struct syntax *name = name_in(target);
    struct mention *mention = table_get_string(
        &checker->scope->mentions, variable_label(checker->arena, name->scope, name->text));

    if (mention && mention->needs_64_bits)
        type = checker_type(checker, 'l');

    struct node *node = node_new(checker, NODE_VARIABLE, type, name->place);
    bool is_new;

    if (target != name && name->scope == SCOPE_CLAUSE)
        return refuse(checker, name->place, "D_ARR_LOCAL",
                      "an associative array cannot be a this-> variable");
    if (!check_key_values(checker, target == name ? NULL : target, node) ||
        !is_undeclared(checker, target, &is_new))
        return NULL;
    if (!is_new) /* as in a[a[0] = 1] = 2 */
        return check_expression(checker, target);

    struct symbol *symbol = symbol_add_variable(checker, name->scope, name->text, type);

    if (is_from_literal && type_size(type) < 8 && !checker->scope->is_library && mention &&
        !mention->declaration)
        symbol->widenable = mention;
    node->variable = symbol->variable;
    return check_key_types(checker, node, &node->variable->keys, NULL, false) ? node : NULL;
}

/* Whether the object is, or is reached from, something that only describes the system. */
static bool is_read_only(const struct node *node)
{
    while (node->kind == NODE_MEMBER || node->kind == NODE_INDEX || node->kind == NODE_DEREFERENCE)
        node = node_operand(node, 0);
    return node->kind == NODE_BUILTIN || node->kind == NODE_ARGUMENT || node->kind == NODE_STRING;
}

static bool check_writable(struct checker *checker, const struct syntax *syntax,
                           const struct node *target)
{
    const struct node *object = target;

    while (object->kind == NODE_MEMBER || object->kind == NODE_INDEX)
        object = node_operand(object, 0);
    if (target->kind != NODE_STRING && (is_read_only(target) || node_is_in_user_memory(target)))
        return refuse(checker, syntax->place, "D_OP_WRITE",
                      "%s cannot change this: a script can write only to its own variables",
                      syntax->text);
    if (object->kind != NODE_VARIABLE && object->kind != NODE_DEREFERENCE)
        return refuse(checker, syntax->place, "D_OP_LVAL", "%s needs a variable to change",
                      syntax->text);
    return true;
}

static bool check_has_value(struct checker *checker, const struct syntax *syntax,
                            const struct node *value)
{
    if (value->translator || value->kind == NODE_AGGREGATION)
        return refuse(checker, value->place, "D_OP_DYN", "%s has no value to assign",
                      value->translator ? "a translated pointer" : "an aggregation");
    if (value->type->kind != TYPE_VOID &&
        (type_size(value->type) || value->type->kind == TYPE_ARRAY))
        return true;
    place_error(syntax->place, checker->error, "D_OP_VOID", "there is no value here to assign");
    if (value->kind == NODE_CALL && signature_of(value->builtin)->class == CLASS_AGGREGATING)
        return advise(checker, "an aggregation's name starts with @");
    return false;
}

struct node *check_assignment(struct checker *checker, const struct syntax *syntax)
{
    const struct syntax *left = syntax_operand(syntax, 0);
    struct node *value = check_value(checker, syntax_operand(syntax, 1));
    bool is_new;

    if (!value || !is_undeclared(checker, left, &is_new) ||
        (is_new && !check_has_value(checker, syntax, value)))
        return NULL;

    struct node *target =
        is_new ? declare(checker, left, variable_type_for(checker, value), value->is_literal)
               : check_expression(checker, left);

    if (!target)
        return NULL;
    if (target->kind == NODE_AGGREGATION)
        return refuse(checker, syntax->place, "D_OP_ACT",
                      "an assignment to an aggregation must be a whole statement");
    if (value->translator && type_equal(value->type, target->type))
        value = expand_into_scratch(checker, value);
    if (!value)
        return NULL;
    if (target->type->kind == TYPE_ARRAY && !convert_is_text(value->type))
        return refuse(checker, syntax->place, "D_OP_ARRFUN",
                      "an array cannot be assigned as a whole");
    if (!convert_is_implicit(value, target->type)) {
        refuse_operands(checker, syntax, target, value);
        return NULL;
    }
    if (!check_writable(checker, syntax, target))
        return NULL;
    if (target->type->kind == TYPE_INTEGER)
        value = check_value_as(checker, value, VALUE_AS_NUMBER);
    widen_for(checker, target, value);
    return node_with(checker, node_around(checker, NODE_ASSIGN, target->type, target),
                     convert(checker, value, target->type));
}

static bool is_sizeless_pointer(const struct node *node)
{
    return node->type->kind == TYPE_POINTER && !type_size(node->type->target);
}

static bool check_update_operands(struct checker *checker, const struct syntax *syntax,
                                  const struct node *target, const struct node *value)
{
    if (syntax->operation > OPERATION_SUBTRACT)
        return check_integer_operands(checker, syntax, target, value);
    if (!type_is_scalar(target->type) || !type_is_scalar(value->type)) {
        place_error(syntax->place, checker->error, "D_OP_SCALAR",
                    "%s works on integers and pointers, and not on %s", syntax->text,
                    (type_is_scalar(target->type) ? value : target)->type->name);
        if (target->kind == NODE_AGGREGATION)
            return advise(checker, "write = count() or = sum(value)");
        return false;
    }
    if (is_sizeless_pointer(target) || is_sizeless_pointer(value))
        return refuse(checker, syntax->place, "D_OP_VFPTR",
                      "%s cannot be used with a pointer to something of unknown size",
                      syntax->text);
    return value->type->kind == TYPE_INTEGER || refuse_operands(checker, syntax, target, value);
}

static struct node *update_target(struct checker *checker, const struct syntax *syntax,
                                  const struct node *value)
{
    const struct syntax *left = syntax_operand(syntax, 0);
    bool is_new;

    if (!is_undeclared(checker, left, &is_new))
        return NULL;
    if (!is_new)
        return check_expression(checker, left);
    if (value->type->kind != TYPE_INTEGER)
        return refuse(checker, left->place, "D_VAR_UNDEF", "%s has not been declared or assigned",
                      name_in(left)->text);
    return declare(checker, left,
                   syntax->kind == SYNTAX_UPDATE ? value->type : checker_type(checker, 'l'),
                   value->is_literal);
}

struct node *check_update(struct checker *checker, const struct syntax *syntax)
{
    struct node *value = syntax->kind == SYNTAX_UPDATE
                             ? check_value(checker, syntax_operand(syntax, 1))
                             : node_integer(checker, checker_type(checker, 'i'), 1, syntax->place);

    value = check_value_as(checker, value, VALUE_AS_NUMBER);

    struct node *target = value ? update_target(checker, syntax, value) : NULL;

    if (!target || !check_update_operands(checker, syntax, target, value) ||
        !check_writable(checker, syntax, target))
        return NULL;

    struct node *node = node_around(checker, NODE_UPDATE, target->type, target);

    node->operation = syntax->operation;
    node->is_postfix = syntax->kind == SYNTAX_POSTFIX;
    if (target->type->kind == TYPE_POINTER) {
        node->operation_type = target->type;
        return node_with(checker, node, check_scaled(checker, value, target->type));
    }
    if (node->operation == OPERATION_SHIFT_LEFT || node->operation == OPERATION_SHIFT_RIGHT) {
        node->operation_type = check_promoted(checker, target->type);
        return node_with(checker, node, value);
    }
    widen_for(checker, target, value);
    node->operation_type = check_common_type(checker, target->type, value->type);
    return node_with(checker, node, convert(checker, value, node->operation_type));
}

struct node *check_presumed_array(struct checker *checker, const struct syntax *element)
{
    return declare(checker, element, checker_type(checker, 'l'), false);
}
