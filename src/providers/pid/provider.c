/* The pid provider: any function's entry, its return, and each of its instructions (pid.h). */
#include <inttypes.h>

#include "base/clock.h"
#include "base/kernel_features.h"
#include "base/memory.h"
#include "providers/pid/callees.h"
#include "providers/pid/fast/deferrals.h"
#include "providers/pid/fast/detours.h"
#include "providers/pid/fast/timers.h"
#include "providers/pid/pid.h"
#include "providers/pid/replay/replay.h"
#include "providers/pid/user_types.h"
#include "providers/uprobe/descriptors.h"
#include "providers/uprobe/uprobe.h"

#define CHECK_INTERVAL_NS (500 * NS_PER_MS)

static void *pid_open(struct host *host)
{
    struct pid_provider *provider = memory_alloc(sizeof(*provider));

    provider->host = host;
    provider->watch = host->code_watch;
    return provider;
}

void pid_prepare(struct pid_provider *provider)
{
    struct host *host = provider->host;

    if (provider->is_prepared)
        return;
    provider->is_prepared = true;
    provider->is_fast = host->option(host, "fastprobes") != NULL;
    firings_describe(provider);
}

/* A return may take either way, so it counts as the cheaper. */
static uint32_t cost_of(const struct pid_provider *provider, const struct pid_probe *probe)
{
    return uprobe_cost_ns(provider->is_fast || probe->kind == PROBE_RETURN ||
                          probe->anchor.is_emulated);
}

static bool can_be_bound_later(const struct pid_provider *provider, const struct pid_probe *probe)
{
    const struct module *module = tracee_module(probe->tracee, probe->elf);

    return probe->symbol->kind == SYMBOL_DATA || !module || module->is_executable ||
           provider->has_started;
}

/* A patch anywhere may lead past an exit. Later, the patches may be sonde's own. */
static bool is_as_in_file(const struct pid_provider *provider, const struct pid_probe *probe,
                          struct error *error)
{
    if (provider->has_started)
        return true;
    if (probe->kind == PROBE_ENTRY)
        return function_is_unchanged_at(probe->function, probe->function->range.start, error);
    return function_is_unchanged(probe->function, error);
}

/* Again when its modules have changed, as it may now run another program. */
static bool prepare_convention(struct pid_provider *provider, struct tracee *tracee,
                               const struct convention *convention, struct error *error)
{
    if (!convention || provider->host->is_listing ||
        (tracee->convention && tracee->prepared_generation == tracee->process->generation))
        return true;
    tracee->convention = convention;
    tracee->prepared_generation = tracee->process->generation;
    return convention->prepare(provider->host, tracee->process, error);
}

static bool find_site(void *self, struct probe *shown, uint32_t used_arguments, struct sites *out,
                      struct error *error)
{
    struct pid_provider *provider = self;
    struct pid_probe *probe = (struct pid_probe *)shown;

    pid_prepare(provider);
    detours_undo_abandoned(provider, probe->tracee);
    if (!pointer_bind(provider, probe) && !can_be_bound_later(provider, probe))
        return error_set(error,
                         "it is an IFUNC whose function is in the vDSO, or is not chosen yet");
    probe->needs = firings_needs(provider, probe, used_arguments);
    probe->tracee->needed_registers |= probe->needs.registers;
    if (probe->function &&
        (!is_as_in_file(provider, probe, error) || !function_anchor_probe(provider, probe, error)))
        return false;
    if (probe->function &&
        !prepare_convention(provider, probe->tracee, probe->function->convention, error))
        return false;
    if (probe->function && probe->kind == PROBE_OFFSET)
        probe->function->has_offset_probes = true;
    vector_push(out, {shown, firings_choose(provider, probe), .cost_ns = cost_of(provider, probe),
                      .has_fast_path =
                          !provider->is_fast && probe->function && !probe->function->convention});
    return true;
}

/* A copy that was not asked for by its own name is no reason to give up. */
static bool pid_sites(void *self, struct probe *shown, uint32_t used_arguments, struct sites *out,
                      struct error *error)
{
    struct pid_provider *provider = self;
    struct pid_probe *probe = (struct pid_probe *)shown;

    if (!copies_admit(provider, probe, used_arguments) ||
        deferrals_take_probe(provider, probe, out))
        return true;
    if (find_site(self, shown, used_arguments, out, error))
        copies_tell(provider, probe);
    else if (probe->has_original)
        notice(provider->host->notifier, "skipping the %s of %s, a copy of %s: %s", shown->name,
               string_escaped(&provider->arena, probe->symbol->name), shown->function,
               error->message);
    else
        return false;
    return true;
}

static struct timing_function *pid_time(void *self, struct probe *entry, struct error *error)
{
    struct timing_function *function = native_timers_add(self, entry, error);

    if (function)
        copies_tell(self, (struct pid_probe *)entry);
    return function;
}

struct pid_program *pid_find_program(struct pid_provider *provider, int fd, const struct site *site,
                                     const struct needs *needs)
{
    struct pid_program *program;

    vector_for_each(known, &provider->programs)
        if ((*known)->fd == fd)
            return *known;
    program = ARENA_NEW(&provider->arena, struct pid_program);
    *program = (struct pid_program){fd, provider->chain_programs.count, site->probe, *needs,
                                    .firing = site->firing};
    site->probe->is_kept = true;
    vector_push_in(&provider->arena, &provider->programs, program);
    if (site->firing == &provider->firings[FIRING_RETURN_WITH_CHAINS])
        vector_push_in(&provider->arena, &provider->chain_programs, program);
    return program;
}

/* Placing its exits will need this, and the kernel may well be verifying their program still. */
static void look_ahead_to_exits(const struct pid_provider *provider, const struct pid_probe *probe)
{
    const struct function *function = probe->function;

    if (!provider->is_fast && probe->kind == PROBE_ENTRY && function && function->body &&
        !function->has_offset_probes)
        callees_mark_endless(function->body);
}

static bool pid_attach(void *self, const struct sites *sites, int program_fd, struct links *out,
                       struct error *error)
{
    struct pid_provider *provider = self;

    if (deferrals_have_firing(provider, sites->items[0].firing))
        return deferrals_attach(provider, sites, program_fd, out, error);
    vector_for_each(site, sites) {
        struct pid_probe *probe = (struct pid_probe *)site->probe;

        probe->program = pid_find_program(provider, program_fd, site, &probe->needs);
        probe->program->replayed_firing = firings_for_replay(provider, site->firing);
        probe->program->links = out;
        look_ahead_to_exits(provider, probe);
        vector_push(probe->function ? &provider->unplaced : &provider->unbound, probe);
    }
    return provider->chain_programs.count == 0 ||
           watch_tail_calls(provider->watch, exits_serve_tail_call, provider, error);
}

static enum rank rank_of(const struct pid_probe *probe)
{
    if (probe->kind == PROBE_ENTRY)
        return RANK_ENTRY;
    return probe->anchor.address == probe->function->range.start + probe->offset ? RANK_OFFSET
                                                                                 : RANK_NEXT_OFFSET;
}

static void plan_probe(struct pid_provider *provider, struct pid_probe *probe,
                       struct placements *out)
{
    struct error ignored; /* an entry that had an anchor still has one */

    if (probe->tracee->process->executable &&
        probe->function->elf == probe->tracee->process->executable->elf)
        probe->tracee->probed_program = probe->function;
    if (probe->kind == PROBE_RETURN) {
        exits_add_probe(provider, probe);
        return;
    }
    if (probe->kind == PROBE_ENTRY && probe->function->has_offset_probes)
        function_anchor_probe(provider, probe, &ignored);
    if (probe->kind == PROBE_ENTRY && probe->anchor.address == probe->function->range.start)
        probe->function->has_entry_in_place = true;
    else if (probe->kind == PROBE_ENTRY)
        probe->function->has_moved_entry = true;
    vector_push(out, {probe->function, probe->anchor.address, rank_of(probe), &probe->probe,
                      probe->program,
                      (probe->anchor.stack_offset & PID_DATA_FRAME_MASK) |
                          probe->anchor.condition << PID_DATA_CONDITION_SHIFT});
}

static bool place_new_probes(struct pid_provider *provider, struct error *error)
{
    struct placements placements = provider->unplaced_markers;
    bool ok;

    provider->unplaced_markers = (struct placements){0};
    vector_for_each(probe, &provider->unplaced)
        plan_probe(provider, *probe, &placements);
    provider->unplaced.count = 0;
    vector_for_each(tracee, &provider->tracees) {
        if (!(*tracee)->is_forgotten)
            detours_take_lost(*tracee, &placements);
        if (provider->has_started)
            native_timers_check(provider, *tracee);
    }
    ok = exits_place(provider, &placements, error);
    vector_close(&placements);
    return ok;
}

/* A new library needs its unwind table before it runs, whoever's probes walk the stacks. */
static void watch_for_whole_stacks(struct pid_provider *provider)
{
    struct host *host = provider->host;

    vector_for_each(target, &host->targets) {
        struct process *process = processes_find(host->processes, target->pid);

        if (host->wants_whole_stacks && process && !target->has_exited &&
            kernel_has(FEATURE_UPROBES))
            watch_process(provider->watch, process, "");
    }
}

static bool pid_start(void *self, struct error *error)
{
    struct pid_provider *provider = self;

    watch_for_whole_stacks(provider);
    vector_for_each(probe, &provider->unbound)
        if (!pointer_await(provider, *probe, error))
            return false;
    if (!place_new_probes(provider, error))
        return false;
    vector_for_each(tracee, &provider->tracees)
        if (!moved_code_await(provider, *tracee, error))
            return false;
    provider->has_started = true;
    return true;
}

static void bind_probes(struct pid_provider *provider)
{
    size_t kept = 0;

    vector_for_each(each, &provider->unbound) {
        struct pid_probe *probe = *each;
        struct error error;

        if (!pointer_bind(provider, probe))
            provider->unbound.items[kept++] = probe;
        else if (function_anchor_probe(provider, probe, &error))
            vector_push(&provider->unplaced, probe);
        else
            notice(provider->host->notifier, "skipping %s:%s:%s:%s: %s", probe->probe.provider_name,
                   probe->probe.module, probe->probe.function, probe->probe.name, error.message);
    }
    provider->unbound.count = kept;
}

static bool pid_refresh(void *self, bool *changed, struct error *error)
{
    struct pid_provider *provider = self;

    (void)changed;
    if (watch_is_asked(provider->watch) || clock_now_ns() >= provider->next_check_ns) {
        provider->next_check_ns = clock_now_ns() + CHECK_INTERVAL_NS;
        bind_probes(provider);
        if (!place_new_probes(provider, error))
            return false;
        if (provider->unbound.count == 0)
            uprobe_close_in_background(&provider->hold_points);
        vector_for_each(tracee, &provider->tracees)
            moved_code_check(provider, *tracee);
    }
    vector_for_each(tracee, &provider->tracees)
        exits_forget_unmapped(provider, *tracee);
    return true;
}

static void pid_forget(void *self, const struct process *process)
{
    struct pid_provider *provider = self;
    struct links hold_points = {0};

    for (size_t i = provider->unbound.count; i-- > 0;)
        if (provider->unbound.items[i]->tracee->process == process)
            provider->unbound.items[i] = provider->unbound.items[--provider->unbound.count];
    for (size_t i = provider->tracees.count; i-- > 0;) {
        struct tracee *tracee = provider->tracees.items[i];

        if (tracee->process != process)
            continue;
        tracee->is_forgotten = true;
        moved_code_stop(tracee);
        if (tracee->timers || tracee->replay || tracee->detours)
            continue;
        vector_remove(&provider->tracees, tracee);
        vector_push(&provider->forgotten, tracee);
        tracee->forgotten_ns = clock_now_ns();
        pid_functions_forget(tracee);
        table_for_each(entry, &tracee->probes)
            provider->return_count -= ((struct pid_probe *)entry->value)->kind == PROBE_RETURN;
        if (provider->pointers.count == 0) /* which are read again at the end */
            process_release(tracee->process);
    }
    descriptors_take(&provider->hold_points, process->pid, &hold_points);
    uprobe_close_in_background(&hold_points);
    vector_close(&hold_points);
}

static void free_tracee(struct tracee *tracee)
{
    detours_close(tracee);
    native_timers_close(tracee);
    replay_close(tracee->replay);
    pid_functions_forget(tracee);
    table_close(&tracee->probes);
    arena_close(&tracee->arena);
    free(tracee);
}

static bool is_needed(const struct pid_provider *provider, const struct tracee *tracee)
{
    table_for_each(entry, &tracee->probes) {
        const struct probe *probe = entry->value;

        if (probe->is_kept || (provider->control && provider->control->early_returns &&
                               provider->control->early_probe_id == probe->id))
            return true;
    }
    return false;
}

static void pid_sweep(void *self, uint64_t before_ns)
{
    struct pid_provider *provider = self;
    struct probes probes = {0};

    for (size_t i = provider->forgotten.count; provider->pointers.count == 0 && i-- > 0;) {
        struct tracee *tracee = provider->forgotten.items[i];

        if (tracee->forgotten_ns >= before_ns)
            continue;
        if (is_needed(provider, tracee)) {
            tracee->forgotten_ns = UINT64_MAX;
            continue;
        }
        probes.count = 0;
        table_for_each(entry, &tracee->probes)
            vector_push(&probes, entry->value);
        provider->host->retire_probes(provider->host, &probes);
        provider->forgotten.items[i] = provider->forgotten.items[--provider->forgotten.count];
        free_tracee(tracee);
    }
    vector_close(&probes);
}

static void pid_catch_up(void *self)
{
    const struct pid_provider *provider = self;

    vector_for_each(tracee, &provider->tracees)
        replay_catch_up((*tracee)->replay);
}

static const char *name_of_probe(const struct pid_provider *provider, uint32_t id)
{
    const struct tracees *lists[] = {&provider->tracees, &provider->forgotten};

    for (size_t i = 0; i < COUNT_OF(lists); i++)
        vector_for_each(tracee, lists[i])
            table_for_each(entry, &(*tracee)->probes)
                if (((const struct probe *)entry->value)->id == id)
                    return ((const struct probe *)entry->value)->function;
    return "?";
}

static void report_tail_calls(const struct pid_provider *provider)
{
    const struct pid_control *control = provider->control;

    if (control && control->early_returns)
        notice(provider->host->notifier,
               "%llu return%s, of %s for one, fired at a tail call that could not be followed, "
               "with 0 as arg1",
               control->early_returns, plural(control->early_returns),
               name_of_probe(provider, control->early_probe_id));
    if (control && control->missed_returns)
        notice(provider->host->notifier, "%llu return%s missed after tail calls",
               control->missed_returns, control->missed_returns == 1 ? " was" : "s were");
}

static void pid_stop(void *self)
{
    struct pid_provider *provider = self;

    provider->host->keep_links(provider->host, &provider->hold_points);
    vector_for_each(tracee, &provider->tracees) {
        moved_code_stop(*tracee);
        detours_undo(provider, *tracee);
        replay_stop((*tracee)->replay);
    }
    report_tail_calls(provider);
    pointers_report(provider);
}

static void pid_close(void *self)
{
    struct pid_provider *provider = self;

    pointers_close(provider);
    vector_for_each(tracee, &provider->tracees)
        free_tracee(*tracee);
    vector_for_each(tracee, &provider->forgotten)
        free_tracee(*tracee);
    vector_close(&provider->forgotten);
    entrances_close(&provider->entrances);
    user_types_close(provider->types);
    table_close(&provider->plans);
    table_close(&provider->told);
    table_close(&provider->deferred_programs);
    table_close(&provider->copies);
    vector_close(&provider->unplaced);
    vector_close(&provider->unplaced_markers);
    vector_close(&provider->unbound);
    vector_close(&provider->hold_points);
    vector_close(&provider->queue);
    arena_close(&provider->arena);
    free(provider);
}

static bool pid_typed_argument(void *self, const struct probe *shown, unsigned index,
                               struct typed_argument *out)
{
    struct pid_provider *provider = self;
    const struct pid_probe *probe = (const struct pid_probe *)shown;
    const struct function *function = probe->function;

    out->is_moot = probe->has_original;
    if (!function || function->convention || probe->kind == PROBE_OFFSET || out->is_moot)
        return false;
    if (!provider->types)
        provider->types = user_types_open(provider->host->types);
    if (probe->kind == PROBE_RETURN)
        return user_types_result(provider->types, function->elf, function->range.start, index, out);
    return user_types_parameter(provider->types, function->elf, function->range.start, index,
                                out) &&
           out->source < PID_STACK_ARGUMENT;
}

const struct provider pid_provider = {
    .name = "pid",
    .is_followed_by_pid = true,
    .open = pid_open,
    .match = pid_match,
    .suggest = pid_suggest,
    .may_match_later = pid_may_match_later,
    .typed_argument = pid_typed_argument,
    .sites = pid_sites,
    .attach = pid_attach,
    .time = pid_time,
    .coverage = copies_coverage,
    .start = pid_start,
    .refresh = pid_refresh,
    .forget = pid_forget,
    .sweep = pid_sweep,
    .catch_up = pid_catch_up,
    .stop = pid_stop,
    .close = pid_close,
};
