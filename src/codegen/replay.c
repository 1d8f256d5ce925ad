/*
 * The loop of a program that replays (struct firing's feeder). Each round runs one part.
 *
 * Nothing else uses a thread's variables while its firings are replayed. So its scalars are kept in
 * the workspace, each with the value that the table has, until the feeder changes the thread's key.
 */
#include "codegen/gen.h"

enum {
    WORKSPACE_SLOT = -8,
    KEY_SLOT = -16,
    VALUE_SLOT = -24,
    MOST_ROUNDS = 1 << 23, /* the kernel's limit */
};

struct label gen_replay_loop(struct program *p)
{
    struct emitter *e = &p->e;
    struct label round = program_add_function(p, (struct function){"replay"});

    emit_store_imm(e, 8, WORKSPACE, IN_WORKSPACE(cached_thread_key), 0);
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

static int32_t cache_of(const struct program *p, const struct variable *variable)
{
    return p->generator->space.locals + p->generator->homes[variable->index].offset;
}

/* The thread's part of the key is in place. */
static void gen_call_for(struct program *p, const struct variable *variable,
                         enum bpf_func_id helper)
{
    emit_store_imm(&p->e, 8, STACK, KEY_SLOT + KEY_VARIABLE, (int32_t)variable->index);
    emit_map(&p->e, R1, program_map(p, p->generator->homes[variable->index].table));
    emit_offset(&p->e, R2, STACK, KEY_SLOT);
    emit_call_helper(&p->e, helper);
}

static void gen_write_back(struct program *p, const struct variable *variable)
{
    struct emitter *e = &p->e;
    struct label nonzero = emit_new_label(e);
    struct label done = emit_new_label(e);

    emit_load(e, type_size(variable->type), R0, WORKSPACE, cache_of(p, variable));
    emit_load(e, 8, R1, WORKSPACE, cache_of(p, variable) + 8);
    emit_jump(e, BPF_JEQ, R0, R1, done);
    emit_jump_imm(e, BPF_JNE, R0, 0, nonzero);
    gen_call_for(p, variable, BPF_FUNC_map_delete_elem);
    emit_goto(e, done);
    emit_bind(e, nonzero);
    emit_store(e, 8, STACK, VALUE_SLOT, R0);
    emit_offset(e, R3, STACK, VALUE_SLOT);
    emit_constant(e, R4, BPF_ANY);
    gen_call_for(p, variable, BPF_FUNC_map_update_elem);
    emit_jump_imm(e, BPF_JEQ, R0, 0, done);
    emit_move(e, R1, WORKSPACE);
    emit_constant(e, R2, DROP_DYNAMIC_VARIABLE);
    program_call_routine(p, "count_drop");
    emit_bind(e, done);
}

static void gen_read_in(struct program *p, const struct variable *variable)
{
    struct emitter *e = &p->e;
    struct label absent = emit_new_label(e);

    gen_call_for(p, variable, BPF_FUNC_map_lookup_elem);
    emit_jump_imm(e, BPF_JEQ, R0, 0, absent);
    emit_load(e, type_size(variable->type), R0, R0, 0);
    emit_bind(e, absent);
    emit_store(e, 8, WORKSPACE, cache_of(p, variable), R0);
    emit_store(e, 8, WORKSPACE, cache_of(p, variable) + 8, R0);
}

/* For each cached variable of the thread whose key is at that offset, unless it is 0. */
static void gen_for_cached(struct program *p, int32_t thread_key,
                           void (*gen_one)(struct program *, const struct variable *))
{
    struct emitter *e = &p->e;
    struct label done = emit_new_label(e);

    emit_load(e, 8, R0, WORKSPACE, thread_key);
    emit_jump_imm(e, BPF_JEQ, R0, 0, done);
    emit_store(e, 8, STACK, KEY_SLOT + KEY_THREAD, R0);
    vector_for_each(variable, &p->generator->script->variables)
        if (p->generator->homes[(*variable)->index].is_cached)
            gen_one(p, *variable);
    emit_bind(e, done);
}

/* Keeps R0. */
static void gen_follow_thread(struct program *p)
{
    struct emitter *e = &p->e;
    struct label same = emit_new_label(e);

    emit_load(e, 8, R1, WORKSPACE, IN_WORKSPACE(cached_thread_key));
    emit_load(e, 8, R7, WORKSPACE, IN_WORKSPACE(thread_key));
    emit_jump(e, BPF_JEQ, R1, R7, same);
    emit_move(e, R6, R0);
    gen_for_cached(p, IN_WORKSPACE(cached_thread_key), gen_write_back);
    gen_for_cached(p, IN_WORKSPACE(thread_key), gen_read_in);
    emit_store(e, 8, WORKSPACE, IN_WORKSPACE(cached_thread_key), R7);
    emit_move(e, R0, R6);
    emit_bind(e, same);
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
    gen_follow_thread(p);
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
