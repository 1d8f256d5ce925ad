/* Making nodes, and small questions about them. */
#include "dlang/check.h"

static const struct lettered_type {
    char letter;
    const char *name;
    enum type_kind kind;
    unsigned size;
} lettered_types[] = {
    {'l', "int64_t", TYPE_INTEGER},    {'P', "pid_t", TYPE_INTEGER},
    {'h', "uint16_t", TYPE_INTEGER},   {'w', "uint32_t", TYPE_INTEGER},
    {'q', "uint64_t", TYPE_INTEGER},   {'z', "size_t", TYPE_INTEGER},
    {'u', "uintptr_t", TYPE_INTEGER},  {'k', "stack", TYPE_STACK, 8},
    {'K', "ustack", TYPE_USTACK, 8},   {'y', "_symaddr", TYPE_SYM, 8},
    {'m', "_modaddr", TYPE_MOD, 8},    {'Y', "_usymaddr", TYPE_USYM, 16},
    {'M', "_umodaddr", TYPE_UMOD, 16}, {'A', "_uaddr", TYPE_UADDR, 16},
};

static const struct type *task_pointer(struct types *types)
{
    const struct type *task = type_in_kernel(types, "struct task_struct");

    if (!task)
        task = type_record(types, TYPE_STRUCT, "task_struct", 0, NULL, NULL, 0);
    return type_pointer(types, task);
}

const struct type *checker_type(struct checker *checker, char letter)
{
    struct types *types = checker->types;

    for (size_t i = 0; i < COUNT_OF(lettered_types); i++) {
        const struct lettered_type *row = &lettered_types[i];

        if (row->letter == letter && row->kind == TYPE_INTEGER)
            return type_predefined(types, row->name);
        if (row->letter == letter)
            return type_copy(types, &(struct type){row->kind, row->name, .size = row->size});
    }
    switch (letter) {
    case 'c':
        return type_char(types);
    case 'i':
        return type_integer(types, 4, true);
    case 's':
        return type_string(types);
    case 'p':
    case '6':
        return type_pointer(types, type_void(types));
    case 't':
        return task_pointer(types);
    default:
        return type_void(types);
    }
}

struct node *node_new(struct checker *checker, enum node_kind kind, const struct type *type,
                      struct place place)
{
    struct node *node = ARENA_NEW(checker->arena, struct node);

    node->kind = kind;
    node->type = type;
    node->place = place;
    return node;
}

struct node *node_with(struct checker *checker, struct node *node, struct node *operand)
{
    vector_push_in(checker->arena, &node->operands, operand);
    return node;
}

struct node *node_around(struct checker *checker, enum node_kind kind, const struct type *type,
                         struct node *operand)
{
    return node_with(checker, node_new(checker, kind, type, operand->place), operand);
}

struct node *node_integer(struct checker *checker, const struct type *type, int64_t value,
                          struct place place)
{
    struct node *node = node_new(checker, NODE_INTEGER, type, place);
    unsigned unused_bits = 64 - 8 * type_size(type);
    uint64_t raised = (uint64_t)value << unused_bits;

    node->value =
        type->is_signed ? (int64_t)raised >> unused_bits : (int64_t)(raised >> unused_bits);
    return node;
}

struct node *node_call(struct checker *checker, enum builtin_id id, struct place place)
{
    const struct signature *signature = signature_of(id);
    struct node *node =
        node_new(checker, signature->class == CLASS_VARIABLE ? NODE_BUILTIN : NODE_CALL,
                 checker_type(checker, signature->result), place);

    node->builtin = id;
    node->string = signature->name;
    return node;
}

struct node *node_dereference(struct checker *checker, struct node *pointer)
{
    /* A pointer that lies in a process points into that process. */
    const struct type *type =
        convert_userland(checker, pointer->type->target, pointer->type->is_userland);

    return node_around(checker, NODE_DEREFERENCE, type, pointer);
}

bool node_is_constant(const struct node *node)
{
    return node->kind == NODE_INTEGER && node->type->kind == TYPE_INTEGER;
}

bool node_is_null(const struct node *node)
{
    return node->kind == NODE_INTEGER && node->value == 0 &&
           (node->type->kind == TYPE_INTEGER ||
            (node->type->kind == TYPE_POINTER && node->type->target->kind == TYPE_VOID));
}

bool node_is_action(const struct node *node)
{
    return node->kind == NODE_AGGREGATION ||
           (node->kind == NODE_CALL && signature_of(node->builtin)->class >= CLASS_ACTION);
}

bool node_is_in_user_memory(const struct node *node)
{
    while (node->kind == NODE_MEMBER || node->kind == NODE_INDEX)
        node = node_operand(node, 0);
    return node->kind == NODE_DEREFERENCE && node_operand(node, 0)->type->is_userland;
}

bool node_is_bit_field(const struct node *node)
{
    return node->kind == NODE_MEMBER && node->member.bit_width;
}
