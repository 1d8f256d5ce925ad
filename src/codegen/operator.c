/* C's operators, on values that are always extended to 64 bits as their type says. */
#include "codegen/gen.h"

static const unsigned alu_operations[] = {
    [OPERATION_ADD] = BPF_ADD,        [OPERATION_SUBTRACT] = BPF_SUB,
    [OPERATION_MULTIPLY] = BPF_MUL,   [OPERATION_DIVIDE] = BPF_DIV,
    [OPERATION_REMAINDER] = BPF_MOD,  [OPERATION_AND] = BPF_AND,
    [OPERATION_OR] = BPF_OR,          [OPERATION_XOR] = BPF_XOR,
    [OPERATION_SHIFT_LEFT] = BPF_LSH, [OPERATION_SHIFT_RIGHT] = BPF_RSH,
};

static const struct {
    unsigned if_unsigned, if_signed;
    enum operation opposite;
} comparisons[] = {
    [OPERATION_EQUAL] = {BPF_JEQ, BPF_JEQ, OPERATION_NOT_EQUAL},
    [OPERATION_NOT_EQUAL] = {BPF_JNE, BPF_JNE, OPERATION_EQUAL},
    [OPERATION_LESS] = {BPF_JLT, BPF_JSLT, OPERATION_GREATER_EQUAL},
    [OPERATION_LESS_EQUAL] = {BPF_JLE, BPF_JSLE, OPERATION_GREATER},
    [OPERATION_GREATER] = {BPF_JGT, BPF_JSGT, OPERATION_LESS_EQUAL},
    [OPERATION_GREATER_EQUAL] = {BPF_JGE, BPF_JSGE, OPERATION_LESS},
};

static bool is_comparison(enum operation operation)
{
    return operation >= OPERATION_EQUAL && operation <= OPERATION_GREATER_EQUAL;
}

void gen_wrap(struct gen *g, enum reg reg, const struct type *type)
{
    if (type->kind == TYPE_INTEGER)
        emit_narrow(g->e, reg, type_size(type), type->is_signed);
}

/* Leaves the left operand in R0 and the right one in R1. */
static void gen_operands(struct gen *g, const struct node *node)
{
    const struct node *right = node_operand(node, 1);
    struct mark mark = gen_mark(g);

    gen_value(g, node_operand(node, 0));
    if (right->kind == NODE_INTEGER) {
        emit_constant(g->e, R1, right->value);
    } else {
        int32_t left = gen_save(g, R0);

        gen_value(g, right);
        emit_move(g->e, R1, R0);
        gen_restore(g, R0, left);
    }
    gen_release(g, mark);
}

/* Negates `reg` where `sign` is all ones, and leaves it where `sign` is 0. */
static void gen_apply_sign(struct emitter *e, enum reg reg, enum reg sign)
{
    emit_alu(e, BPF_XOR, reg, sign);
    emit_alu(e, BPF_SUB, reg, sign);
}

static void gen_take_sign(struct emitter *e, enum reg reg, enum reg sign)
{
    emit_move(e, sign, reg);
    emit_alu_imm(e, BPF_ARSH, sign, 63);
    gen_apply_sign(e, reg, sign);
}

/* BPF divides only unsigned numbers before Linux 6.6, and defines x / 0 where D must fault. */
static void gen_divide(struct gen *g, enum operation operation, bool is_signed)
{
    struct emitter *e = g->e;

    gen_fault_if(g, BPF_JEQ, R1, 0, FAULT_DIVIDE_BY_ZERO, R1);
    if (is_signed) {
        gen_take_sign(e, R0, R2);
        gen_take_sign(e, R1, R3);
    }
    emit_alu(e, alu_operations[operation], R0, R1);
    if (is_signed && operation == OPERATION_DIVIDE)
        emit_alu(e, BPF_XOR, R2, R3);
    if (is_signed)
        gen_apply_sign(e, R0, R2);
}

void gen_arithmetic(struct gen *g, enum operation operation, const struct type *type)
{
    bool is_signed = type->kind == TYPE_INTEGER && type->is_signed;

    if (operation == OPERATION_SHIFT_LEFT || operation == OPERATION_SHIFT_RIGHT)
        emit_alu_imm(g->e, BPF_AND, R1, 63);
    if (operation == OPERATION_DIVIDE || operation == OPERATION_REMAINDER)
        gen_divide(g, operation, is_signed);
    else if (operation == OPERATION_SHIFT_RIGHT && is_signed)
        emit_alu(g->e, BPF_ARSH, R0, R1);
    else
        emit_alu(g->e, alu_operations[operation], R0, R1);
    gen_wrap(g, R0, type);
}

static bool is_null_string(const struct node *node)
{
    return node->kind == NODE_CAST && node->conversion == CONVERT_ZERO;
}

static bool is_empty_literal(const struct node *node)
{
    return node->kind == NODE_STRING && node->string[0] == '\0';
}

static void gen_comparison(struct gen *g, const struct node *node, bool when, struct label to)
{
    const struct node *left = node_operand(node, 0);
    enum operation operation = when ? node->operation : comparisons[node->operation].opposite;
    bool is_signed = left->type->kind == TYPE_INTEGER && left->type->is_signed;

    gen_operands(g, node);
    if (left->type->kind == TYPE_STRING && !is_null_string(left) &&
        !is_null_string(node_operand(node, 1))) {
        emit_move(g->e, R2, R0);
        emit_move(g->e, R3, R1);
        /* Scripts ask whether self->s is set by comparing it with "". */
        emit_constant(g->e, R4, is_empty_literal(left) || is_empty_literal(node_operand(node, 1)));
        gen_faulting_routine(g, "string_compare");
        emit_constant(g->e, R1, 0);
        is_signed = true;
    }
    emit_jump(g->e,
              is_signed ? comparisons[operation].if_signed : comparisons[operation].if_unsigned, R0,
              R1, to);
}

/* `decisive` is the value of one operand that settles the whole: false for &&, true for ||. */
static void gen_short_circuit(struct gen *g, const struct node *node, bool decisive, bool when,
                              struct label to)
{
    struct label past = emit_new_label(g->e);

    gen_branch(g, node_operand(node, 0), decisive, when == decisive ? to : past);
    gen_branch(g, node_operand(node, 1), when, to);
    emit_bind(g->e, past);
}

void gen_branch(struct gen *g, const struct node *condition, bool when, struct label to)
{
    enum operation operation = condition->operation;
    bool is_binary = condition->kind == NODE_BINARY;

    if (condition->kind == NODE_UNARY && operation == OPERATION_NOT) {
        gen_branch(g, node_operand(condition, 0), !when, to);
    } else if (is_binary && is_comparison(operation)) {
        gen_comparison(g, condition, when, to);
    } else if (is_binary &&
               (operation == OPERATION_LOGICAL_AND || operation == OPERATION_LOGICAL_OR)) {
        gen_short_circuit(g, condition, operation == OPERATION_LOGICAL_OR, when, to);
    } else {
        gen_value(g, condition);
        emit_jump_imm(g->e, when ? BPF_JNE : BPF_JEQ, R0, 0, to);
    }
}

static void gen_truth(struct gen *g, const struct node *condition)
{
    struct label fails = emit_new_label(g->e);
    struct label done = emit_new_label(g->e);

    gen_branch(g, condition, false, fails);
    emit_constant(g->e, R0, 1);
    emit_goto(g->e, done);
    emit_bind(g->e, fails);
    emit_constant(g->e, R0, 0);
    emit_bind(g->e, done);
}

void gen_binary(struct gen *g, const struct node *node)
{
    if (node->operation == OPERATION_LOGICAL_XOR) {
        gen_truth(g, node_operand(node, 0));

        int32_t left = gen_save(g, R0);

        gen_truth(g, node_operand(node, 1));
        gen_restore(g, R1, left);
        emit_alu(g->e, BPF_XOR, R0, R1);
    } else if (node->operation >= OPERATION_EQUAL) {
        gen_truth(g, node);
    } else {
        gen_operands(g, node);
        gen_arithmetic(g, node->operation, node->type);
    }
}

void gen_unary(struct gen *g, const struct node *node)
{
    if (node->operation == OPERATION_NOT) {
        gen_truth(g, node);
        return;
    }
    gen_value(g, node_operand(node, 0));
    if (node->operation == OPERATION_NEGATE)
        emit_alu_imm(g->e, BPF_NEG, R0, 0);
    else
        emit_alu_imm(g->e, BPF_XOR, R0, -1);
    gen_wrap(g, R0, node->type);
}
