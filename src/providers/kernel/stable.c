/* The operations of a provider that is a table of probes. */
#include "providers/kernel/stable.h"

#include <string.h>

#include "providers/kernel/names.h"

struct stable_probe {
    struct probe probe;
    const struct stable_definition *definition;
};

struct stable_state {
    struct host *host;
    const char *provider;
    VECTOR(struct stable_probe) probes;
};

static void add_probe(struct stable_state *state, const struct stable_definition *row)
{
    struct probe probe = {state->provider, KERNEL_MODULE, row->function ? row->function : "",
                          row->name};

    vector_push_in(state->host->arena, &state->probes, (struct stable_probe){probe, row});
}

void *stable_open(struct host *host, const char *provider, const struct stable_definition *table)
{
    struct stable_state *state = ARENA_NEW(host->arena, struct stable_state);

    *state = (struct stable_state){host, provider};
    for (const struct stable_definition *row = table; row && row->name; row++)
        add_probe(state, row);
    return state;
}

void stable_add(void *self, const char *names, struct stable_definition model)
{
    struct arena *arena = ((struct stable_state *)self)->host->arena;

    for (char *rest = arena_string(arena, names); (model.name = strsep(&rest, " "));)
        add_probe(self, arena_copy(arena, &model, sizeof(model)));
}

void stable_hook_unseen(struct hooks *hooks)
{
    hook_fail(hooks, "Linux has this event, but sonde has no way to see it");
}

static void add_matches(struct stable_state *state, const struct pattern *pattern, bool can_fire,
                        struct probes *out)
{
    struct pattern wanted = *pattern;

    /* Scripts from elsewhere may name the kernel function that held the probe there. */
    if (names_ask_for(pattern, state->provider) && *pattern->name)
        wanted.function = "";
    vector_for_each(probe, &state->probes)
        if (can_fire == (probe->definition->hook != NULL) && names_match(&wanted, &probe->probe))
            vector_push(out, &probe->probe);
}

bool stable_match(void *self, const struct pattern *pattern, struct probes *out,
                  struct error *error)
{
    struct stable_state *state = self;
    size_t before = out->count;

    (void)error;
    add_matches(state, pattern, true, out);
    if (out->count == before && (names_ask_for(pattern, state->provider) ||
                                 (*pattern->name && !glob_is_pattern(pattern->name))))
        add_matches(state, pattern, false, out);
    return true;
}

void stable_suggest(void *self, const struct pattern *pattern, struct nearest *out)
{
    struct stable_state *state = self;

    vector_for_each(probe, &state->probes)
        if (names_ask_for(pattern, probe->probe.provider_name))
            names_offer(out, pattern->name, probe->probe.name, &probe->probe);
}

bool stable_typed_argument(void *self, const struct probe *probe, unsigned index,
                           struct typed_argument *out)
{
    const struct stable_argument *arguments =
        ((const struct stable_probe *)probe)->definition->arguments;

    (void)self;
    if (index >= STABLE_ARGUMENTS || !arguments[index].type)
        return false;
    *out = (struct typed_argument){.source = index,
                                   .type_name = arguments[index].type,
                                   .translated_type_name = arguments[index].translated};
    return true;
}

bool stable_sites(void *self, struct probe *probe, uint32_t used_arguments, struct sites *out,
                  struct error *error)
{
    struct stable_state *state = self;
    const struct stable_definition *definition = ((struct stable_probe *)probe)->definition;
    struct hooks hooks = {state->host, probe, out, error, .parameter = definition->parameter};
    size_t before = out->count;

    (void)used_arguments;
    if (definition->hook)
        definition->hook(&hooks);
    else
        names_notice_never_fires(state->host->notifier, probe,
                                 definition->absence ?: "Linux has no such event");
    if (hooks.failed)
        out->count = before;
    return !hooks.failed;
}

void stable_pass_task(struct firing *firing, const struct location *task)
{
    firing->arguments[0] = firing->arguments[1] = task;
}

struct firing *stable_hook_switch_in(struct hooks *hooks)
{
    /* sched_switch won't do: it runs in the thread that leaves. This one came with Linux 6.16. */
    if (!hook_has_tracepoint(hooks, "sched_exit_tp"))
        return hook_function(hooks, "finish_task_switch");

    struct firing *firing = hook_tracepoint(hooks, "sched_exit_tp");

    firing->guard = hook_tracepoint_argument(hooks, 0);
    return firing;
}
