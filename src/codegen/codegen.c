/* The generator's public face: see codegen.h for the passes. */
#include <bpf/btf.h>

#include "base/memory.h"
#include "codegen/gen.h"

enum {
    /* A jump reaches 32,767 instructions, and the kernel expands some of those in between. */
    LONGEST_JUMP = 20000,
    /* The verifier keeps 8,192 branches waiting to be followed. */
    MOST_BRANCHES = 7500,
};

static bool fits(const struct emitter *e, const struct clause *clause, struct error *error)
{
    size_t branches = 0;
    int64_t longest = 0;

    vector_for_each(reference, &e->references) {
        int64_t distance = e->labels.items[reference->label.number].position - reference->position;

        if (reference->is_function)
            continue;
        branches += BPF_OP(e->code.items[reference->position].code) != BPF_JA;
        longest = MAX(longest, distance);
    }
    if (branches > MOST_BRANCHES)
        place_error(clause->place, error, "D_PROG_TOOBIG",
                    "this clause needs %zu branches in BPF, and the limit is %d", branches,
                    MOST_BRANCHES);
    else if (longest > LONGEST_JUMP)
        place_error(clause->place, error, "D_PROG_TOOBIG",
                    "a statement of this clause needs more than %d BPF instructions", LONGEST_JUMP);
    else
        return true;
    return error_fix(error, "Split it into several clauses on the same probes.");
}

/* Generates the clause once, to learn its record's layout and how much of a workspace it uses. */
static bool measure_clause(struct generator *generator, const struct clause *clause,
                           struct error *error)
{
    const struct program_request request = {.firing = &(const struct firing){0}};
    struct program p = {generator, &request, .is_dry_run = true, .error = error};

    emit_start_function(&p.e, emit_new_label(&p.e));
    gen_clause(&p, clause, &(struct surroundings){0});

    bool ok = !p.has_failed && fits(&p.e, clause, error);

    generator->needs[clause->index].instruction_count = p.e.code.count;
    program_close(&p);
    return ok;
}

static bool lay_out(struct generator *generator, struct error *error)
{
    const struct script *script = generator->script;
    struct arena *arena = &generator->arena;

    generator->homes = ARENA_ARRAY(arena, struct variable_home, script->variables.count);
    generator->aggregations =
        ARENA_ARRAY(arena, struct aggregation_layout, script->aggregations.count);
    generator->records = ARENA_ARRAY(arena, struct record_layout, script->clauses.count);
    generator->needs = ARENA_ARRAY(arena, struct clause_needs, script->clauses.count);

    survey_script(generator);
    if (!storage_place_variables(generator, error))
        return false;
    vector_for_each(clause, &script->clauses)
        if (!measure_clause(generator, *clause, error))
            return false;
    return storage_place_workspace(generator, error);
}

struct generator *codegen_open(const struct script *script, const struct codegen_options *options,
                               const struct codegen_host *host, struct error *error)
{
    struct generator *generator = memory_alloc(sizeof(*generator));

    generator->script = script;
    generator->options = *options;
    generator->host = *host;
    library_open(&generator->library);
    if (lay_out(generator, error))
        return generator;
    codegen_close(generator);
    return NULL;
}

void codegen_close(struct generator *generator)
{
    if (!generator)
        return;
    library_close(&generator->library);
    table_close(&generator->maps);
    kernel_layout_close(&generator->kernel_layout);
    table_close(&generator->lasting_strings);
    arena_close(&generator->arena);
    free(generator);
}

const struct record_layout *codegen_record_layout(const struct generator *generator,
                                                  uint32_t clause)
{
    return &generator->records[clause];
}

const struct aggregation_layout *codegen_aggregation_layout(const struct generator *generator,
                                                            uint32_t aggregation)
{
    return &generator->aggregations[aggregation];
}

uint32_t codegen_workspace_count(const struct generator *generator)
{
    return generator->workspaces_per_cpu * generator->options.cpu_count;
}

static struct support_program support(struct arena *arena, const char *raw_tracepoint,
                                      const struct location *guard)
{
    const struct firing firing = {
        .program_type = BPF_PROG_TYPE_RAW_TRACEPOINT,
        .passes_gate = true,
        .identity = IDENTITY_CONSTANT,
        .guard = guard,
    };

    return (struct support_program){raw_tracepoint, arena_copy(arena, &firing, sizeof(firing))};
}

bool codegen_next_support_program(struct generator *generator, struct support_program *out)
{
    struct arena *arena = &generator->arena;

    if (generator->uses_vtimestamp && !generator->follows_switches) {
        generator->follows_switches = true;
        /* sched_switch(preempt, previous, next, previous_state) */
        *out = support(arena, "sched_switch",
                       location_routine(arena, "vtime_switch", location_context(arena, 8),
                                        location_context(arena, 16), location_context(arena, 24),
                                        NULL));
        return true;
    }
    if (generator->uses_last_error && !generator->follows_errors) {
        generator->follows_errors = true;
        /* sys_exit(registers, result) */
        *out =
            support(arena, "sys_exit",
                    location_routine(arena, "last_error_note", location_context(arena, 8), NULL));
        return true;
    }
    return false;
}

int codegen_map(struct generator *generator, const char *name, struct error *error)
{
    const struct map_definition *found = table_get_string(&generator->maps, name);

    if (!found)
        found = table_get_string(&generator->library.maps, name);
    if (!found) {
        error_set(error, "internal error: no BPF map is named \"%s\" (routines can't use .rodata)",
                  name);
        return -1;
    }

    struct map_definition definition = *found;

    if (definition.max_entries == ONE_FOR_EACH_WORKSPACE)
        definition.max_entries = codegen_workspace_count(generator);
    return generator->host.map(generator->host.context, name, &definition, error);
}

static bool build(struct program *p, struct program_code *out)
{
    gen_entry(p);
    link_routines(p);
    if (p->has_failed)
        return false;
    if (!emit_finish(&p->e))
        return error_set(p->error, "internal error: a jump is too long for BPF");
    vector_for_each(instruction, &p->e.code)
        vector_push(&out->instructions, *instruction);
    out->is_sleepable = p->is_sleepable;
    out->uses_probe_names = p->uses_probe_names;
    return function_types_describe(p, out);
}

bool codegen_program(struct generator *generator, const struct program_request *request,
                     struct program_code *out, struct error *error)
{
    struct program p = {generator, request, .error = error};

    p.is_sleepable = request->firing->can_sleep && request->kernel_can_sleep;
    *out = (struct program_code){0};

    bool ok = build(&p, out);

    program_close(&p);
    return ok;
}

void program_code_close(struct program_code *code)
{
    vector_close(&code->instructions);
    vector_close(&code->functions);
    btf__free(code->btf);
    code->btf = NULL;
}
