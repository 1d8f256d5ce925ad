/*
 * A program around its clauses: which probe fired, a workspace to work in, the gate, the arguments.
 * Clauses that don't fit in the entry function go in further ones, which keeps jumps short and the
 * verifier's stack of branches shallow.
 */
#include "codegen/gen.h"

enum {
    INSTRUCTIONS_PER_FUNCTION = 3000,
    KEY_SLOT = -8,
};

/* Consecutive clauses in one function. */
struct batch {
    const uint32_t *clauses;
    size_t count;
    size_t instruction_count;
    bool is_global;
    struct label function;
};

struct batches {
    VECTOR_OF(struct batch);
};

/* How the clauses of one firing are spread over functions. */
struct outline {
    struct batches batches;
    struct batches errors;
    struct surroundings around;
};

static const struct clause *clause_at(const struct program *p, uint32_t index)
{
    return p->generator->script->clauses.items[index];
}

static bool any_needs_context(const struct program *p, const uint32_t *clauses, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (p->generator->needs[clauses[i]].context)
            return true;
    return false;
}

static struct batches split(struct program *p, const struct clause_list *clauses)
{
    const struct clause_list *errors = &p->request->error_clauses;
    struct batches batches = {0};

    vector_for_each(clause, clauses) {
        size_t more = p->generator->needs[*clause].instruction_count;

        if (batches.count == 0 ||
            vector_last(&batches).instruction_count + more > INSTRUCTIONS_PER_FUNCTION)
            vector_push(&batches, (struct batch){clause});
        vector_last(&batches).count++;
        vector_last(&batches).instruction_count += more;
    }
    vector_for_each(batch, &batches) {
        /* Older kernels pass the context only to a function that is verified with its caller. */
        batch->is_global = !any_needs_context(p, batch->clauses, batch->count) &&
                           !any_needs_context(p, errors->items, errors->count);
        batch->function =
            program_add_function(p, (struct function){"clauses", .is_global = batch->is_global,
                                                      .signature = {1, {SIGNATURE_INTEGER}}});
    }
    return batches;
}

/* Leaves in R0 the value of an array for the slot in R1. */
static void gen_find_slot(struct program *p, const char *array, struct label missing)
{
    struct emitter *e = &p->e;

    emit_store(e, 4, STACK, KEY_SLOT, R1);
    emit_map(e, R1, program_map(p, array));
    emit_offset(e, R2, STACK, KEY_SLOT);
    emit_call_helper(e, BPF_FUNC_map_lookup_elem);
    emit_jump_imm(e, BPF_JEQ, R0, 0, missing);
}

/* Sets WORKSPACE from the slot in R1. A pointer passed in could be no map key before Linux 6.2. */
static void gen_find_workspace(struct program *p, struct label missing)
{
    gen_find_slot(p, "workspaces", missing);
    emit_move(&p->e, WORKSPACE, R0);
}

static void gen_stop_if_exited(struct program *p, struct label stop)
{
    emit_load(&p->e, 4, R0, WORKSPACE, IN_WORKSPACE(has_exited));
    emit_jump_imm(&p->e, BPF_JNE, R0, 0, stop);
}

void gen_call_clauses(struct program *p, struct label function)
{
    emit_load(&p->e, 4, R1, WORKSPACE, IN_WORKSPACE(slot));
    emit_move(&p->e, R2, CONTEXT);
    emit_call(&p->e, function);
}

static void gen_batch(struct program *p, const struct batch *batch,
                      const struct surroundings *around, struct label stop)
{
    for (size_t i = 0; i < batch->count; i++) {
        const struct clause *clause = clause_at(p, batch->clauses[i]);

        gen_clause(p, clause, around);
        if (i + 1 < batch->count &&
            (clause->flags & CLAUSE_EXITS || around->error_functions.count > 0))
            gen_stop_if_exited(p, stop);
    }
}

static void gen_function(struct program *p, const struct batch *batch,
                         const struct surroundings *around)
{
    struct emitter *e = &p->e;
    struct label start = emit_new_label(e);
    struct label stop = emit_new_label(e);

    if (!emit_label_is_used(e, batch->function))
        return;
    emit_start_function(e, batch->function);
    if (batch->is_global)
        emit_constant(e, CONTEXT, 0);
    else
        emit_move(e, CONTEXT, R2);
    gen_find_workspace(p, stop);
    emit_load(e, 4, R0, WORKSPACE, IN_WORKSPACE(has_exited));
    emit_jump_imm(e, BPF_JEQ, R0, 0, start);
    emit_bind(e, stop);
    emit_return(e, 0);

    emit_bind(e, start);
    stop = emit_new_label(e);
    gen_batch(p, batch, around, stop);
    emit_bind(e, stop);
    emit_return(e, 0);
}

/* Leaves the site's cookie in R0. */
static void gen_identify(struct program *p, struct label nothing)
{
    const struct firing *firing = p->request->firing;
    struct emitter *e = &p->e;

    if (firing->identity == IDENTITY_CONSTANT) {
        emit_constant(e, R0, (int64_t)p->request->cookie);
    } else if (firing->identity == IDENTITY_COOKIE) {
        emit_move(e, R1, CONTEXT);
        emit_call_helper(e, BPF_FUNC_get_attach_cookie);
    } else {
        gen_fetch(p, firing->selector, NULL);
        if (firing->selector_limit)
            emit_jump_imm(e, BPF_JGE, R0, (int32_t)firing->selector_limit, nothing);
        emit_store(e, firing->selector_limit ? 4 : 8, STACK, KEY_SLOT, R0);
        emit_map(e, R1, p->request->selector_map_fd);
        emit_offset(e, R2, STACK, KEY_SLOT);
        emit_call_helper(e, BPF_FUNC_map_lookup_elem);
        emit_jump_imm(e, BPF_JEQ, R0, 0, nothing);
        emit_load(e, 8, R0, R0, 0);
        emit_jump_imm(e, BPF_JEQ, R0, 0, nothing);
    }
}

/* The state is read only after the workspace is claimed: see struct claim. */
static void gen_gate(struct program *p, struct label closed)
{
    struct emitter *e = &p->e;
    int only_cpu = p->generator->options.only_cpu;

    emit_map_value(e, R1, program_map(p, "state"), 0);
    emit_load(e, 4, R0, R1, offsetof(struct state, generation));
    emit_store(e, 4, WORKSPACE, IN_WORKSPACE(generation), R0);
    if (p->request->firing->passes_gate)
        return;
    emit_load(e, 4, R0, R1, offsetof(struct state, activity));
    emit_jump_imm(e, BPF_JNE, R0, ACTIVITY_ACTIVE, closed);
    if (only_cpu >= 0 && p->request->clauses.count > 0) {
        emit_load(e, 4, R0, WORKSPACE, IN_WORKSPACE(cpu));
        emit_jump_imm(e, BPF_JNE, R0, only_cpu, closed);
    }
}

static void gen_argument(struct program *p, unsigned index)
{
    const struct location *location = p->request->firing->arguments[index];
    struct emitter *e = &p->e;
    struct label unreadable = emit_new_label(e);
    struct label store = emit_new_label(e);

    if (location)
        gen_fetch(p, location, &unreadable);
    else
        emit_constant(e, R0, 0);
    if (emit_label_is_used(e, unreadable)) {
        p->fallible_arguments |= 1U << index;
        emit_goto(e, store);
        emit_bind(e, unreadable);
        emit_load(e, 8, R1, WORKSPACE, IN_WORKSPACE(unreadable_arguments));
        emit_alu_imm(e, BPF_OR, R1, 1 << index);
        emit_store(e, 8, WORKSPACE, IN_WORKSPACE(unreadable_arguments), R1);
    }
    emit_bind(e, store);
    emit_store(e, 8, WORKSPACE, IN_WORKSPACE(arguments) + 8 * (int32_t)index, R0);
}

static void gen_clear_local(struct program *p, const struct variable *variable)
{
    int32_t offset = p->generator->space.locals + p->generator->homes[variable->index].offset;

    gen_zero(&p->e, offset, variable->type->kind == TYPE_STRING ? 1 : type_size(variable->type));
}

static void gen_error_number(struct program *p)
{
    const struct firing *firing = p->request->firing;

    if (firing->error_number) {
        gen_fetch(p, firing->error_number, NULL);
    } else if (firing->passes_gate) {
        emit_constant(&p->e, R0, 0);
    } else {
        p->generator->uses_last_error = true;
        emit_move(&p->e, R1, WORKSPACE);
        program_call_routine(p, "last_error");
    }
    emit_store(&p->e, 8, WORKSPACE, IN_WORKSPACE(error_number), R0);
}

/* Fills in what the clauses will read, and clears what an earlier firing left in the workspace. */
static void gen_prepare(struct program *p)
{
    const struct program_request *request = p->request;
    const struct clause_list *lists[] = {&request->clauses, &request->error_clauses};
    struct table cleared = {0};
    struct clause_needs all = {0};
    uint32_t arguments = 0;

    vector_for_each(clause, &request->clauses)
        arguments |= clause_at(p, *clause)->used_arguments;
    for (unsigned i = 0; i < PROBE_ARGUMENT_COUNT; i++)
        if (arguments >> i & 1)
            gen_argument(p, i);
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        vector_for_each(clause, lists[i]) {
            const struct clause_needs *needs = &p->generator->needs[*clause];

            all.error_number |= needs->error_number;
            all.token |= needs->token;
            vector_for_each(local, &needs->locals) {
                void **is_cleared = table_put(&cleared, local, sizeof(*local));

                if (!*is_cleared)
                    gen_clear_local(p, *local);
                *is_cleared = p;
            }
        }
    }
    table_close(&cleared);
    if (all.token)
        emit_store_imm(&p->e, 8, WORKSPACE, IN_WORKSPACE(token_position), 0);
    if (p->generator->uses_scratch)
        emit_store_imm(&p->e, 8, WORKSPACE, IN_WORKSPACE(scratch_used), 0);
    if (all.error_number)
        gen_error_number(p);
}

static struct outline outline_open(struct program *p)
{
    struct outline outline = {split(p, &p->request->clauses), split(p, &p->request->error_clauses)};

    vector_for_each(batch, &outline.errors)
        vector_push(&outline.around.error_functions, batch->function);
    return outline;
}

static void gen_firing(struct program *p, const struct outline *outline, struct label done)
{
    const struct firing *firing = p->request->firing;

    for (unsigned repeat = 0; repeat <= firing->most_repeats; repeat++) {
        if (repeat > 0) {
            emit_load(&p->e, 8, R0, WORKSPACE, IN_WORKSPACE(fires_again));
            emit_jump_imm(&p->e, BPF_JEQ, R0, 0, done);
        }
        if (firing->guard) {
            gen_fetch(p, firing->guard, NULL);
            emit_jump_imm(&p->e, BPF_JEQ, R0, 0, done);
        }
        gen_prepare(p);
        vector_for_each(batch, &outline->batches) {
            if (batch == outline->batches.items && repeat == 0 &&
                batch->instruction_count <= INSTRUCTIONS_PER_FUNCTION)
                gen_batch(p, batch, &outline->around, done);
            else
                gen_call_clauses(p, batch->function);
        }
    }
}

/* As struct claim asks. A call would cost more than this does. */
static void gen_release_workspace(struct program *p, struct label leave)
{
    struct emitter *e = &p->e;

    emit_load(e, 4, R1, WORKSPACE, IN_WORKSPACE(slot));
    gen_find_slot(p, "claims", leave);
    emit_load(e, 8, R1, R0, offsetof(struct claim, sequence));
    emit_alu_imm(e, BPF_ADD, R1, 1);
    emit_store(e, 8, R0, offsetof(struct claim, sequence), R1);
}

/* Generates the functions that the firing has called. */
static void outline_close(struct program *p, struct outline *outline)
{
    outline->around.call_depth = 1;
    vector_for_each(batch, &outline->batches)
        gen_function(p, batch, &outline->around);
    vector_for_each(batch, &outline->errors)
        gen_function(p, batch, &(struct surroundings){.is_error_clause = true, .call_depth = 1});
    vector_close(&outline->around.error_functions);
    vector_close(&outline->batches);
    vector_close(&outline->errors);
}

void gen_part(struct program *p, const struct program_request *part, struct label function)
{
    const struct program_request *whole = p->request;
    struct label done = emit_new_label(&p->e);

    p->request = part;

    struct outline outline = outline_open(p);

    emit_start_function(&p->e, function);
    emit_constant(&p->e, CONTEXT, 0);
    gen_find_workspace(p, done);
    gen_firing(p, &outline, done);
    emit_bind(&p->e, done);
    emit_return(&p->e, 0);
    outline_close(p, &outline);
    p->request = whole;
}

void gen_entry(struct program *p)
{
    struct emitter *e = &p->e;
    struct outline outline = outline_open(p);
    struct label leave = emit_new_label(e);
    struct label release = emit_new_label(e);
    struct label round = {0};

    emit_start_function(e, program_add_function(p, (struct function){"sonde"}));
    emit_move(e, CONTEXT, R1);
    gen_identify(p, leave);
    emit_move(e, R1, R0);
    program_call_routine(p, "workspace_claim");
    emit_jump_imm(e, BPF_JEQ, R0, 0, leave);
    emit_offset(e, R1, R0, -1);
    gen_find_workspace(p, leave);
    gen_gate(p, release);
    gen_firing(p, &outline, release);
    if (p->request->firing->feeder)
        round = gen_replay_loop(p);
    emit_bind(e, release);
    gen_release_workspace(p, leave);
    emit_bind(e, leave);
    emit_return(e, 0);
    outline_close(p, &outline);
    if (p->request->firing->feeder)
        gen_replay_round(p, round);
}
