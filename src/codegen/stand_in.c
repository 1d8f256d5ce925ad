/*
 * Rewrites a routine's calls of helpers for a program that stands in for another thread
 * (abi/stand_in.h). What takes their place has no branch, call or stack slot, so the verifier
 * accepts the routine if it does in any other program. R0, R4 and R5 are free at these calls.
 */
#include "abi/stand_in.h"

#include "codegen/program.h"

#define IN_STAND_IN(member) ((int32_t)offsetof(struct stand_in, member))

static void gen_find_stand_in(struct program *p)
{
    emit_map_value(&p->e, R4, program_map(p, STAND_IN_MAP), 0);
}

static void gen_member(struct program *p, int32_t offset)
{
    gen_find_stand_in(p);
    emit_load(&p->e, 8, R0, R4, offset);
}

/* R2 is the size, and R3 the address. */
static void gen_mirrored_read(struct program *p, enum bpf_func_id helper)
{
    struct emitter *e = &p->e;

    gen_member(p, IN_STAND_IN(read_count));
    emit_offset(e, R5, R0, 1);
    emit_store(e, 8, R4, IN_STAND_IN(read_count), R5);
    emit_alu_imm(e, BPF_AND, R0, STAND_IN_READS - 1);
    emit_alu_imm(e, BPF_MUL, R0, sizeof(struct stand_in_read));
    emit_alu(e, BPF_ADD, R4, R0);
    emit_store(e, 8, R4, IN_STAND_IN(reads[0].address), R3);
    emit_store(e, 8, R4, IN_STAND_IN(reads[0].size), R2);
    emit_constant(e, R0, STAND_IN_MIRROR_BIT);
    emit_alu(e, BPF_XOR, R3, R0);
    emit_call_helper(e, helper);
}

/* They are at the same place in every kernel stack. Memory turns the pointer into a number. */
static void gen_saved_registers(struct program *p)
{
    struct emitter *e = &p->e;

    emit_call_helper(e, BPF_FUNC_task_pt_regs);
    gen_find_stand_in(p);
    emit_store(e, 8, R4, IN_STAND_IN(scratch), R0);
    emit_load(e, 8, R0, R4, IN_STAND_IN(scratch));
    emit_load(e, 8, R5, R4, IN_STAND_IN(stack_distance));
    emit_alu(e, BPF_ADD, R0, R5);
}

void stand_in_call_helper(struct program *p, enum bpf_func_id helper)
{
    if (helper == BPF_FUNC_probe_read_user || helper == BPF_FUNC_probe_read_user_str)
        gen_mirrored_read(p, helper);
    else if (helper == BPF_FUNC_get_current_task)
        gen_member(p, IN_STAND_IN(task));
    else if (helper == BPF_FUNC_get_current_pid_tgid)
        gen_member(p, IN_STAND_IN(pid_and_tid));
    else if (helper == BPF_FUNC_task_pt_regs)
        gen_saved_registers(p);
    else
        emit_call_helper(&p->e, helper);
}
