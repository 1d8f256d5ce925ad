/*
 * Feeds arbitrary text to the D front end. Beyond not crashing, it must give every refusal a
 * message, and every accepted script a tree that keeps the promises of tree.h.
 */
#include <assert.h>
#include <bpf/btf.h>
#include <stdint.h>
#include <string.h>

#include "dlang/script.h"
#include "dlang/typed_argument.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A small kernel, since searching the real one's types would take most of the time. */
static const struct btf *kernel_btf(void *context)
{
    static struct btf *btf;

    (void)context;
    if (btf)
        return btf;
    btf = btf__new_empty();

    int integer = btf__add_int(btf, "int", 4, BTF_INT_SIGNED);
    int name = btf__add_array(btf, integer, btf__add_int(btf, "char", 1, 0), 16);
    int pointer = btf__add_ptr(btf, name + 2);

    btf__add_struct(btf, "task_struct", 32);
    btf__add_field(btf, "pid", integer, 0, 0);
    btf__add_field(btf, "flags", integer, 35, 3);
    btf__add_field(btf, "comm", name, 64, 0);
    btf__add_field(btf, "parent", pointer, 192, 0);
    btf__add_typedef(btf, "atomic_t", integer);
    btf__add_enum(btf, "pid_type", 4);
    btf__add_enum_value(btf, "PIDTYPE_PID", 0);
    return btf;
}

static bool kernel_symbol(void *context, const char *module, const char *name, uint64_t *address)
{
    (void)context;
    *address = 0xffffffff81000000;
    return !module && strlen(name) > 3;
}

static bool typed_argument(void *context, const struct clause *clause, unsigned index,
                           struct typed_argument *out, struct error *error)
{
    static const struct typed_argument arguments[] = {
        {0, .type_name = "int"},
        {1, .type_name = "struct task_struct *", .translated_type_name = "psinfo_t *"},
        {2, .type_name = "char *", .translated_type_name = "string", .in_user_memory = true},
        {3, .type_name = "struct task_struct **", .in_user_memory = true},
    };

    (void)context;
    (void)clause;
    (void)error;
    if (index < COUNT_OF(arguments))
        *out = arguments[index];
    return index < COUNT_OF(arguments);
}

static bool is_alike(const struct type *left, const struct type *right)
{
    return type_size(left) == type_size(right) && left->is_signed == right->is_signed;
}

static void verify_operands(const struct node *node)
{
    struct node *const *operands = node->operands.items;

    switch (node->kind) {
    case NODE_VARIABLE:
        assert(node->operands.count == node->variable->keys.count);
        for (size_t i = 0; i < node->operands.count; i++)
            assert(type_equal(operands[i]->type, node->variable->keys.items[i]));
        break;
    case NODE_BINARY:
        if (node->operation < OPERATION_SHIFT_LEFT)
            assert(is_alike(operands[0]->type, node->type) &&
                   is_alike(operands[1]->type, node->type));
        break;
    case NODE_CONDITIONAL:
        assert(type_is_scalar(operands[0]->type) && type_equal(operands[1]->type, node->type) &&
               type_equal(operands[2]->type, node->type));
        break;
    case NODE_ASSIGN:
        assert(type_equal(operands[0]->type, operands[1]->type) && type_size(node->type));
        break;
    case NODE_DEREFERENCE:
        assert(operands[0]->type->kind == TYPE_POINTER);
        break;
    case NODE_CAST:
        if (node->conversion == CONVERT_SCALAR)
            assert(type_is_scalar(node->type) && type_is_scalar(operands[0]->type));
        break;
    default:
        break;
    }
}

static void verify(const struct clause *clause, const struct node *node, bool is_statement)
{
    bool is_action = node->kind == NODE_CALL && builtin_is_action(node->builtin);

    assert(node->type && !node->translator);
    assert(is_statement || !(is_action || node->kind == NODE_AGGREGATE || node->kind == NODE_IF));
    assert(node->kind != NODE_AGGREGATION);
    assert(node->kind != NODE_CALL || node->builtin < BUILTIN_AVG);
    assert(node->kind != NODE_TEMPORARY || node->value < clause->temporary_count);
    verify_operands(node);
    for (size_t i = 0; i < node->operands.count; i++) {
        const struct node *operand = node_operand(node, i);

        if (node->kind == NODE_IF && i > 0) {
            vector_for_each(statement, &operand->operands)
                verify(clause, *statement, true);
        } else if (!is_action || operand->kind != NODE_AGGREGATION) {
            verify(clause, operand, false);
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct extra_subroutine subroutines[] = {{"extra", 2}};
    static const char *arguments[] = {"fuzz", "-7", "name", "two words"};
    static const pid_t targets[] = {100, 200};
    struct script_settings settings = {
        .environment = {NULL, kernel_btf, kernel_symbol, typed_argument, subroutines, 1},
        .arguments = {arguments, COUNT_OF(arguments)},
        .targets = targets,
        .target_count = size % 3,
    };
    struct script *script = script_open(&settings);
    struct error error = {0};

    if (script_set_option(script, "argref", NULL, &error) &&
        script_parse(script, "fuzz", (const char *)data, size, DESCRIPTION_NAME, &error) &&
        script_check(script, 64, &error)) {
        vector_for_each(clause, &script->clauses) {
            if ((*clause)->predicate)
                verify(*clause, (*clause)->predicate, false);
            vector_for_each(statement, &(*clause)->statements)
                verify(*clause, *statement, true);
        }
    } else {
        assert(error.message[0]);
    }
    script_close(script);
    return 0;
}
