/* Which values can stand for which types, and the casts that make them do so. */
#include "dlang/check.h"

static bool is_byte(const struct type *type)
{
    return type->kind == TYPE_INTEGER && type_size(type) == 1;
}

static bool has_address(const struct type *type)
{
    return type->kind == TYPE_POINTER || type->kind == TYPE_ARRAY || type->kind == TYPE_STRING;
}

bool convert_is_text(const struct type *type)
{
    return type->kind == TYPE_STRING || (has_address(type) && is_byte(type->target));
}

/* Each is a pointer or an array. Signedness is not held against them. */
bool convert_pointers_agree(const struct type *left, const struct type *right)
{
    left = left->target;
    right = right->target;
    if (left->kind == TYPE_INTEGER && right->kind == TYPE_INTEGER)
        return type_size(left) == type_size(right);
    return left->kind == TYPE_VOID || right->kind == TYPE_VOID || type_equal(left, right);
}

bool convert_is_implicit(const struct node *node, const struct type *type)
{
    const struct type *from = node->type;

    if (node->translator || from->kind == TYPE_VOID)
        return false;
    switch (type->kind) {
    case TYPE_INTEGER:
        return from->kind == TYPE_INTEGER || from->is_runtime_value;
    case TYPE_POINTER:
        if (from->kind == TYPE_STRING)
            return type->target->kind == TYPE_VOID || is_byte(type->target);
        return node_is_null(node) || (has_address(from) && convert_pointers_agree(from, type));
    case TYPE_STRING:
        return node_is_null(node) || convert_is_text(from) ||
               (from->kind == TYPE_POINTER && from->target->kind == TYPE_VOID);
    case TYPE_ARRAY:
        return type_equal(from, type) ||
               (type->count && is_byte(type->target) && convert_is_text(from));
    case TYPE_VOID:
    case TYPE_FUNCTION:
        return false;
    default:
        /* Assigning 0 frees a dynamic variable of any type. */
        return type_size(type) && (node_is_null(node) ||
                                   (type_equal(from, type) && type_size(from) == type_size(type)));
    }
}

bool convert_is_explicit(const struct node *node, const struct type *type)
{
    const struct type *from = node->type;

    if (node->translator || node_is_action(node))
        return false;
    if (type->kind == TYPE_VOID)
        return true;
    if (type_is_scalar(type) || type->kind == TYPE_STRING)
        return from->kind == TYPE_INTEGER || has_address(from);
    return from->kind == type->kind && convert_is_implicit(node, type);
}

static struct node *cast(struct checker *checker, enum conversion conversion, struct node *node,
                         const struct type *type)
{
    struct node *result = node_around(checker, NODE_CAST, type, node);

    result->conversion = conversion;
    return result;
}

const struct type *convert_userland(struct checker *checker, const struct type *type,
                                    bool is_userland)
{
    if (!is_userland || type->kind != TYPE_POINTER || type->is_userland)
        return type;
    return type_user_pointer(checker->types, type->target);
}

struct node *convert_decay(struct checker *checker, struct node *node)
{
    if (node->type->kind != TYPE_ARRAY && node->type->kind != TYPE_STRING)
        return node;

    const struct type *element = node->type->target;
    const struct type *pointer =
        type_pointer(checker->types, element ? element : type_char(checker->types));

    return cast(checker, CONVERT_DECAY, node,
                convert_userland(checker, pointer, node_is_in_user_memory(node)));
}

static struct node *to_string(struct checker *checker, struct node *node, const struct type *type)
{
    if (node->type->kind == TYPE_ARRAY && node->type->count)
        return cast(checker, CONVERT_ARRAY_TO_STRING, node, type);
    return cast(checker, CONVERT_POINTER_TO_STRING, convert_decay(checker, node), type);
}

static struct node *to_bool(struct checker *checker, struct node *node, const struct type *type)
{
    if (node->kind == NODE_INTEGER)
        return node_integer(checker, type, node->value != 0, node->place);

    struct node *choice =
        node_around(checker, NODE_CONDITIONAL, type, convert_decay(checker, node));

    node_with(checker, choice, node_integer(checker, type, true, node->place));
    return node_with(checker, choice, node_integer(checker, type, false, node->place));
}

struct node *convert(struct checker *checker, struct node *node, const struct type *type)
{
    if (type->kind == TYPE_VOID)
        return cast(checker, CONVERT_DISCARD, node, type);
    if (type->kind == TYPE_INTEGER)
        node = check_value_as(checker, node, VALUE_AS_NUMBER);
    if (type_is_bool(type) && !type_is_bool(node->type))
        return to_bool(checker, node, type);
    if (type_equal(node->type, type) && node->type->is_userland == type->is_userland) {
        node->type = type;
        return node;
    }
    if (type_is_by_reference(type) && node_is_null(node))
        return cast(checker, CONVERT_ZERO, node, type);
    if (type->kind == TYPE_STRING)
        return to_string(checker, node, type);
    if (type->kind == TYPE_ARRAY)
        return cast(checker, CONVERT_STRING_TO_ARRAY,
                    convert(checker, node, type_string(checker->types)), type);
    if (node->kind == NODE_INTEGER)
        return node_integer(checker, type, node->value, node->place);
    return cast(checker, CONVERT_SCALAR, convert_decay(checker, node), type);
}
