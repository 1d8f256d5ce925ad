/* What happens when a clause faults: its record is dropped, the fault is reported, ERROR fires. */
#include "codegen/gen.h"

static unsigned opposite(unsigned condition)
{
    static const unsigned pairs[][2] = {
        {BPF_JEQ, BPF_JNE}, {BPF_JLT, BPF_JGE}, {BPF_JSLT, BPF_JSGE}};

    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (pairs[i][0] == condition || pairs[i][1] == condition)
            return pairs[i][0] ^ pairs[i][1] ^ condition;
    return BPF_JA;
}

static void gen_site(struct gen *g)
{
    emit_constant(g->e, R3, g->action << 16 | ((g->e->code.count - g->action_start) & 0xffff));
}

void gen_fault_if(struct gen *g, unsigned condition, enum reg left, int32_t right, enum fault fault,
                  enum reg value)
{
    struct label fine = emit_new_label(g->e);

    emit_jump_imm(g->e, opposite(condition), left, right, fine);
    emit_move(g->e, R2, value);
    emit_constant(g->e, R1, fault);
    gen_site(g);
    emit_goto(g->e, g->faulted);
    emit_bind(g->e, fine);
}

void gen_routine(struct gen *g, const char *name)
{
    emit_move(g->e, R1, WORKSPACE);
    program_call_routine(g->p, name);
}

void gen_faulting_routine(struct gen *g, const char *name)
{
    gen_routine(g, name);
    emit_load(g->e, 8, R1, WORKSPACE, IN_WORKSPACE(fault));
    gen_site(g);
    emit_jump_imm(g->e, BPF_JNE, R1, FAULT_NONE, g->raised);
}

void gen_count_drop(struct gen *g, enum drop kind)
{
    emit_constant(g->e, R2, kind);
    gen_routine(g, "count_drop");
}

void gen_fault_handler(struct gen *g)
{
    struct emitter *e = g->e;

    emit_bind(e, g->raised);
    emit_load(e, 8, R2, WORKSPACE, IN_WORKSPACE(fault_value));
    emit_store_imm(e, 8, WORKSPACE, IN_WORKSPACE(fault), FAULT_NONE);
    emit_bind(e, g->faulted);
    if (g->around->is_error_clause) {
        gen_count_drop(g, DROP_NESTED_FAULT);
        return;
    }
    emit_move(e, R4, R3);
    emit_move(e, R3, R2);
    emit_move(e, R2, R1);
    emit_constant(e, R5, g->clause->index);
    if (g->around->error_functions.count == 0) {
        gen_routine(g, "fault_report");
        return;
    }
    gen_routine(g, "fault_begin");
    vector_for_each(function, &g->around->error_functions)
        gen_call_clauses(g->p, *function);
    gen_routine(g, "fault_end");
}

void gen_refuse(struct gen *g, const struct node *node, const char *what, const char *fix)
{
    struct error cause;

    place_error(node->place, &cause, "D_UNSUPPORTED", "%s", what);
    error_fix(&cause, "%s", fix);
    program_fail(g->p, &cause);
}
