/* The loop of a program that replays (struct firing's feeder). Each round runs one part. */
#include "codegen/gen.h"

enum {
    WORKSPACE_SLOT = -8,
    MOST_ROUNDS = 1 << 23, /* the kernel's limit */
};

struct label gen_replay_loop(struct program *p)
{
    struct emitter *e = &p->e;
    struct label round = program_add_function(p, (struct function){"replay"});

    emit_store(e, 8, STACK, WORKSPACE_SLOT, WORKSPACE);
    emit_constant(e, R1, MOST_ROUNDS);
    emit_aimed(e, (struct bpf_insn){.code = LOAD_WIDE, .dst_reg = R2, .src_reg = BPF_PSEUDO_FUNC},
               round);
    emit_instruction(e, (struct bpf_insn){0});
    emit_offset(e, R3, STACK, WORKSPACE_SLOT);
    emit_constant(e, R4, 0);
    emit_call_helper(e, BPF_FUNC_loop);
    return round;
}

void gen_replay_round(struct program *p, struct label round)
{
    const struct program_request *request = p->request;
    struct emitter *e = &p->e;
    struct label end = emit_new_label(e);
    struct labels parts = {0};

    emit_start_function(e, round);
    emit_load(e, 8, WORKSPACE, R2, 0);
    gen_fetch(p, request->firing->feeder, NULL);
    emit_jump_imm(e, BPF_JEQ, R0, FEED_END, end);
    emit_load(e, 4, R1, WORKSPACE, IN_WORKSPACE(slot));
    for (size_t i = 0; i < request->part_count; i++) {
        struct label other = emit_new_label(e);

        vector_push(&parts, program_add_function(
                                p, (struct function){"part", .is_global = true,
                                                     .signature = {1, {SIGNATURE_INTEGER}}}));
        emit_jump_imm(e, BPF_JNE, R0, (int32_t)i + 1, other);
        emit_call(e, parts.items[i]);
        emit_return(e, 0);
        emit_bind(e, other);
    }
    emit_return(e, 0);
    emit_bind(e, end);
    emit_return(e, 1);
    for (size_t i = 0; i < request->part_count; i++)
        gen_part(p, &request->parts[i], parts.items[i]);
    vector_close(&parts);
}
