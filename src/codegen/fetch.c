/*
 * Turns a provider's location into loads that leave its value in R0. Temporaries are on the BPF
 * stack, because a selector is evaluated before there is a workspace.
 */
#include "codegen/gen.h"

struct fetch {
    struct program *p;
    const struct label *unreadable; /* reached with the address in R0; NULL to go on with 0 */
};

static void fetch_at(const struct fetch *f, const struct location *location, int32_t slot);

/* Leaves the first operand in R0 and the second in R1. */
static void fetch_pair(const struct fetch *f, const struct location *location, int32_t slot)
{
    struct emitter *e = &f->p->e;

    fetch_at(f, location->operands[0], slot);
    if (location->operands[1]->kind == LOCATION_CONSTANT) {
        emit_constant(e, R1, location->operands[1]->value);
        return;
    }
    emit_store(e, 8, STACK, slot, R0);
    fetch_at(f, location->operands[1], slot - 8);
    emit_move(e, R1, R0);
    emit_load(e, 8, R0, STACK, slot);
}

static void try_read(struct emitter *e, enum bpf_func_id helper, unsigned size, int32_t slot,
                     struct label done)
{
    emit_offset(e, R1, STACK, slot);
    emit_constant(e, R2, size);
    emit_move(e, R3, R6);
    emit_call_helper(e, helper);
    emit_jump_imm(e, BPF_JEQ, R0, 0, done);
}

static void fetch_memory(const struct fetch *f, const struct location *location, int32_t slot)
{
    struct emitter *e = &f->p->e;
    struct label done = emit_new_label(e);
    bool is_user = location->kind == LOCATION_USER;

    fetch_at(f, location->operands[0], slot);
    emit_move(e, R6, R0);
    try_read(e, is_user ? BPF_FUNC_probe_read_user : BPF_FUNC_probe_read_kernel, location->size,
             slot, done);
    if (is_user && f->p->is_sleepable)
        try_read(e, BPF_FUNC_copy_from_user, location->size, slot, done);
    if (f->unreadable) {
        emit_move(e, R0, R6);
        emit_goto(e, *f->unreadable);
    }
    emit_bind(e, done);
    emit_load(e, location->size, R0, STACK, slot);
    if (location->is_signed)
        emit_narrow(e, R0, location->size, true);
}

static void fetch_field(const struct fetch *f, const struct location *location, int32_t slot)
{
    if (location->operands[0]->kind == LOCATION_CURRENT_TASK)
        emit_call_helper(&f->p->e, BPF_FUNC_get_current_task_btf);
    else
        fetch_at(f, location->operands[0], slot);
    emit_load(&f->p->e, location->size, R0, R0, (int32_t)location->value);
}

static void fetch_test(const struct fetch *f, const struct location *location, int32_t slot)
{
    struct emitter *e = &f->p->e;
    struct label holds = emit_new_label(e);

    fetch_pair(f, location, slot);
    emit_move(e, R2, R0);
    emit_constant(e, R0, 1);
    emit_jump(e, location->value, R2, R1, holds);
    emit_constant(e, R0, 0);
    emit_bind(e, holds);
}

static void fetch_choice(const struct fetch *f, const struct location *location, int32_t slot)
{
    struct emitter *e = &f->p->e;
    struct label otherwise = emit_new_label(e);
    struct label done = emit_new_label(e);

    fetch_at(f, location->operands[0], slot);
    emit_jump_imm(e, BPF_JEQ, R0, 0, otherwise);
    fetch_at(f, location->operands[1], slot);
    emit_goto(e, done);
    emit_bind(e, otherwise);
    fetch_at(f, location->operands[2], slot);
    emit_bind(e, done);
}

static void fetch_routine(const struct fetch *f, const struct location *location, int32_t slot)
{
    struct emitter *e = &f->p->e;
    int count = 0;

    /*
     * They pass through the workspace, where a typed pointer becomes the number that routines take.
     */
    for (; count < LOCATION_MAX_OPERANDS && location->operands[count]; count++) {
        fetch_at(f, location->operands[count], slot - 8 * count);
        emit_store(e, 8, WORKSPACE, IN_WORKSPACE(fault_value), R0);
        emit_load(e, 8, R0, WORKSPACE, IN_WORKSPACE(fault_value));
        emit_store(e, 8, STACK, slot - 8 * count, R0);
    }
    for (int i = 0; i < count; i++)
        emit_load(e, 8, R2 + i, STACK, slot - 8 * i);
    emit_move(e, R1, WORKSPACE);
    program_call_routine(f->p, location->routine);
}

/* The stack from `slot` down is free. */
static void fetch_at(const struct fetch *f, const struct location *location, int32_t slot)
{
    struct emitter *e = &f->p->e;

    switch (location->kind) {
    case LOCATION_CONSTANT:
        emit_constant(e, R0, location->value);
        break;
    case LOCATION_CONTEXT:
        emit_load(e, 8, R0, CONTEXT, (int32_t)location->value);
        break;
    case LOCATION_WORKSPACE:
        emit_load(e, 8, R0, WORKSPACE, (int32_t)location->value);
        break;
    case LOCATION_SITE_DATA:
        emit_load(e, 4, R0, WORKSPACE, IN_WORKSPACE(site_data));
        break;
    case LOCATION_CURRENT_TASK:
        emit_call_helper(e, BPF_FUNC_get_current_task);
        break;
    case LOCATION_KERNEL:
    case LOCATION_USER:
        fetch_memory(f, location, slot);
        break;
    case LOCATION_FIELD:
        fetch_field(f, location, slot);
        break;
    case LOCATION_NARROW:
        fetch_at(f, location->operands[0], slot);
        emit_narrow(e, R0, location->size, location->is_signed);
        break;
    case LOCATION_ARITHMETIC:
        fetch_pair(f, location, slot);
        emit_alu(e, location->value, R0, R1);
        break;
    case LOCATION_TEST:
        fetch_test(f, location, slot);
        break;
    case LOCATION_CHOICE:
        fetch_choice(f, location, slot);
        break;
    case LOCATION_ROUTINE:
        fetch_routine(f, location, slot);
        break;
    }
}

void gen_fetch(struct program *p, const struct location *location, const struct label *unreadable)
{
    fetch_at(&(struct fetch){p, unreadable}, location, -8);
}
