/*
 * Writing to lvalues. Zero is what an absent element of a table reads as, so storing it frees the
 * element. Through a pointer, D may write only to memory that alloca() or copyin() gave.
 */
#include "codegen/gen.h"

/* Leaves a pointer to the element in R0, adding a zeroed one if there is none. */
static void gen_make_element(struct gen *g, const struct object *object, struct label dropped)
{
    struct emitter *e = g->e;
    struct label found = emit_new_label(e);

    gen_table_call(g, object, BPF_FUNC_map_lookup_elem);
    emit_jump_imm(e, BPF_JNE, R0, 0, found);
    emit_map_value(e, R3, program_map(g->p, "zeros"), 0);
    emit_constant(e, R4, BPF_NOEXIST);
    gen_table_call(g, object, BPF_FUNC_map_update_elem);
    gen_table_call(g, object, BPF_FUNC_map_lookup_elem);
    emit_jump_imm(e, BPF_JEQ, R0, 0, dropped);
    emit_bind(e, found);
}

static void gen_scratch_pointer(struct gen *g, const struct object *object)
{
    uint32_t size = type_size(object->type);
    int64_t room = (int64_t)g->generator->space.size - size;

    gen_object_address(g, object);
    emit_move(g->e, R2, R0);
    emit_constant(g->e, R3, size);
    gen_faulting_routine(g, "scratch_offset");
    gen_fault_if(g, BPF_JGE, R0, (int32_t)MAX(room + 1, 0), FAULT_BAD_ADDRESS, R0);
    emit_alu(g->e, BPF_ADD, R0, WORKSPACE);
}

/* Leaves in R7 a BPF pointer through which the object can be written. */
static void gen_writable(struct gen *g, const struct object *object, struct label dropped)
{
    if (object->base == AT_ADDRESS) {
        gen_scratch_pointer(g, object);
    } else {
        if (object->base == IN_TABLE)
            gen_make_element(g, object, dropped);
        else
            gen_variable_pointer(g, object);
        gen_pointer_into(g, object);
    }
    emit_move(g->e, R7, R0);
}

static void gen_count_if_dropped(struct gen *g, struct label dropped, struct label done)
{
    if (emit_label_is_used(g->e, dropped)) {
        emit_goto(g->e, done);
        emit_bind(g->e, dropped);
        gen_count_drop(g, DROP_DYNAMIC_VARIABLE);
    }
    emit_bind(g->e, done);
}

/* Stores R0 through R7. */
static void gen_put_scalar(struct gen *g, const struct object *object)
{
    struct emitter *e = g->e;
    uint32_t size = type_size(object->type);

    if (object->bit_width) {
        uint64_t mask = UINT64_MAX >> (64 - object->bit_width) << object->bit_offset;

        emit_load(e, size, R1, R7, 0);
        emit_alu_imm(e, BPF_LSH, R0, object->bit_offset);
        emit_alu(e, BPF_XOR, R0, R1);
        emit_constant(e, R2, (int64_t)mask);
        emit_alu(e, BPF_AND, R0, R2);
        emit_alu(e, BPF_XOR, R0, R1);
    }
    emit_store(e, size, R7, 0, R0);
}

/* Copies the string whose address is in R0 through R7. */
static void gen_put_string(struct gen *g, const struct object *object)
{
    struct emitter *e = g->e;
    struct label is_null = emit_new_label(e);
    struct label done = emit_new_label(e);

    emit_jump_imm(e, BPF_JEQ, R0, 0, is_null);
    emit_move(e, R1, R7);
    gen_read_string(g, type_size(object->type));
    emit_jump_imm(e, BPF_JNE, R0, 1, done);
    emit_store_imm(e, 2, R7, 0, 0); /* so that what was there can't pass for the mark */
    emit_goto(e, done);
    emit_bind(e, is_null);
    emit_store_imm(e, 2, R7, 0, object->is_whole_variable ? NULL_STRING_MARK : 0);
    emit_bind(e, done);
}

static bool is_whole_element(const struct object *object)
{
    return object->base == IN_TABLE && object->is_whole_variable;
}

/* Frees the element and goes to `done` if the word is 0. */
static void gen_free_if_zero(struct gen *g, const struct object *object, int32_t word,
                             struct label done)
{
    struct label nonzero = emit_new_label(g->e);

    gen_restore(g, R0, word);
    emit_jump_imm(g->e, BPF_JNE, R0, 0, nonzero);
    gen_table_call(g, object, BPF_FUNC_map_delete_elem);
    emit_goto(g->e, done);
    emit_bind(g->e, nonzero);
}

/* Goes to `done` if the element is there. That is cheaper than having the kernel replace it. */
static void gen_overwrite(struct gen *g, const struct object *object, int32_t word,
                          struct label done)
{
    struct label absent = emit_new_label(g->e);

    gen_table_call(g, object, BPF_FUNC_map_lookup_elem);
    emit_jump_imm(g->e, BPF_JEQ, R0, 0, absent);
    gen_restore(g, R1, word);
    emit_store(g->e, 8, R0, 0, R1);
    emit_goto(g->e, done);
    emit_bind(g->e, absent);
}

void gen_store(struct gen *g, const struct object *object, int32_t value_word)
{
    struct emitter *e = g->e;
    struct label dropped = emit_new_label(e);
    struct label done = emit_new_label(e);

    if (is_whole_element(object))
        gen_free_if_zero(g, object, value_word, done);
    if (is_whole_element(object) && !type_is_by_reference(object->type)) {
        if (object->is_threads_own)
            gen_overwrite(g, object, value_word, done);
        emit_offset(e, R3, WORKSPACE, value_word);
        emit_constant(e, R4, BPF_ANY);
        gen_table_call(g, object, BPF_FUNC_map_update_elem);
        emit_jump_imm(e, BPF_JNE, R0, 0, dropped);
    } else {
        gen_writable(g, object, dropped);
        gen_restore(g, R0, value_word);
        if (object->type->kind == TYPE_STRING) {
            gen_put_string(g, object);
        } else if (type_is_by_reference(object->type)) {
            emit_move(e, R1, R7);
            gen_read(g, type_size(object->type), false);
        } else {
            gen_put_scalar(g, object);
        }
    }
    gen_count_if_dropped(g, dropped, done);
}

/* Cuts R0 down to what a bit-field can hold. */
static void gen_fit(struct gen *g, const struct object *object)
{
    struct object lowest = *object;

    lowest.bit_offset = 0;
    if (object->bit_width)
        gen_extract(g, &lowest);
}

static bool is_zero(const struct node *node)
{
    if (node->kind == NODE_INTEGER)
        return node->value == 0;
    return node->kind == NODE_CAST &&
           (node->conversion == CONVERT_ZERO ||
            (node->conversion == CONVERT_SCALAR && is_zero(node_operand(node, 0))));
}

void gen_assign(struct gen *g, const struct node *node)
{
    const struct node *source = node_operand(node, 1);
    int32_t value = gen_saved_value(g, source);
    struct object object = gen_object(g, node_operand(node, 0), true);

    if (is_whole_element(&object) && is_zero(source))
        gen_table_call(g, &object, BPF_FUNC_map_delete_elem);
    else
        gen_store(g, &object, value);
    gen_restore(g, R0, value);
    gen_fit(g, &object);
}

/* Counters that threads share must not lose updates, which a load and a store would. */
static bool is_atomic(const struct node *node, const struct object *object)
{
    return (node->operation == OPERATION_ADD || node->operation == OPERATION_SUBTRACT) &&
           (object->base == IN_GLOBALS || object->base == IN_TABLE) && !object->bit_width &&
           !object->word && type_size(object->type) >= 4 &&
           object->offset % type_size(object->type) == 0;
}

/* From the old value in R0, which it also leaves in the word `old`. */
static void gen_new_value(struct gen *g, const struct node *node, const struct object *object,
                          int32_t operand, int32_t old)
{
    emit_store(g->e, 8, WORKSPACE, old, R0);
    gen_wrap(g, R0, node->operation_type);
    gen_restore(g, R1, operand);
    gen_arithmetic(g, node->operation, node->operation_type);
    gen_wrap(g, R0, object->type);
    gen_fit(g, object);
}

static void gen_atomic_add(struct gen *g, const struct node *node, const struct object *object,
                           int32_t operand)
{
    struct label dropped = emit_new_label(g->e);
    struct label done = emit_new_label(g->e);

    gen_writable(g, object, dropped);
    gen_restore(g, R0, operand);
    if (node->operation == OPERATION_SUBTRACT)
        emit_alu_imm(g->e, BPF_NEG, R0, 0);
    emit_atomic(g->e, BPF_ADD | BPF_FETCH, type_size(object->type), R7, 0, R0);
    gen_extract(g, object);
    emit_goto(g->e, done);
    emit_bind(g->e, dropped);
    gen_count_drop(g, DROP_DYNAMIC_VARIABLE);
    emit_constant(g->e, R0, 0);
    emit_bind(g->e, done);
}

static bool assigns(const struct node *node, const struct variable *variable)
{
    const struct node *target =
        node->kind == NODE_ASSIGN || node->kind == NODE_UPDATE ? node_operand(node, 0) : NULL;

    if (target && target->kind == NODE_VARIABLE && target->variable == variable)
        return true;
    vector_for_each(operand, &node->operands)
        if (*operand && assigns(*operand, variable))
            return true;
    return false;
}

/* `x += y` reads x before y, which only shows when y assigns to it. */
static void gen_update_in_order(struct gen *g, const struct node *node)
{
    struct object object = gen_object(g, node_operand(node, 0), true);

    gen_object_value(g, &object);

    int32_t old = gen_save(g, R0);
    int32_t operand = gen_saved_value(g, node_operand(node, 1));

    gen_restore(g, R0, old);
    gen_new_value(g, node, &object, operand, old);

    int32_t new = gen_save(g, R0);

    gen_store(g, &object, new);
    gen_restore(g, R0, new);
}

void gen_update(struct gen *g, const struct node *node)
{
    const struct node *target = node_operand(node, 0);

    if (target->kind == NODE_VARIABLE && assigns(node_operand(node, 1), target->variable)) {
        gen_update_in_order(g, node);
        return;
    }

    int32_t operand = gen_saved_value(g, node_operand(node, 1));
    struct object object = gen_object(g, target, true);
    bool has_stored = is_atomic(node, &object);
    int32_t old = gen_new_word(g);
    struct label done = emit_new_label(g->e);

    if (has_stored)
        gen_atomic_add(g, node, &object, operand);
    else
        gen_object_value(g, &object);
    gen_new_value(g, node, &object, operand, old);

    int32_t new = gen_save(g, R0);

    if (!has_stored)
        gen_store(g, &object, new);
    else if (is_whole_element(&object))
        gen_free_if_zero(g, &object, new, done);
    emit_bind(g->e, done);
    gen_restore(g, R0, node->is_postfix ? old : new);
}
