/* Arithmetic, comparisons, logic and ?:, under D's rules for converting their operands. */
#include "dlang/check.h"

static bool is_integer(const struct node *node)
{
    return node->type->kind == TYPE_INTEGER;
}

static bool is_pointer(const struct node *node)
{
    return !node->translator &&
           (node->type->kind == TYPE_POINTER || node->type->kind == TYPE_ARRAY);
}

static bool advise_on(struct checker *checker, const struct node *node)
{
    if (node->kind == NODE_AGGREGATION)
        error_fix(checker->error, "a script cannot read an aggregation: keep a variable too");
    else if (node->translator)
        error_fix(checker->error, "a translated pointer has no value: take a member with ->");
    else if (node->type->kind == TYPE_FLOAT)
        error_fix(checker->error, "D does not compute with floating-point numbers");
    return false;
}

bool refuse_operands(struct checker *checker, const struct syntax *syntax, const struct node *left,
                     const struct node *right)
{
    place_error(syntax->place, checker->error, "D_OP_INCOMPAT",
                "the operands have incompatible types: \"%s\" %s \"%s\"", left->type->name,
                syntax->kind == SYNTAX_CONDITIONAL ? ":" : syntax->text, right->type->name);
    if (left->type->kind == TYPE_STRING && is_integer(right) && right->kind == NODE_ARGUMENT)
        error_fix(checker->error, "to read a string from the process, use copyinstr()");
    if (right->type->kind == TYPE_STRING && left->kind == NODE_ARGUMENT)
        error_fix(checker->error, "to read a string from the process, use copyinstr()");
    advise_on(checker, left);
    return advise_on(checker, right);
}

bool check_integer_operands(struct checker *checker, const struct syntax *syntax,
                            const struct node *left, const struct node *right)
{
    enum operation operation = syntax->operation;
    const struct node *wrong = is_integer(left) ? right : left;
    bool is_arithmetic = operation <= OPERATION_DIVIDE || operation == OPERATION_NEGATE;

    if (is_integer(wrong))
        return true;
    place_error(syntax->place, checker->error, is_arithmetic ? "D_OP_ARITH" : "D_OP_INT",
                "%s works on integers, and not on %s", syntax->text, wrong->type->name);
    return advise_on(checker, wrong);
}

/* The wider of two integer types, or the unsigned one, without a typedef's or an enum's name. */
static const struct type *wider(struct checker *checker, const struct type *left,
                                const struct type *right)
{
    unsigned size = MAX(type_size(left), type_size(right));
    bool is_unsigned = (type_size(left) == size && !left->is_signed) ||
                       (type_size(right) == size && !right->is_signed);

    return type_integer(checker->types, size, !is_unsigned);
}

const struct type *check_promoted(struct checker *checker, const struct type *type)
{
    return wider(checker, type, checker_type(checker, 'i'));
}

const struct type *check_common_type(struct checker *checker, const struct type *left,
                                     const struct type *right)
{
    return check_promoted(checker, wider(checker, left, right));
}

/* Unlike convert(), it keeps a literal a literal. */
static struct node *widen(struct checker *checker, struct node *node, const struct type *type)
{
    bool is_literal = node->is_literal;

    node = convert(checker, node, type);
    node->is_literal = is_literal;
    return node;
}

struct node *check_unary(struct checker *checker, const struct syntax *syntax)
{
    const struct syntax *inner = syntax_operand(syntax, 0);
    bool is_not = syntax->operation == OPERATION_NOT;
    struct node *operand = is_not
                               ? check_condition(checker, inner, "D_OP_SCALAR", "the operand of !")
                               : check_value(checker, inner);

    operand = check_value_as(checker, operand, VALUE_AS_NUMBER);
    if (!operand || (!is_not && !check_integer_operands(checker, syntax, operand, operand)))
        return NULL;
    if (is_not)
        return fold_unary(checker, OPERATION_NOT, checker_type(checker, 'i'), operand);

    const struct type *type = check_promoted(checker, operand->type);

    operand = widen(checker, operand, type);
    if (syntax->operation != OPERATION_ADD)
        return fold_unary(checker, syntax->operation, type, operand);
    return operand->kind == NODE_INTEGER ? operand : node_around(checker, NODE_CAST, type, operand);
}

struct node *check_scaled(struct checker *checker, struct node *count, const struct type *pointer)
{
    const struct type *type = type_integer(checker->types, 8, false);
    uint32_t size = type_size(pointer->target);

    count = convert(checker, count, type);
    if (size == 1)
        return count;
    return fold_binary(checker, OPERATION_MULTIPLY, type, count,
                       node_integer(checker, type, size, count->place), count->place);
}

static struct node *pointer_difference(struct checker *checker, struct node *left,
                                       struct node *right, struct place place)
{
    const struct type *type = type_predefined(checker->types, "ptrdiff_t");
    struct node *size = node_integer(checker, type, type_size(left->type->target), place);
    struct node *bytes =
        fold_binary(checker, OPERATION_SUBTRACT, type, convert(checker, left, type),
                    convert(checker, right, type), place);

    return fold_binary(checker, OPERATION_DIVIDE, type, bytes, size, place);
}

static struct node *check_pointer_arithmetic(struct checker *checker, const struct syntax *syntax,
                                             struct node *left, struct node *right)
{
    bool is_sum = syntax->operation == OPERATION_ADD;
    bool is_reversed = is_sum && is_integer(left);
    struct node *pointer = is_reversed ? right : left;
    struct node *other = is_reversed ? left : right;
    bool is_difference = !is_sum && is_pointer(pointer) && is_pointer(other) &&
                         convert_pointers_agree(pointer->type, other->type) &&
                         type_size(other->type->target);

    if (!is_pointer(pointer) || !type_size(pointer->type->target) ||
        !(is_integer(other) || is_difference)) {
        refuse_operands(checker, syntax, left, right);
        if (is_pointer(pointer) && is_integer(other))
            return advise(checker, "to count in bytes, cast the pointer to char *");
        if (is_sum && convert_is_text(left->type) && convert_is_text(right->type))
            return advise(checker, "to join strings, use strjoin()");
        return NULL;
    }
    pointer = convert_decay(checker, pointer);
    if (is_difference)
        return pointer_difference(checker, pointer, other, syntax->place);
    other = check_scaled(checker, other, pointer->type);
    return fold_binary(checker, syntax->operation, pointer->type, is_reversed ? other : pointer,
                       is_reversed ? pointer : other, syntax->place);
}

/* A string and a count give the string that starts there, and two strings their distance. */
static struct node *check_string_arithmetic(struct checker *checker, const struct syntax *syntax,
                                            struct node *left, struct node *right)
{
    if (!is_integer(left) && !is_integer(right) && syntax->operation == OPERATION_ADD) {
        refuse_operands(checker, syntax, left, right);
        return advise(checker, "to join strings, use strjoin()");
    }

    struct node *node = check_pointer_arithmetic(checker, syntax, convert_decay(checker, left),
                                                 convert_decay(checker, right));

    return node && is_pointer(node) ? convert(checker, node, type_string(checker->types)) : node;
}

static struct node *check_arithmetic(struct checker *checker, const struct syntax *syntax,
                                     struct node *left, struct node *right)
{
    enum operation operation = syntax->operation;

    if (operation <= OPERATION_SUBTRACT &&
        (left->type->kind == TYPE_STRING || right->type->kind == TYPE_STRING))
        return check_string_arithmetic(checker, syntax, left, right);
    if (operation <= OPERATION_SUBTRACT && !(is_integer(left) && is_integer(right)))
        return check_pointer_arithmetic(checker, syntax, left, right);
    if (!check_integer_operands(checker, syntax, left, right))
        return NULL;
    if (operation == OPERATION_SHIFT_LEFT || operation == OPERATION_SHIFT_RIGHT) {
        const struct type *type = check_promoted(checker, left->type);

        return fold_binary(checker, operation, type, widen(checker, left, type), right,
                           syntax->place);
    }

    /* Here D differs from C: two narrow operands are not promoted to int. */
    const struct type *type = wider(checker, left->type, right->type);

    return fold_binary(checker, operation, type, widen(checker, left, type),
                       widen(checker, right, type), syntax->place);
}

/* The type in which two values can be compared or chosen between, or NULL. */
static const struct type *shared_type(struct checker *checker, const struct node *left,
                                      const struct node *right)
{
    const struct type *string = type_string(checker->types);

    if (is_integer(left) && is_integer(right))
        return check_common_type(checker, left->type, right->type);
    if ((is_integer(left) && right->type->is_runtime_value) ||
        (is_integer(right) && left->type->is_runtime_value))
        return checker_type(checker, 'l');
    if (left->type->is_runtime_value && right->type->is_runtime_value)
        return left->type;
    if (left->type->kind == TYPE_STRING || right->type->kind == TYPE_STRING ||
        (type_is_char_array(left->type) && type_is_char_array(right->type)))
        return convert_is_implicit(left, string) && convert_is_implicit(right, string) ? string
                                                                                       : NULL;

    bool left_leads = is_pointer(left) && !(node_is_null(left) && is_pointer(right));
    const struct node *leader = left_leads ? left : right;

    if (!is_pointer(leader))
        return NULL;

    const struct type *pointer =
        convert_userland(checker, type_pointer(checker->types, leader->type->target),
                         leader->type->kind == TYPE_ARRAY ? node_is_in_user_memory(leader)
                                                          : leader->type->is_userland);

    return convert_is_implicit(left_leads ? right : left, pointer) ? pointer : NULL;
}

struct node *check_binary(struct checker *checker, const struct syntax *syntax)
{
    enum operation operation = syntax->operation;
    struct node *operands[2];

    for (size_t i = 0; i < COUNT_OF(operands); i++) {
        operands[i] = operation < OPERATION_LOGICAL_AND
                          ? check_value(checker, syntax_operand(syntax, i))
                          : check_condition(checker, syntax_operand(syntax, i), "D_OP_SCALAR",
                                            "an operand of &&, || or ^^");
        if (!operands[i])
            return NULL;
    }
    if (operation < OPERATION_EQUAL)
        return check_arithmetic(checker, syntax,
                                check_value_as(checker, operands[0], VALUE_AS_NUMBER),
                                check_value_as(checker, operands[1], VALUE_AS_NUMBER));
    if (operation < OPERATION_LOGICAL_AND) {
        check_compared_values(checker, operation, operands);

        const struct type *type = shared_type(checker, operands[0], operands[1]);

        if (!type) {
            refuse_operands(checker, syntax, operands[0], operands[1]);
            return NULL;
        }
        operands[0] = convert(checker, operands[0], type);
        operands[1] = convert(checker, operands[1], type);
    }
    return fold_binary(checker, operation, checker_type(checker, 'i'), operands[0], operands[1],
                       syntax->place);
}

static const struct type *arm_type(struct checker *checker, const struct node *left,
                                   const struct node *right)
{
    const struct type *type = shared_type(checker, left, right);

    if (type || left->translator || node_is_action(left) || node_is_action(right))
        return type;
    if (left->type->kind == TYPE_VOID && right->type->kind == TYPE_VOID)
        return left->type;
    return left->type->kind == right->type->kind && convert_is_implicit(right, left->type)
               ? left->type
               : NULL;
}

/* As in DTrace, the arm that a constant rules out may be wrong; if it is not, its type counts. */
static struct node *choose_now(struct checker *checker, const struct syntax *syntax, bool is_true)
{
    struct clause before = *checker->clause;
    const struct node *other = check_expression(checker, syntax_operand(syntax, is_true ? 2 : 1));

    *checker->clause = before; /* the other arm uses no argument, and does nothing destructive */

    struct node *chosen = check_expression(checker, syntax_operand(syntax, is_true ? 1 : 2));

    if (chosen && node_is_action(chosen))
        return refuse(checker, chosen->place, "D_OP_ACT", "an action cannot be an operand of ?:");
    if (!chosen || !other || chosen->translator)
        return chosen;

    const struct type *type = shared_type(checker, chosen, other);

    return type ? convert(checker, chosen, type) : chosen;
}

static struct node *choose(struct checker *checker, struct node *condition, const struct type *type,
                           struct node *then, struct node *otherwise)
{
    struct node *node = node_around(checker, NODE_CONDITIONAL, type, condition);

    node_with(checker, node, convert(checker, then, type));
    return node_with(checker, node, convert(checker, otherwise, type));
}

struct node *check_conditional(struct checker *checker, const struct syntax *syntax)
{
    struct node *condition =
        check_condition(checker, syntax_operand(syntax, 0), "D_OP_SCALAR", "the condition of ?:");

    if (!condition)
        return NULL;
    if (condition->kind == NODE_INTEGER)
        return choose_now(checker, syntax, condition->value);

    struct node *then = check_value(checker, syntax_operand(syntax, 1));
    struct node *otherwise = then ? check_value(checker, syntax_operand(syntax, 2)) : NULL;

    if (!otherwise)
        return NULL;
    if (then->translator && then->translator == otherwise->translator) {
        struct node **input = &then->operands.items[0];

        *input = choose(checker, condition, (*input)->type, *input, node_operand(otherwise, 0));
        return then;
    }
    if (node_is_action(then) || node_is_action(otherwise)) {
        place_error(syntax->place, checker->error, "D_OP_ACT",
                    "an action cannot be an operand of ?:");
        return advise(checker, "use if and else, or a predicate");
    }

    const struct type *type = arm_type(checker, then, otherwise);

    if (type)
        return choose(checker, condition, type, then, otherwise);
    refuse_operands(checker, syntax, then, otherwise);
    return NULL;
}
