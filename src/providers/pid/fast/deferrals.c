/* See deferrals.h. */
#include "providers/pid/fast/deferrals.h"

#include "abi/timer.h"
#include "inject/agent.h"
#include "providers/deferral.h"
#include "providers/pid/fast/detours.h"
#include "providers/pid/fast/timers.h"
#include "providers/uprobe/uprobe.h"

#define IN_HIT(member) \
    location_user(arena, hit, offsetof(struct timer_hit, member), sizeof(uint64_t), true)

static const struct firing *firing_of(struct pid_provider *provider, enum probe_kind kind)
{
    struct arena *arena = &provider->arena;
    struct firing *firing = &provider->deferred_firings[kind == PROBE_RETURN];

    if (firing->selector)
        return firing;

    const struct location *hit = register_argument_location(arena, 1);

    *firing = uprobe_firing();
    firing->identity = IDENTITY_SELECTOR;
    firing->selector = register_argument_location(arena, 0);
    firing->guard =
        location_routine(arena, "pid_give_frame", IN_HIT(pc), IN_HIT(sp), IN_HIT(fp), NULL);
    for (unsigned i = 0; i < TIMER_ARGUMENTS; i++)
        firing->arguments[i] =
            location_user(arena, hit, i * sizeof(uint64_t), sizeof(uint64_t), true);
    firing->arguments[PID_STACK_ARGUMENT] = IN_HIT(sp);
    if (kind == PROBE_RETURN)
        deferral_describe(arena, location_add(arena, hit, offsetof(struct timer_hit, deferral)),
                          firing);
    return firing;
}

/* Memory may have changed by the time of the return, and only some registers are kept. */
static bool can_fire_late(struct pid_provider *provider, const struct pid_probe *entry)
{
    const struct function *function = entry->function;
    uint32_t used_arguments = needs_arguments(provider->host, &entry->probe);
    struct needs needs = firings_needs(provider, entry, used_arguments);

    entry->tracee->needed_registers |= needs.registers;
    return !needs.memory && !needs.exact_place && !function->convention &&
           !((used_arguments & ~(1U << PID_STACK_ARGUMENT)) >> TIMER_ARGUMENTS) &&
           detours_can_cover(function, function->body->entry);
}

bool deferrals_take_probe(struct pid_provider *provider, struct pid_probe *probe, struct sites *out)
{
    uint64_t selector;
    const struct pid_probe *entry =
        probe->kind != PROBE_OFFSET ? native_timers_deferring(probe->function, &selector) : NULL;

    if (!entry)
        return false;
    if (!provider->has_started && !can_fire_late(provider, entry)) {
        if (!provider->has_withdrawn_timer)
            notice(provider->host->notifier,
                   "%s, for one, gets probes: the process can't keep those values for a slow "
                   "call's end",
                   entry->probe.function);
        provider->has_withdrawn_timer = true;
        native_timers_withdraw(entry);
        return false;
    }
    /* Another name of the function has no calls of its own. */
    if (probe->symbol == entry->symbol)
        vector_push(out, {&probe->probe, firing_of(provider, probe->kind), .selector = selector,
                          .cost_ns = uprobe_cost_ns(true)});
    return true;
}

bool deferrals_have_firing(const struct pid_provider *provider, const struct firing *firing)
{
    return firing == &provider->deferred_firings[0] || firing == &provider->deferred_firings[1];
}

bool deferrals_attach(struct pid_provider *provider, const struct sites *sites, int program_fd,
                      struct links *out, struct error *error)
{
    vector_for_each(site, sites) {
        const struct pid_probe *probe = (const struct pid_probe *)site->probe;
        const struct agent *agent = native_timers_agent(probe->tracee);
        const uint64_t key[] = {(uintptr_t)agent, program_fd};
        void **is_attached = table_put(&provider->deferred_programs, key, sizeof(key));
        struct uprobe_place place = {agent_symbol(
            agent, probe->kind == PROBE_RETURN ? "site_timer_return" : "site_timer_entry")};

        if (!*is_attached &&
            !uprobe_attach(&(struct uprobe_target){agent->path, probe->tracee->process->pid},
                           &(struct uprobe_places){&place, 1}, program_fd, provider->host->notifier,
                           out, error))
            return false;
        *is_attached = site->probe;
    }
    return true;
}
