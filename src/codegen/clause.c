/* A clause: its predicate, its statements, and the record that they stage and it commits. */
#include "codegen/gen.h"

enum {
    RELAY_INSTRUCTIONS = 8000,
};

static void gen_statements(struct gen *g, const struct nodes *statements);

/* A jump reaches only 32,767 instructions, so those to the end of a long clause go in stages. */
static void gen_relays(struct gen *g)
{
    struct label *labels[] = {&g->faulted, &g->raised, &g->done};
    struct label onward = emit_new_label(g->e);

    emit_goto(g->e, onward);
    for (size_t i = 0; i < COUNT_OF(labels); i++) {
        emit_bind(g->e, *labels[i]);
        *labels[i] = emit_new_label(g->e);
        emit_goto(g->e, *labels[i]);
    }
    emit_bind(g->e, onward);
    g->last_relay = g->e->code.count;
}

static void gen_if(struct gen *g, const struct node *node)
{
    struct label otherwise = emit_new_label(g->e);
    struct label done = emit_new_label(g->e);

    gen_branch(g, node_operand(node, 0), false, otherwise);
    g->branch_depth++;
    gen_statements(g, &node_operand(node, 1)->operands);
    emit_goto(g->e, done);
    emit_bind(g->e, otherwise);
    if (node->operands.count > 2 && node_operand(node, 2))
        gen_statements(g, &node_operand(node, 2)->operands);
    g->branch_depth--;
    emit_bind(g->e, done);
}

static void gen_statements(struct gen *g, const struct nodes *statements)
{
    vector_for_each(each, statements) {
        const struct node *statement = *each;
        struct mark mark = gen_mark(g);

        if (g->e->code.count - g->last_relay > RELAY_INSTRUCTIONS)
            gen_relays(g);
        g->action++;
        g->action_start = g->e->code.count;
        if (statement->kind == NODE_IF)
            gen_if(g, statement);
        else if (statement->kind == NODE_AGGREGATE)
            gen_aggregate(g, statement);
        else if (statement->kind == NODE_CALL && builtin_is_action(statement->builtin))
            gen_action(g, statement);
        else
            gen_value(g, statement);
        gen_release(g, mark);
    }
}

static void gen_start_record(struct gen *g)
{
    const struct record_layout *layout = &g->generator->records[g->clause->index];

    g->record_used = sizeof(struct record_header);
    vector_for_each(action, &layout->actions)
        if (action->flag_offset)
            emit_store_imm(g->e, 8, WORKSPACE, g->generator->space.record + action->flag_offset, 0);
    if (g->clause->flags & CLAUSE_SPECULATES) {
        g->speculation = gen_new_word(g);
        emit_store_imm(g->e, 8, WORKSPACE, g->speculation, 0);
    }
}

static void gen_commit_record(struct gen *g)
{
    struct generator *generator = g->generator;
    struct record_layout *layout = &generator->records[g->clause->index];
    unsigned flags = g->clause->flags;

    if (!(flags & (CLAUSE_RECORDS | CLAUSE_DEFAULT_ACTION | CLAUSE_SPECULATES)) &&
        layout->actions.count == 0 && !generator->options.record_all)
        return;
    layout->size = g->record_used;
    generator->demand.record = MAX(generator->demand.record, g->record_used);

    /* A clause whose every action is under an `if` says nothing when none of them ran. */
    struct label silent = emit_new_label(g->e);
    bool is_conditional = layout->actions.count > 0 && !generator->options.record_all;

    vector_for_each(action, &layout->actions)
        is_conditional &= action->flag_offset != 0;
    if (is_conditional) {
        emit_constant(g->e, R0, 0);
        vector_for_each(action, &layout->actions) {
            emit_load(g->e, 8, R1, WORKSPACE, generator->space.record + action->flag_offset);
            emit_alu(g->e, BPF_OR, R0, R1);
        }
        emit_jump_imm(g->e, BPF_JEQ, R0, 0, silent);
    }
    emit_constant(g->e, R2, layout->size);
    emit_constant(g->e, R3, g->clause->index);
    if (flags & CLAUSE_SPECULATES)
        gen_restore(g, R4, g->speculation);
    gen_routine(g, flags & CLAUSE_SPECULATES ? "record_speculate" : "record_commit");
    emit_bind(g->e, silent);
}

static void gen_skip_unless_picked(struct gen *g)
{
    const uint32_t *clauses = g->p->request->clauses.items;
    int32_t position = 0;

    while (clauses[position] != g->clause->index)
        position++;
    emit_load(g->e, 4, R0, WORKSPACE, IN_WORKSPACE(site_data));
    emit_alu_imm(g->e, BPF_AND, R0, (int32_t)(1U << position));
    emit_jump_imm(g->e, BPF_JEQ, R0, 0, g->done);
}

void gen_clause(struct program *p, const struct clause *clause, const struct surroundings *around)
{
    struct emitter *e = &p->e;
    struct gen g = {p, e, p->generator, clause, around};
    const struct clause_needs *needs = &p->generator->needs[clause->index];

    g.faulted = emit_new_label(e);
    g.raised = emit_new_label(e);
    g.done = emit_new_label(e);
    g.action_start = g.last_relay = e->code.count;
    for (unsigned i = 0; i < clause->temporary_count; i++) {
        int32_t word = gen_new_word(&g);

        g.temporaries = i == 0 ? word : g.temporaries;
    }
    if (p->request->firing->picks_clauses)
        gen_skip_unless_picked(&g);
    if (!program_replays(p))
        emit_store_imm(e, 8, WORKSPACE, IN_WORKSPACE(timestamp), 0);
    if (needs->scratch || (p->generator->uses_scratch && !p->generator->keeps_scratch))
        gen_routine(&g, "scratch_start_clause");
    if (clause->predicate) {
        struct mark mark = gen_mark(&g);

        gen_branch(&g, clause->predicate, false, g.done);
        gen_release(&g, mark);
    }
    gen_start_record(&g);
    gen_statements(&g, &clause->statements);
    gen_commit_record(&g);
    if (emit_label_is_used(e, g.faulted) || emit_label_is_used(e, g.raised)) {
        emit_goto(e, g.done);
        gen_fault_handler(&g);
    }
    emit_bind(e, g.done);
}
