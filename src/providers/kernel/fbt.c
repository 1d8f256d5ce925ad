/*
 * The fbt provider: the entry and return of kernel functions. fentry and fexit cost least and miss
 * no return, but need a program for each function, and the kernel refuses some prototypes. Kprobes
 * serve for those, and for very many functions, which then share a program.
 */
#include "arch/registers.h"
#include "base/kernel_features.h"
#include "base/table.h"
#include "dlang/type.h"
#include "providers/kernel/functions.h"
#include "providers/kernel/hooks.h"
#include "providers/kernel/names.h"
#include "providers/kernel/points.h"

enum {
    MOST_FENTRY_FUNCTIONS = 500,
    RESULT_ARGUMENT = 1, /* of a return probe */
};

struct fbt_probe {
    struct probe probe;
    const struct kernel_function *function;
    enum boundary boundary;
};

struct fbt_state {
    struct host *host;
    struct kernel_functions functions;
    size_t matched_functions;
    struct table kprobe_firings; /* by the sizes and signs of their arguments */
    bool has_used_kretprobes;
};

static void *fbt_open(struct host *host)
{
    struct fbt_state *state = ARENA_NEW(host->arena, struct fbt_state);

    state->host = host;
    return state;
}

static void fbt_close(void *self)
{
    struct fbt_state *state = self;

    table_close(&state->kprobe_firings);
    functions_close(&state->functions);
}

static bool check_kernel(struct error *error)
{
    if (kernel_has(FEATURE_KPROBES) || kernel_has(FEATURE_FENTRY))
        return true;
    error_set(error, "the fbt provider needs fentry or kprobes, and this kernel allows neither");
    return error_fix(error, "Use a kernel built with CONFIG_KPROBE_EVENTS, or look for a "
                            "tracepoint near the function: sonde -l -P sdt");
}

static struct fbt_probe *probes_of(struct fbt_state *state, struct kernel_function *function)
{
    if (!function->probes) {
        struct fbt_probe *pair = ARENA_ARRAY(state->host->arena, struct fbt_probe, BOUNDARY_COUNT);

        for (int at = 0; at < BOUNDARY_COUNT; at++)
            pair[at] = (struct fbt_probe){
                {"fbt", function->module, function->name, boundary_names[at]}, function, at};
        function->probes = pair;
        state->matched_functions++;
    }
    return function->probes;
}

static bool fbt_match(void *self, const struct pattern *pattern, struct probes *out,
                      struct error *error)
{
    struct fbt_state *state = self;

    if (!glob_matches(pattern->provider, "fbt") ||
        !(glob_matches(pattern->name, "entry") || glob_matches(pattern->name, "return")))
        return true;
    if (!check_kernel(error) || !functions_load(&state->functions, state->host, error))
        return !names_ask_for(pattern, "fbt");

    vector_for_each(function, &state->functions) {
        if (!glob_matches(pattern->function, (*function)->name) ||
            !names_module_matches(pattern->module, (*function)->module))
            continue;
        for (int at = 0; at < BOUNDARY_COUNT; at++)
            if (glob_matches(pattern->name, boundary_names[at]))
                vector_push(out, &probes_of(state, *function)[at].probe);
    }
    return true;
}

static void fbt_suggest(void *self, const struct pattern *pattern, struct nearest *out)
{
    struct fbt_state *state = self;
    const char *name = string_equals(pattern->name, "return") ? "return" : "entry";

    if (names_ask_for(pattern, "fbt"))
        vector_for_each(function, &state->functions)
            names_offer(out, pattern->function, (*function)->name,
                        &(struct probe){"fbt", (*function)->module, (*function)->name, name});
}

/* NULL if it is unknown, or not in a word of its own. */
static const struct type *argument_type(struct fbt_state *state, const struct fbt_probe *probe,
                                        unsigned index)
{
    struct types *types = state->host->types;
    struct prototype prototype = probe->function->prototype;
    const struct type *type = NULL;

    if (probe->boundary == AT_RETURN && index == RESULT_ARGUMENT)
        type = prototype_result(prototype, types);
    for (unsigned i = 0; probe->boundary == AT_ENTRY && i <= index; i++) {
        type = prototype_parameter(prototype, types, i);
        if (!type || type_size(type) > sizeof(uint64_t))
            return NULL;
    }
    return type && type_is_scalar(type) ? type : NULL;
}

static bool fbt_typed_argument(void *self, const struct probe *base, unsigned index,
                               struct typed_argument *out)
{
    const struct fbt_probe *probe = (const struct fbt_probe *)base;

    *out = (struct typed_argument){.source = index, .type = argument_type(self, probe, index)};
    if (probe->boundary == AT_RETURN && index == 0)
        out->type_name = "int"; /* elsewhere the offset of the return; Linux does not tell */
    return out->type || out->type_name;
}

/* NULL if the kernel won't have it. */
static const struct firing *fentry_firing(struct fbt_state *state, const struct fbt_probe *probe,
                                          uint32_t used_arguments)
{
    struct arena *arena = state->host->arena;
    const struct kernel_function *function = probe->function;
    unsigned parameter_count = prototype_parameter_count(function->prototype);
    uint32_t context_words = 0;

    /* The kernel finds the function by name, and would take only the first. */
    if (!function->btf_id || function->addresses.count > 1)
        return NULL;

    struct firing firing = {
        .program_type = BPF_PROG_TYPE_TRACING,
        .attach_type = probe->boundary == AT_ENTRY ? BPF_TRACE_FENTRY : BPF_TRACE_FEXIT,
        .attach_btf_id = function->btf_id,
        .attach_btf_fd = modules_btf_fd(function->prototype.module),
        .identity = IDENTITY_CONSTANT,
        .own_kernel_frames = DISPATCH_FRAMES,
    };

    for (unsigned i = 0; i < PROBE_ARGUMENT_COUNT; i++) {
        const struct type *type = used_arguments >> i & 1 ? argument_type(state, probe, i) : NULL;
        bool is_parameter = probe->boundary == AT_ENTRY && i < parameter_count;
        unsigned word = probe->boundary == AT_ENTRY ? i : parameter_count;

        if (type || (is_parameter && used_arguments >> i & 1)) {
            context_words |= 1U << word;
            firing.arguments[i] =
                prototype_value(arena, type, location_context(arena, word * sizeof(uint64_t)));
        }
    }
    return points_accept(&firing, context_words) ? arena_copy(arena, &firing, sizeof(firing))
                                                 : NULL;
}

static const struct firing *kprobe_firing(struct fbt_state *state, const struct fbt_probe *probe,
                                          uint32_t used_arguments)
{
    struct arena *arena = state->host->arena;
    struct hooks hooks = {state->host};
    struct firing firing = {.program_type = BPF_PROG_TYPE_KPROBE};
    int shape[PROBE_ARGUMENT_COUNT + 1] = {[PROBE_ARGUMENT_COUNT] = probe->boundary};

    if (probe->boundary == AT_RETURN)
        used_arguments &= 1U << RESULT_ARGUMENT;
    for (unsigned i = 0; i < PROBE_ARGUMENT_COUNT; i++) {
        if (!(used_arguments >> i & 1))
            continue;

        const struct type *type = argument_type(state, probe, i);
        const struct location *word = probe->boundary == AT_ENTRY
                                          ? hook_function_argument(&hooks, i)
                                          : register_location(arena, register_return_value());

        firing.arguments[i] = prototype_value(arena, type, word);
        shape[i] = type ? (int)type_size(type) * (type->is_signed ? -1 : 1) : (int)sizeof(uint64_t);
    }

    void **known = table_put(&state->kprobe_firings, shape, sizeof(shape));

    if (!*known) {
        /* They are given by address, which the kernel may hide from us. */
        if (probe->function->addresses.items[0] && points_kprobes_attach_together())
            firing.attach_type = BPF_TRACE_KPROBE_MULTI;
        *known = arena_copy(arena, &firing, sizeof(firing));
    }
    return *known;
}

static void add_kprobes(struct fbt_state *state, struct fbt_probe *probe, uint32_t used_arguments,
                        struct sites *out)
{
    struct site site = {&probe->probe, kprobe_firing(state, probe, used_arguments)};
    enum point_kind kind = probe->boundary == AT_ENTRY ? POINT_KPROBE : POINT_KRETPROBE;

    for (size_t i = 0; i < probe->function->addresses.count; i++)
        points_add_site(
            state->host, out, site,
            (struct point){kind, site.probe->function, probe->function->addresses.items[i]});
    if (kind == POINT_KRETPROBE && !state->has_used_kretprobes) {
        notice(state->host->notifier,
               "fbt uses kretprobes here, which miss returns while more than about two threads "
               "for each CPU (at least 10) are inside one function");
        state->has_used_kretprobes = true;
    }
}

static bool fbt_sites(void *self, struct probe *base, uint32_t used_arguments, struct sites *out,
                      struct error *error)
{
    struct fbt_state *state = self;
    struct fbt_probe *probe = (struct fbt_probe *)base;
    const char *choice = state->host->option(state->host, "fbt");
    bool only_fentry = choice && string_equals(choice, "fentry");
    bool only_kprobes = choice && string_equals(choice, "kprobe");
    bool may_kprobe = !only_fentry && kernel_has(FEATURE_KPROBES);
    bool are_many = state->matched_functions > MOST_FENTRY_FUNCTIONS;

    if (choice && !only_fentry && !only_kprobes)
        return error_set(error, "-x fbt takes fentry or kprobe, not '%s'", choice);
    if (!only_kprobes && !(are_many && may_kprobe) && kernel_has(FEATURE_FENTRY)) {
        const struct firing *firing = fentry_firing(state, probe, used_arguments);

        if (firing) {
            points_add_site(state->host, out, (struct site){base, firing},
                            (struct point){POINT_OF_PROGRAM});
            return true;
        }
    }
    if (only_fentry)
        return error_set(error, "the kernel refuses fentry for %s; try without -x fbt=fentry",
                         base->function);
    if (!kernel_require(FEATURE_KPROBES, error))
        return false;
    add_kprobes(state, probe, used_arguments, out);
    return true;
}

const struct provider fbt_provider = {
    .name = "fbt",
    .open = fbt_open,
    .match = fbt_match,
    .suggest = fbt_suggest,
    .typed_argument = fbt_typed_argument,
    .sites = fbt_sites,
    .attach = points_attach,
    .close = fbt_close,
};
