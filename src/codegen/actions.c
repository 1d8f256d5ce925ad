/* Actions. Most only stage their operands in the clause's record, for the consumer to act on. */
#include <signal.h>

#include "codegen/gen.h"

/* Returns the field's place in the workspace. */
static int32_t add_field(struct gen *g, struct record_action *action, const struct type *type,
                         uint32_t size)
{
    uint64_t offset = g->record_used;

    g->record_used += ALIGN_UP((uint64_t)size, 8);
    if (g->p->is_dry_run)
        vector_push_in(&g->generator->arena, &action->fields, (struct field){type, offset, size});
    return (int32_t)(g->generator->space.record + offset);
}

static int32_t stage(struct gen *g, struct record_action *action, const struct node *value)
{
    /* A string keeps all of strsize where trace() may show it as raw bytes. */
    bool is_traced = action->call->builtin == BUILTIN_TRACE && value->type->kind == TYPE_STRING;
    uint32_t size = is_traced ? type_size(value->type) : survey_field_size(g->generator, value);
    int32_t offset = add_field(g, action, value->type, size);

    gen_field(g, value, offset, size, is_traced);
    return offset;
}

static void stage_operands(struct gen *g, struct record_action *action)
{
    vector_for_each(operand, &action->call->operands)
        if ((*operand)->kind != NODE_AGGREGATION)
            stage(g, action, *operand);
}

static void stage_exit(struct gen *g, struct record_action *action)
{
    gen_restore(g, R2, stage(g, action, node_operand(action->call, 0)));
    gen_routine(g, "exit_tracing");
}

static void stage_memory(struct gen *g, struct record_action *action)
{
    const struct node *call = action->call;
    const struct node *pointer = node_operand(call, 0);
    int32_t bytes = add_field(g, action, NULL, call->constants[0]);

    gen_value(g, pointer);
    emit_offset(g->e, R1, WORKSPACE, bytes);
    gen_read(g, call->constants[0], pointer->type->is_userland);
    if (call->operands.count > 1)
        stage(g, action, node_operand(call, 1));
}

static void stage_object(struct gen *g, struct record_action *action)
{
    const struct node *value = node_operand(action->call, 0);
    int32_t address = add_field(g, action, NULL, 8);

    if (value->kind != NODE_DEREFERENCE) {
        emit_store_imm(g->e, 8, WORKSPACE, address, 0);
        stage(g, action, value);
        return;
    }

    struct object object = gen_object(g, value, false);
    uint32_t size = survey_field_size(g->generator, value);
    int32_t bytes = add_field(g, action, value->type, size);

    gen_object_address(g, &object);
    emit_store(g->e, 8, WORKSPACE, address, R0);
    if (type_is_by_reference(value->type)) {
        emit_offset(g->e, R1, WORKSPACE, bytes);
        gen_read(g, size, object.is_user);
    } else {
        gen_object_value(g, &object);
        emit_store(g->e, 8, WORKSPACE, bytes, R0);
    }
}

static void stage_settlement(struct gen *g, struct record_action *action)
{
    int32_t handle = stage(g, action, node_operand(action->call, 0));

    gen_restore(g, R2, handle);
    gen_faulting_routine(g, "speculation_settle");
    emit_store(g->e, 8, WORKSPACE, handle, R0);
}

/* With no buffer to speculate into, the rest of the clause is passed over. */
static void gen_speculate(struct gen *g, const struct node *call)
{
    gen_value(g, node_operand(call, 0));
    emit_store(g->e, 8, WORKSPACE, g->speculation, R0);
    emit_move(g->e, R2, R0);
    gen_routine(g, "speculation_is_active");
    emit_jump_imm(g->e, BPF_JEQ, R0, 0, g->done);
}

static void gen_signal(struct gen *g, const struct node *call)
{
    if (call->builtin == BUILTIN_RAISE)
        gen_value(g, node_operand(call, 0));
    else
        emit_constant(g->e, R0, SIGSTOP);
    emit_move(g->e, R2, R0);
    gen_faulting_routine(g, "task_signal");
}

static void gen_unsupported(struct gen *g, const struct node *call)
{
    gen_refuse(g, call,
               arena_format(&g->generator->arena, "%s( ) is not supported: BPF can't %s the kernel",
                            builtin_name(call->builtin),
                            call->builtin == BUILTIN_CHILL ? "stall" : "halt"),
               "To pause only the traced process, use stop().");
}

/* An action with no row stages its operands. One with `generate` leaves nothing to the consumer. */
static const struct {
    void (*stage)(struct gen *, struct record_action *);
    void (*generate)(struct gen *, const struct node *);
} actions[BUILTIN_ID_COUNT] = {
    [BUILTIN_BREAKPOINT] = {.generate = gen_unsupported},
    [BUILTIN_CHILL] = {.generate = gen_unsupported},
    [BUILTIN_COMMIT] = {stage_settlement},
    [BUILTIN_DISCARD] = {stage_settlement},
    [BUILTIN_EXIT] = {stage_exit},
    [BUILTIN_PANIC] = {.generate = gen_unsupported},
    [BUILTIN_PRINT] = {stage_object},
    [BUILTIN_RAISE] = {.generate = gen_signal},
    [BUILTIN_SPECULATE] = {.generate = gen_speculate},
    [BUILTIN_STOP] = {.generate = gen_signal},
    [BUILTIN_TRACEMEM] = {stage_memory},
};

void gen_action(struct gen *g, const struct node *call)
{
    struct record_action action = {call};

    if (actions[call->builtin].generate) {
        actions[call->builtin].generate(g, call);
        return;
    }
    if (g->branch_depth > 0) {
        action.flag_offset = g->record_used;
        g->record_used += 8;
        emit_store_imm(g->e, 8, WORKSPACE, g->generator->space.record + action.flag_offset, 1);
    }
    (actions[call->builtin].stage ? actions[call->builtin].stage : stage_operands)(g, &action);
    if (g->p->is_dry_run)
        vector_push_in(&g->generator->arena, &g->generator->records[g->clause->index].actions,
                       action);
}
