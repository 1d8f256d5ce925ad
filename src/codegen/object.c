/* Finding and reading lvalues: variables, their members and elements, and what pointers point to.
 */
#include "codegen/gen.h"

static void gen_thread_key(struct gen *g)
{
    struct label known = emit_new_label(g->e);

    emit_load(g->e, 8, R0, WORKSPACE, IN_WORKSPACE(thread_key));
    emit_jump_imm(g->e, BPF_JNE, R0, 0, known);
    gen_routine(g, "thread_key");
    emit_bind(g->e, known);
}

static struct object variable_object(struct gen *g, const struct node *node)
{
    const struct variable *variable = node->variable;
    const struct variable_home *home = &g->generator->homes[variable->index];
    struct object object = {.type = node->type,
                            .extent = storage_value_size(variable->type),
                            .home = home,
                            .is_whole_variable = true};

    if (!home->table || (home->is_cached && program_replays(g->p))) {
        object.base = variable->scope == SCOPE_GLOBAL ? IN_GLOBALS : IN_WORKSPACE_MEMORY;
        object.start = home->offset;
        if (object.base == IN_WORKSPACE_MEMORY)
            object.start += g->generator->space.locals;
        return object;
    }
    object.base = IN_TABLE;
    object.key = gen_new_buffer(g, home->key_size);
    gen_keys(g, node, &home->keys, object.key, home->key_size);
    emit_store_imm(g->e, 8, WORKSPACE, object.key + KEY_VARIABLE, (int32_t)variable->index);
    if (variable->scope == SCOPE_THREAD) {
        object.is_threads_own = true;
        gen_thread_key(g);
        emit_store(g->e, 8, WORKSPACE, object.key + KEY_THREAD, R0);
    }
    return object;
}

static struct object object_at(struct gen *g, const struct node *address, const struct type *type)
{
    return (struct object){AT_ADDRESS, type, .word = gen_saved_value(g, address),
                           .is_user = address->type->is_userland};
}

static struct object member_object(struct gen *g, const struct node *node, bool for_writing)
{
    struct object object = gen_object(g, node_operand(node, 0), for_writing);

    object.type = node->type;
    object.offset += node->member.offset;
    object.bit_offset = node->member.bit_offset;
    object.bit_width = node->member.bit_width;
    object.is_whole_variable = false;
    return object;
}

static struct object element_object(struct gen *g, const struct node *node, bool for_writing)
{
    const struct node *array = node_operand(node, 0);
    bool is_string = array->type->kind == TYPE_STRING;
    /* Reading goes through a string's value, so that a NULL one faults. */
    struct object object = is_string && !for_writing ? object_at(g, array, array->type)
                                                     : gen_object(g, array, for_writing);
    struct emitter *e = g->e;

    gen_value(g, node_operand(node, 1));
    if (node->value)
        gen_fault_if(g, BPF_JGE, R0, (int32_t)node->value, FAULT_BAD_INDEX, R0);
    emit_alu_imm(e, BPF_MUL, R0, (int32_t)type_size(node->type));
    if (object.word) {
        gen_restore(g, R1, object.word);
        emit_alu(e, BPF_ADD, R0, R1);
    }
    object.word = gen_save(g, R0);
    object.type = node->type;
    object.is_whole_variable = false;
    return object;
}

struct object gen_object(struct gen *g, const struct node *node, bool for_writing)
{
    switch (node->kind) {
    case NODE_VARIABLE:
        return variable_object(g, node);
    case NODE_DEREFERENCE:
        return object_at(g, node_operand(node, 0), node->type);
    case NODE_MEMBER:
        return member_object(g, node, for_writing);
    case NODE_INDEX:
        return element_object(g, node, for_writing);
    default:
        return object_at(g, node, node->type);
    }
}

/* Arguments beyond the map and the key are already in place. */
void gen_table_call(struct gen *g, const struct object *object, enum bpf_func_id helper)
{
    emit_map(g->e, R1, program_map(g->p, object->home->table));
    emit_offset(g->e, R2, WORKSPACE, object->key);
    emit_call_helper(g->e, helper);
}

/* Leaves a BPF pointer in R0. An absent element of a table reads as zeros. */
void gen_variable_pointer(struct gen *g, const struct object *object)
{
    struct emitter *e = g->e;
    struct label found = emit_new_label(e);

    if (object->base == IN_WORKSPACE_MEMORY) {
        emit_offset(e, R0, WORKSPACE, (int32_t)object->start);
    } else if (object->base == IN_GLOBALS) {
        emit_map_value(e, R0, program_map(g->p, "globals"), object->start);
    } else {
        gen_table_call(g, object, BPF_FUNC_map_lookup_elem);
        emit_jump_imm(e, BPF_JNE, R0, 0, found);
        emit_map_value(e, R0, program_map(g->p, "zeros"), 0);
        emit_bind(e, found);
    }
}

void gen_pointer_into(struct gen *g, const struct object *object)
{
    emit_offset(g->e, R0, R0, (int32_t)object->offset);
    if (!object->word)
        return;

    /* The verifier wants to see the bound, and an array of unknown length has had no other. */
    int64_t room = (int64_t)object->extent - object->offset - type_size(object->type);

    gen_restore(g, R1, object->word);
    gen_fault_if(g, BPF_JGE, R1, (int32_t)MAX(room + 1, 0), FAULT_BAD_INDEX, R1);
    emit_alu(g->e, BPF_ADD, R0, R1);
}

void gen_object_address(struct gen *g, const struct object *object)
{
    if (object->base == AT_ADDRESS) {
        gen_restore(g, R0, object->word);
    } else {
        gen_variable_pointer(g, object);
        gen_address_of_pointer(g, R0);
        if (object->word) {
            gen_restore(g, R1, object->word);
            emit_alu(g->e, BPF_ADD, R0, R1);
        }
    }
    emit_offset(g->e, R0, R0, (int32_t)object->offset);
}

static void gen_string_variable(struct gen *g, const struct object *object)
{
    struct label present = emit_new_label(g->e);

    if (object->base == IN_TABLE) {
        gen_table_call(g, object, BPF_FUNC_map_lookup_elem);
        emit_jump_imm(g->e, BPF_JNE, R0, 0, present);
    } else {
        gen_variable_pointer(g, object);
        emit_load(g->e, 2, R1, R0, 0);
        emit_jump_imm(g->e, BPF_JNE, R1, NULL_STRING_MARK, present);
    }
    emit_constant(g->e, R0, 0);
    emit_bind(g->e, present);
    gen_address_of_pointer(g, R0);
}

static void gen_reference(struct gen *g, const struct object *object)
{
    if (object->is_whole_variable && object->type->kind == TYPE_STRING) {
        gen_string_variable(g, object);
        return;
    }
    gen_object_address(g, object);
    if (object->is_user) {
        int32_t copy = gen_new_buffer(g, type_size(object->type));

        emit_offset(g->e, R1, WORKSPACE, copy);
        gen_read(g, type_size(object->type), true);
        gen_workspace_address(g, R0, copy);
    }
}

/* Takes the object's bits from the zero-extended unit in R0. */
void gen_extract(struct gen *g, const struct object *object)
{
    const struct type *type = object->type;
    bool is_signed = type->kind == TYPE_INTEGER && type->is_signed;

    if (object->bit_width) {
        emit_alu_imm(g->e, BPF_LSH, R0, 64 - object->bit_offset - object->bit_width);
        emit_alu_imm(g->e, is_signed ? BPF_ARSH : BPF_RSH, R0, 64 - object->bit_width);
    } else if (is_signed) {
        gen_wrap(g, R0, type);
    }
}

void gen_object_value(struct gen *g, const struct object *object)
{
    uint32_t size = type_size(object->type);

    if (type_is_by_reference(object->type)) {
        gen_reference(g, object);
    } else if (size == 0) {
        gen_object_address(g, object);
    } else if (object->base == AT_ADDRESS) {
        int32_t word = gen_new_word(g);

        gen_object_address(g, object);
        emit_offset(g->e, R1, WORKSPACE, word);
        gen_read(g, size, object->is_user);
        emit_load(g->e, size, R0, WORKSPACE, word);
        gen_extract(g, object);
    } else {
        gen_variable_pointer(g, object);
        gen_pointer_into(g, object);
        emit_load(g->e, size, R0, R0, 0);
        gen_extract(g, object);
    }
}
