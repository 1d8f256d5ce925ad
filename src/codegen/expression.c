/* The value of any expression: conversions and sequencing here, the rest in the files beside. */
#include <assert.h>

#include "codegen/gen.h"

static void gen_argument_value(struct gen *g, unsigned index)
{
    if (index >= PROBE_ARGUMENT_COUNT) {
        emit_constant(g->e, R0, 0);
        return;
    }
    emit_load(g->e, 8, R0, WORKSPACE, IN_WORKSPACE(arguments) + 8 * (int32_t)index);
    if (!g->p->is_dry_run && !(g->p->fallible_arguments >> index & 1))
        return;
    emit_load(g->e, 8, R1, WORKSPACE, IN_WORKSPACE(unreadable_arguments));
    emit_alu_imm(g->e, BPF_AND, R1, 1 << index);
    gen_fault_if(g, BPF_JNE, R1, 0, FAULT_BAD_ADDRESS, R0);
}

static void gen_string(struct gen *g, const struct node *node)
{
    uint32_t size = survey_field_size(g->generator, node);
    int32_t buffer = gen_new_buffer(g, size);

    gen_literal(g, node->string, WORKSPACE, buffer, size);
    gen_workspace_address(g, R0, buffer);
}

static void gen_conditional(struct gen *g, const struct node *node)
{
    struct label otherwise = emit_new_label(g->e);
    struct label done = emit_new_label(g->e);

    gen_branch(g, node_operand(node, 0), false, otherwise);

    /* Only one side runs, so they share their temporaries. */
    struct mark before = gen_mark(g);

    gen_value(g, node_operand(node, 1));
    emit_goto(g->e, done);

    struct mark first = gen_mark(g);

    gen_release(g, before);
    emit_bind(g->e, otherwise);
    gen_value(g, node_operand(node, 2));
    emit_bind(g->e, done);
    g->buffers_used = MAX(g->buffers_used, first.buffers);
}

/* Copies the characters at the address in R0 to a new string of at most `size` bytes. */
static void gen_bounded_string(struct gen *g, uint32_t size, bool is_user)
{
    int32_t buffer = gen_new_buffer(g, is_user ? g->generator->options.string_size : size);

    if (is_user) {
        emit_constant(g->e, R2, buffer);
        emit_move(g->e, R3, R0);
        emit_constant(g->e, R4, size - 1);
        gen_faulting_routine(g, "string_copy_in");
        return;
    }
    emit_offset(g->e, R1, WORKSPACE, buffer);
    gen_read_string(g, size);
    gen_workspace_address(g, R0, buffer);
}

/* A pointer to a literal may outlive the firing, so its characters go among the globals. */
static void gen_lasting_string(struct gen *g, const struct node *node)
{
    const uint32_t *offset = table_get(&g->generator->lasting_strings, &node, sizeof(node));

    emit_map_value(g->e, R1, program_map(g->p, "globals"), *offset);
    gen_literal(g, node->string, R1, 0, survey_field_size(g->generator, node));
    emit_move(g->e, R0, R1);
    gen_address_of_pointer(g, R0);
}

static void gen_address(struct gen *g, const struct node *node)
{
    if (node->kind == NODE_STRING) {
        gen_lasting_string(g, node);
    } else if (node->type->kind == TYPE_STRING) {
        gen_value(g, node);
    } else {
        struct object object = gen_object(g, node, false);

        gen_object_address(g, &object);
    }
    g->buffers_pinned = g->buffers_used;
}

static void gen_zeroed(struct gen *g, const struct type *type)
{
    if (type->kind == TYPE_STRING || !type_is_by_reference(type)) {
        emit_constant(g->e, R0, 0);
        return;
    }

    int32_t buffer = gen_new_buffer(g, type_size(type));

    gen_zero(g->e, buffer, type_size(type));
    gen_workspace_address(g, R0, buffer);
}

static void gen_string_as_array(struct gen *g, const struct node *node)
{
    uint32_t size = type_size(node->type);
    int32_t buffer = gen_new_buffer(g, size + 1);

    gen_field(g, node_operand(node, 0), buffer, size + 1, true);
    gen_workspace_address(g, R0, buffer);
}

static void gen_cast(struct gen *g, const struct node *node)
{
    const struct node *operand = node_operand(node, 0);
    struct object array;

    switch (node->conversion) {
    case CONVERT_SCALAR:
        gen_value(g, operand);
        gen_wrap(g, R0, node->type);
        break;
    case CONVERT_POINTER_TO_STRING:
        gen_value(g, operand);
        if (operand->type->is_userland)
            gen_bounded_string(g, g->generator->options.string_size, true);
        break;
    case CONVERT_ARRAY_TO_STRING:
        array = gen_object(g, operand, false);
        gen_object_address(g, &array);
        gen_bounded_string(g, survey_field_size(g->generator, node), array.is_user);
        break;
    case CONVERT_STRING_TO_ARRAY:
        gen_string_as_array(g, node);
        break;
    case CONVERT_DECAY:
        gen_address(g, operand);
        break;
    case CONVERT_ZERO:
        gen_zeroed(g, node->type);
        break;
    case CONVERT_DISCARD:
        gen_value(g, operand);
        break;
    }
}

static void gen_translation(struct gen *g, const struct node *node)
{
    /* Members are stored as for any record, so that bit-fields and strings need nothing new. */
    int32_t buffer = gen_new_buffer(g, type_size(node->type));

    gen_zero(g->e, buffer, type_size(node->type));
    vector_for_each(field, &node->operands) {
        const struct member *member = &(*field)->member;
        struct mark mark = gen_mark(g);
        struct object object = {IN_WORKSPACE_MEMORY, member->type, buffer + member->offset,
                                .bit_offset = member->bit_offset, .bit_width = member->bit_width};

        gen_store(g, &object, gen_saved_value(g, node_operand(*field, 0)));
        gen_release(g, mark);
    }
    gen_workspace_address(g, R0, buffer);
}

static void gen_lvalue(struct gen *g, const struct node *node)
{
    struct object object = gen_object(g, node, false);

    gen_object_value(g, &object);
}

static void gen_by_kind(struct gen *g, const struct node *node)
{
    switch (node->kind) {
    case NODE_INTEGER:
        emit_constant(g->e, R0, node->value);
        break;
    case NODE_STRING:
        gen_string(g, node);
        break;
    case NODE_ARGUMENT:
        gen_argument_value(g, node->value);
        break;
    case NODE_BUILTIN:
    case NODE_CALL:
        gen_builtin(g, node);
        break;
    case NODE_UNARY:
        gen_unary(g, node);
        break;
    case NODE_BINARY:
        gen_binary(g, node);
        break;
    case NODE_CONDITIONAL:
        gen_conditional(g, node);
        break;
    case NODE_SEQUENCE:
        emit_constant(g->e, R0, 0);
        vector_for_each(operand, &node->operands)
            gen_value(g, *operand);
        break;
    case NODE_CAST:
        gen_cast(g, node);
        break;
    case NODE_VARIABLE:
    case NODE_DEREFERENCE:
    case NODE_MEMBER:
    case NODE_INDEX:
        gen_lvalue(g, node);
        break;
    case NODE_ADDRESS:
        gen_address(g, node_operand(node, 0));
        break;
    case NODE_ASSIGN:
        gen_assign(g, node);
        break;
    case NODE_UPDATE:
        gen_update(g, node);
        break;
    case NODE_BIND:
        gen_value(g, node_operand(node, 0));
        emit_store(g->e, 8, WORKSPACE, g->temporaries + 8 * (int32_t)node->value, R0);
        gen_value(g, node_operand(node, 1));
        break;
    case NODE_TEMPORARY:
        gen_restore(g, R0, g->temporaries + 8 * (int32_t)node->value);
        break;
    case NODE_TRANSLATION:
        gen_translation(g, node);
        break;
    default:
        assert(!"a statement stands where a value belongs");
    }
}

void gen_value(struct gen *g, const struct node *node)
{
    struct mark mark = gen_mark(g);

    gen_by_kind(g, node);
    if (type_is_by_reference(node->type))
        mark.buffers = g->buffers_used;
    gen_release(g, mark);
}
