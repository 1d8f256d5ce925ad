/* Builds operations, and computes those whose operands are constants, as the kernel would. */
#include "dlang/check.h"

static uint64_t divide(enum operation operation, bool is_signed, uint64_t left, uint64_t right)
{
    bool is_quotient = operation == OPERATION_DIVIDE;

    if (!is_signed)
        return is_quotient ? left / right : left % right;
    if (right == UINT64_MAX) /* INT64_MIN / -1 would trap */
        return is_quotient ? 0 - left : 0;
    return is_quotient ? (int64_t)left / (int64_t)right : (int64_t)left % (int64_t)right;
}

static uint64_t compute(enum operation operation, bool is_signed, uint64_t left, uint64_t right)
{
    bool is_less = is_signed ? (int64_t)left < (int64_t)right : left < right;

    switch (operation) {
    case OPERATION_ADD:
        return left + right;
    case OPERATION_SUBTRACT:
        return left - right;
    case OPERATION_MULTIPLY:
        return left * right;
    case OPERATION_DIVIDE:
    case OPERATION_REMAINDER:
        return divide(operation, is_signed, left, right);
    case OPERATION_AND:
        return left & right;
    case OPERATION_OR:
        return left | right;
    case OPERATION_XOR:
        return left ^ right;
    case OPERATION_SHIFT_LEFT:
        return left << (right & 63);
    case OPERATION_SHIFT_RIGHT:
        return is_signed ? (uint64_t)((int64_t)left >> (right & 63)) : left >> (right & 63);
    case OPERATION_EQUAL:
        return left == right;
    case OPERATION_NOT_EQUAL:
        return left != right;
    case OPERATION_LESS:
        return is_less;
    case OPERATION_LESS_EQUAL:
        return is_less || left == right;
    case OPERATION_GREATER:
        return !is_less && left != right;
    case OPERATION_GREATER_EQUAL:
        return !is_less;
    case OPERATION_LOGICAL_AND:
        return left && right;
    case OPERATION_LOGICAL_OR:
        return left || right;
    case OPERATION_LOGICAL_XOR:
        return !left != !right;
    case OPERATION_NEGATE:
        return 0 - left;
    case OPERATION_COMPLEMENT:
        return ~left;
    case OPERATION_NOT:
        return !left;
    }
    return 0;
}

/* C leaves 5 * 1000 * 1000 * 1000 undefined, and scripts rely on DTrace keeping all of it. */
static struct node *constant(struct checker *checker, const struct type *type, uint64_t value,
                             bool is_literal, struct place place)
{
    if (is_literal && type->is_signed && (int64_t)value != (int32_t)value)
        type = type_integer(checker->types, 8, true);

    struct node *node = node_integer(checker, type, (int64_t)value, place);

    node->is_literal = is_literal;
    return node;
}

struct node *fold_unary(struct checker *checker, enum operation operation, const struct type *type,
                        struct node *operand)
{
    if (operand->kind == NODE_INTEGER)
        return constant(checker, type, compute(operation, type->is_signed, operand->value, 1),
                        operand->is_literal, operand->place);

    struct node *node = node_around(checker, NODE_UNARY, type, operand);

    node->operation = operation;
    return node;
}

struct node *fold_binary(struct checker *checker, enum operation operation, const struct type *type,
                         struct node *left, struct node *right, struct place place)
{
    if (left->kind != NODE_INTEGER || right->kind != NODE_INTEGER) {
        struct node *node = node_new(checker, NODE_BINARY, type, place);

        node->operation = operation;
        return node_with(checker, node_with(checker, node, left), right);
    }
    if (right->value == 0 && (operation == OPERATION_DIVIDE || operation == OPERATION_REMAINDER))
        return refuse(checker, place, "D_DIV_ZERO", "this divides by zero");
    return constant(checker, type,
                    compute(operation, left->type->is_signed, left->value, right->value),
                    left->is_literal && right->is_literal, left->place);
}
