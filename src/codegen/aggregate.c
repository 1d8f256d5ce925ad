/*
 * Updating an aggregation: one entry for each key, CPU and bucket, in the table of the current
 * generation. Another probe may interrupt or preempt an update, so it is atomic, but no other CPU
 * contends for it.
 */
#include "codegen/gen.h"

/* The value is in R0. */
static void gen_bucket(struct gen *g, const struct aggregation *aggregation)
{
    struct emitter *e = g->e;

    emit_move(e, R1, R0);
    if (aggregation->function == BUILTIN_QUANTIZE) {
        program_call_routine(g->p, "aggregate_quantize_bucket");
    } else if (aggregation->function == BUILTIN_LQUANTIZE) {
        emit_constant(e, R2, aggregation->linear.base);
        emit_constant(e, R3, aggregation->linear.step);
        emit_constant(e, R4, aggregation->linear.levels);
        program_call_routine(g->p, "aggregate_lquantize_bucket");
    } else {
        emit_constant(e, R2, aggregation->logarithmic.factor);
        emit_constant(e, R3, aggregation->logarithmic.low);
        emit_constant(e, R4, aggregation->logarithmic.high);
        emit_constant(e, R5, aggregation->logarithmic.steps);
        program_call_routine(g->p, "aggregate_llquantize_bucket");
    }
}

static bool has_buckets(enum builtin_id function)
{
    return function == BUILTIN_QUANTIZE || function == BUILTIN_LQUANTIZE ||
           function == BUILTIN_LLQUANTIZE;
}

/* Completes the key, and returns the word that holds what is to be added or compared. */
static int32_t gen_amount(struct gen *g, const struct node *node, int32_t key)
{
    const struct aggregation *aggregation = node->aggregation;
    size_t next = aggregation->keys.count;

    emit_constant(g->e, R0, 0);
    if (has_buckets(aggregation->function)) {
        gen_value(g, node_operand(node, next++));
        gen_bucket(g, aggregation);
    }
    emit_store(g->e, 4, WORKSPACE, key + (int32_t)offsetof(struct aggregation_key, bucket), R0);
    emit_store_imm(g->e, 2, WORKSPACE, key + (int32_t)offsetof(struct aggregation_key, aggregation),
                   (int32_t)aggregation->index);
    emit_load(g->e, 4, R0, WORKSPACE, IN_WORKSPACE(cpu));
    emit_store(g->e, 2, WORKSPACE, key + (int32_t)offsetof(struct aggregation_key, cpu), R0);
    if (next < node->operands.count)
        return gen_saved_value(g, node_operand(node, next));
    emit_constant(g->e, R0, 1);
    return gen_save(g, R0);
}

static void gen_table_helper(struct gen *g, int table_fd, int32_t key, enum bpf_func_id helper)
{
    emit_map(g->e, R1, table_fd);
    emit_offset(g->e, R2, WORKSPACE, key);
    emit_call_helper(g->e, helper);
}

struct update {
    int32_t key; /* this and the next are in the workspace */
    int32_t amount;
    struct label found; /* with the entry in R0 */
    struct label done;
};

/* Adds the entry if need be, or else falls through. A new one of one word starts as the amount. */
static void gen_find_entry(struct gen *g, const struct aggregation *aggregation,
                           unsigned generation, const struct update *update)
{
    const struct aggregation_layout *layout = &g->generator->aggregations[aggregation->index];
    struct emitter *e = g->e;
    struct mark mark = gen_mark(g);
    struct label present = emit_new_label(e);
    int table_fd = program_map(g->p, layout->tables[generation]);
    int32_t neutral = gen_new_buffer(g, layout->value_size);
    int32_t key = update->key;
    bool is_one_word = layout->value_size == 8;

    gen_table_helper(g, table_fd, key, BPF_FUNC_map_lookup_elem);
    emit_jump_imm(e, BPF_JNE, R0, 0, update->found);
    if (!is_one_word)
        gen_zero(e, neutral, layout->value_size);
    emit_offset(e, R3, WORKSPACE, is_one_word ? update->amount : neutral);
    emit_constant(e, R4, BPF_NOEXIST);
    gen_table_helper(g, table_fd, key, BPF_FUNC_map_update_elem);
    emit_jump_imm(e, BPF_JNE, R0, 0, present);
    emit_map_value(e, R1, program_map(g->p, "state"),
                   offsetof(struct state, aggregation_entries) + 8 * generation);
    emit_constant(e, R2, 1);
    emit_atomic(e, BPF_ADD, 8, R1, 0, R2);
    if (is_one_word)
        emit_goto(e, update->done);
    emit_bind(e, present);
    gen_table_helper(g, table_fd, key, BPF_FUNC_map_lookup_elem);
    emit_jump_imm(e, BPF_JNE, R0, 0, update->found);
    gen_release(g, mark);
}

/* The entry is in R0. */
static void gen_apply(struct gen *g, enum builtin_id function, int32_t amount)
{
    struct emitter *e = g->e;

    gen_restore(g, R3, amount);
    if (function == BUILTIN_MIN || function == BUILTIN_MAX || function == BUILTIN_STDDEV) {
        emit_move(e, R2, R0);
        gen_routine(g, function == BUILTIN_MIN   ? "aggregate_min"
                       : function == BUILTIN_MAX ? "aggregate_max"
                                                 : "aggregate_stddev");
        return;
    }
    if (function == BUILTIN_AVG) {
        emit_constant(e, R1, 1);
        emit_atomic(e, BPF_ADD, 8, R0, 0, R1);
    }
    emit_atomic(e, BPF_ADD, 8, R0, function == BUILTIN_AVG ? 8 : 0, R3);
}

void gen_aggregate(struct gen *g, const struct node *node)
{
    const struct aggregation *aggregation = node->aggregation;
    const struct aggregation_layout *layout = &g->generator->aggregations[aggregation->index];
    struct emitter *e = g->e;
    struct label second = emit_new_label(e);
    struct label found = emit_new_label(e);
    struct label dropped = emit_new_label(e);
    struct label done = emit_new_label(e);
    int32_t key = gen_new_buffer(g, layout->key_size);

    gen_keys(g, node, &layout->keys, key, layout->key_size);

    int32_t amount = gen_amount(g, node, key);
    struct update update = {key, amount, found, done};

    /* The kernel inlines a lookup only where it knows the map, so each generation has its own. */
    emit_load(e, 4, R0, WORKSPACE, IN_WORKSPACE(generation));
    emit_jump_imm(e, BPF_JNE, R0, 0, second);
    gen_find_entry(g, aggregation, 0, &update);
    emit_goto(e, dropped);
    emit_bind(e, second);
    gen_find_entry(g, aggregation, 1, &update);
    emit_bind(e, dropped);
    gen_count_drop(g, DROP_AGGREGATION);
    emit_goto(e, done);
    emit_bind(e, found);
    gen_apply(g, aggregation->function, amount);
    emit_bind(e, done);
}
