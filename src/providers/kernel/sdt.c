/*
 * The sdt provider: every kernel tracepoint, as sdt:SUBSYSTEM::NAME, with the arguments that the
 * kernel passes to it. BTF has a typedef btf_trace_NAME for each, whose first parameter is private.
 */
#include <ctype.h>
#include <string.h>

#include <bpf/btf.h>

#include "base/table.h"
#include "dlang/type.h"
#include "providers/kernel/modules.h"
#include "providers/kernel/names.h"
#include "providers/kernel/points.h"
#include "providers/kernel/tracefs.h"

#define TYPEDEF_PREFIX "btf_trace_"

struct sdt_probe {
    struct probe probe;
    struct prototype prototype;
};

struct sdt_state {
    struct host *host;
    struct kernel_modules modules;
    VECTOR(struct sdt_probe) probes; /* does not grow after loading */
    struct table firings;            /* by the sizes and signs of their arguments */
};

static void *sdt_open(struct host *host)
{
    struct sdt_state *state = ARENA_NEW(host->arena, struct sdt_state);

    state->host = host;
    return state;
}

static void sdt_close(void *self)
{
    struct sdt_state *state = self;

    table_close(&state->firings);
    vector_close(&state->probes);
    modules_close(&state->modules);
}

/* Only tracefs knows them, as lines of "subsystem:name". */
static void read_subsystems(struct arena *arena, struct table *by_name)
{
    struct text events = {0};
    char *rest;

    if (tracefs_read("available_events", &events)) {
        rest = arena_string(arena, text_string(&events));
        for (char *line; (line = strsep(&rest, "\n"));) {
            char *subsystem = strsep(&line, ":");

            if (line)
                *table_put_string(by_name, line) = subsystem;
        }
    }
    text_close(&events);
}

static void add_tracepoints(struct sdt_state *state, struct kernel_module *module,
                            const struct table *subsystems)
{
    for (uint32_t id = module->first_id; id < btf__type_cnt(module->btf); id++) {
        const struct btf_type *type = btf__type_by_id(module->btf, id);
        const char *name = btf__name_by_offset(module->btf, type->name_off);

        if (!btf_is_typedef(type) || !string_starts_with(name, TYPEDEF_PREFIX))
            continue;
        name += strlen(TYPEDEF_PREFIX);

        const char *subsystem = table_get_string(subsystems, name);

        vector_push(&state->probes, (struct sdt_probe){
                                        {"sdt", subsystem ? subsystem : module->name, "", name},
                                        {module, btf__type_by_id(module->btf, type->type)->type},
                                    });
    }
}

static bool load_probes(struct sdt_state *state, struct error *error)
{
    struct table subsystems = {0};

    if (state->modules.count)
        return true;
    if (!modules_load(&state->modules, state->host, error))
        return false;
    read_subsystems(state->host->arena, &subsystems);
    vector_for_each(module, &state->modules)
        add_tracepoints(state, module, &subsystems);
    table_close(&subsystems);
    return true;
}

/* Oracle Linux has these arguments under rawtp. */
static bool asks_for_sdt(const struct pattern *pattern)
{
    return names_ask_for(pattern, "sdt") || names_ask_for(pattern, "rawtp");
}

/* Rules out BEGIN, tick-1s, read:entry and the like before anything is read. */
static bool might_match(const struct pattern *pattern)
{
    const char *name = pattern->name;

    return glob_matches(pattern->function, "") &&
           (asks_for_sdt(pattern) || (glob_matches(pattern->provider, "sdt") &&
                                      !isupper((unsigned char)*name) && !strchr(name, '-')));
}

/* DTrace's habit is a dash between words. */
static const char *with_underscores(struct arena *arena, const char *name)
{
    char *copy = arena_string(arena, name);

    for (char *at = copy; *at && *at != '['; at++)
        if (*at == '-')
            *at = '_';
    return copy;
}

static bool sdt_match(void *self, const struct pattern *pattern, struct probes *out,
                      struct error *error)
{
    struct sdt_state *state = self;

    if (!might_match(pattern))
        return true;
    if (!load_probes(state, error))
        return !asks_for_sdt(pattern);

    const char *name = with_underscores(state->host->arena, pattern->name);

    vector_for_each(probe, &state->probes)
        if (glob_matches(name, probe->probe.name) &&
            (glob_matches(pattern->module, probe->probe.module) ||
             (!glob_is_pattern(pattern->module) &&
              names_module_matches(pattern->module, probe->prototype.module->name))))
            vector_push(out, &probe->probe);
    return true;
}

static void sdt_suggest(void *self, const struct pattern *pattern, struct nearest *out)
{
    struct sdt_state *state = self;

    if (asks_for_sdt(pattern))
        vector_for_each(probe, &state->probes)
            names_offer(out, pattern->name, probe->probe.name, &probe->probe);
}

static const struct type *argument_type(struct sdt_state *state, const struct probe *probe,
                                        unsigned index)
{
    return prototype_parameter(((const struct sdt_probe *)probe)->prototype, state->host->types,
                               index + 1);
}

static bool sdt_typed_argument(void *self, const struct probe *probe, unsigned index,
                               struct typed_argument *out)
{
    struct sdt_state *state = self;
    const struct type *type = argument_type(state, probe, index);

    /* A small struct is passed as its bytes in one word. */
    if (type && !type_is_scalar(type))
        type = type_integer(state->host->types, sizeof(uint64_t), false);
    *out = (struct typed_argument){.source = index, .type = type};
    return type != NULL;
}

/* Tracepoints whose used arguments look alike share a firing, and so a program if they can. */
static const struct firing *firing_of(struct sdt_state *state, const struct probe *probe,
                                      uint32_t used_arguments)
{
    struct arena *arena = state->host->arena;
    struct firing firing = {.program_type = BPF_PROG_TYPE_RAW_TRACEPOINT,
                            .own_kernel_frames = DISPATCH_FRAMES};
    int shape[PROBE_ARGUMENT_COUNT] = {0};

    for (unsigned i = 0; i < PROBE_ARGUMENT_COUNT; i++) {
        const struct type *type = used_arguments >> i & 1 ? argument_type(state, probe, i) : NULL;

        if (!type)
            continue;
        shape[i] = type->is_signed ? -(int)type_size(type) : 1;
        firing.arguments[i] = location_context(arena, i * sizeof(uint64_t));
        if (type->is_signed)
            firing.arguments[i] = prototype_value(arena, type, firing.arguments[i]);
    }

    void **known = table_put(&state->firings, shape, sizeof(shape));

    if (!*known) {
        firing.identity = points_tracepoints_take_cookies() ? IDENTITY_COOKIE : IDENTITY_CONSTANT;
        *known = arena_copy(arena, &firing, sizeof(firing));
    }
    return *known;
}

static bool sdt_sites(void *self, struct probe *probe, uint32_t used_arguments, struct sites *out,
                      struct error *error)
{
    struct sdt_state *state = self;
    struct site site = {.probe = probe, .firing = firing_of(state, probe, used_arguments)};

    (void)error;
    points_add_site(state->host, out, site, (struct point){POINT_TRACEPOINT, probe->name});
    return true;
}

const struct provider sdt_provider = {
    .name = "sdt",
    .open = sdt_open,
    .match = sdt_match,
    .suggest = sdt_suggest,
    .typed_argument = sdt_typed_argument,
    .sites = sdt_sites,
    .attach = points_attach,
    .close = sdt_close,
};
