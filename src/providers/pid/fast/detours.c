/* Decides which windows to patch in a process, and stops it to do so and to undo it. */
#include "providers/pid/fast/detours.h"

#include <errno.h>
#include <inttypes.h>

#include "abi/journal.h"
#include "base/memory.h"
#include "providers/pid/fast/area.h"
#include "providers/pid/fast/timers.h"
#include "providers/pid/fast/windows.h"
#include "providers/pid/replay/recorder.h"
#include "providers/pid/replay/replay.h"

struct patched_module {
    struct area area;
    struct placements placements; /* as they were before they were moved */
};

struct detours {
    struct patches patches;
    VECTOR(struct patched_module *) modules;
    struct table semaphores; /* those of markers that have been raised */
    bool was_stopped;        /* to be patched */
};

static struct patched_module *find_module(const struct tracee *tracee, const struct elf_file *elf)
{
    for (size_t i = 0; tracee->detours && i < tracee->detours->modules.count; i++)
        if (tracee->detours->modules.items[i]->area.module->elf == elf)
            return tracee->detours->modules.items[i];
    return NULL;
}

bool detours_cover(const struct function *function, uint64_t address)
{
    const struct patched_module *module = find_module(function->tracee, function->elf);

    return module && area_find(&module->area, address);
}

/* NULL if none of the function can move. */
static struct area *find_area(const struct function *function)
{
    struct tracee *tracee = function->tracee;
    struct patched_module *patched = find_module(tracee, function->elf);
    struct module *module = tracee_module(tracee, function->elf);

    if (!module || !window_suits(function->body))
        return NULL;
    if (!tracee->detours)
        tracee->detours = memory_alloc(sizeof(*tracee->detours));
    if (!patched) {
        patched = memory_alloc(sizeof(*patched));
        patched->area = (struct area){module, {module}, .fd = -1};
        vector_push(&tracee->detours->modules, patched);
    }
    return &patched->area;
}

/* Returns the area that the step could move to, or NULL. */
static struct area *find_window(const struct function *function, uint32_t step,
                                struct window *window)
{
    struct area *area = find_area(function);

    return area && window_find(&area->patcher, function->body, step,
                               function->tracee->needed_registers, window)
               ? area
               : NULL;
}

bool detours_can_cover(const struct function *function, uint32_t step)
{
    struct window window;

    return find_window(function, step, &window) != NULL;
}

bool detours_will_cover(const struct pid_provider *provider, const struct function *function,
                        uint32_t step)
{
    if (provider->has_started)
        return detours_cover(function, function->body->steps.items[step].address);
    return provider->is_fast && !function->must_stay && detours_can_cover(function, step);
}

static struct area *plan_window(struct pid_provider *provider, struct function *function,
                                uint64_t address)
{
    const struct body *body = function_body(provider, function);
    struct window window;
    struct area *area = body ? find_window(function, body_step_at(body, address), &window) : NULL;

    if (area)
        window_add(&area->patcher, &window);
    return area;
}

/* With a uprobe that is never hit, so that the kernel still lowers it when sonde is killed. */
static bool raise_semaphore(struct area *area, const struct placement *placement)
{
    const struct function *function = placement->function;
    const struct uprobe_site *site = &placement->marker->site->uprobe;
    const uint64_t key[] = {(uintptr_t)function->elf, site->semaphore_offset,
                            (uintptr_t)placement->program};
    void **is_raised = table_put(&function->tracee->detours->semaphores, key, sizeof(key));
    struct uprobe_place place = {0, placement_cookie(placement), site->semaphore_offset};
    uint64_t address;
    struct error ignored;

    if (!*is_raised && (address = window_claim_dead_place(&area->patcher, function->body)) &&
        elf_address_to_offset(function->elf, address, &place.offset) &&
        uprobe_attach(&site->target, &(struct uprobe_places){&place, 1}, placement->program->fd,
                      NULL, placement->program->links, &ignored))
        *is_raised = area;
    return *is_raised != NULL;
}

static bool plan_marker(struct placement *placement)
{
    const struct function *function = placement->function;
    const struct marker *marker = placement->marker;
    bool can_move = marker->can_move && !function->must_stay && !function->has_offset_probes;
    struct area *area = can_move && !detours_are_in(function) ? find_area(function) : NULL;
    struct window window;
    uint32_t step;

    if (!area)
        return false;
    step = window_find_for_marker(&area->patcher, function->body,
                                  body_step_at(function->body, placement->address), &marker->needs,
                                  function->tracee->needed_registers, &window);
    if (step == STEP_NONE ||
        (marker->site->uprobe.semaphore_offset && !raise_semaphore(area, placement)))
        return false;
    window_add(&area->patcher, &window);
    placement->address = function->body->steps.items[step].address;
    return true;
}

/* Such a site needs no uprobe of its own. */
static void drop_silent_markers(const struct tracee *tracee, struct placements *placements)
{
    size_t kept = 0;

    vector_for_each(placement, placements) {
        const struct marker *marker = placement->marker;
        struct area *area = marker && marker->site->is_silent && marker->can_move &&
                                    placement->function->tracee == tracee
                                ? find_area(placement->function)
                                : NULL;

        if (!area || !raise_semaphore(area, placement))
            placements->items[kept++] = *placement;
    }
    placements->count = kept;
}

static void plan_markers(struct host *host, const struct tracee *tracee,
                         struct placements *placements)
{
    size_t wanted = 0;
    size_t plain = 0;

    vector_for_each(placement, placements) {
        const struct probe *probe = placement->probe;

        if (!placement->marker || placement->function->tracee != tracee)
            continue;
        wanted++;
        if (plan_marker(placement))
            continue;
        plain++;
        if (host->option(host, "verbose"))
            notice(host->notifier, "%s:%s:%s:%s at 0x%" PRIx64 " is not patched",
                   probe->provider_name, probe->module, probe->function, probe->name,
                   placement->address);
    }
    if (plain > 0 && !host->option(host, "quiet"))
        notice(host->notifier,
               "%zu of %zu USDT sites in pid %d can't be patched safely, and get plain probes",
               plain, wanted, tracee->process->pid);
}

/* A jump with a hop takes two. */
static size_t count_planned_patches(const struct tracee *tracee)
{
    size_t count = 0;

    for (size_t i = 0; tracee->detours && i < tracee->detours->modules.count; i++)
        vector_for_each(jump, &tracee->detours->modules.items[i]->area.patcher.jumps)
            count += jump->hop ? 2 : 1;
    return count;
}

static void plan(struct pid_provider *provider, struct tracee *tracee,
                 struct placements *placements)
{
    size_t wanted = 0;
    size_t plain = 0;

    vector_for_each(placement, placements) {
        if (!provider->is_fast || placement->function->tracee != tracee ||
            placement->function->must_stay || placement->marker)
            continue;
        wanted++;
        plain += !plan_window(provider, placement->function, placement->address);
    }
    if (plain > 0 && !provider->host->option(provider->host, "quiet"))
        notice(provider->host->notifier,
               "%zu of %zu places in pid %d can't be patched safely, and get plain probes", plain,
               wanted, tracee->process->pid);
    drop_silent_markers(tracee, placements);
    plan_markers(provider->host, tracee, placements);
    vector_for_each(timed, native_timers_hooks(tracee)) {
        struct area *area = plan_window(provider, timed->function, timed->hook.address);

        if (area)
            vector_push(&area->hooks, timed->hook);
    }
}

static bool install_area(const struct notifier *notifier, struct tracee *tracee, struct area *area,
                         struct stopped *stopped, struct error *error)
{
    replay_add_hooks(tracee->replay, area);
    if (!area_map(area, stopped, error))
        notice(notifier, "can't patch %s: %s", area->module->name, error->message);
    return patcher_apply(&area->patcher, stopped, &tracee->detours->patches, error);
}

static bool install(const struct notifier *notifier, struct tracee *tracee, struct error *error)
{
    struct stopped stopped;
    struct error ignored;
    bool ok = stopped_open(&stopped, tracee->process, error);

    for (size_t i = 0; ok && i < stopped.threads.count; i++)
        if (stopped.threads.items[i].has_shadow_stack)
            ok = error_set(error, "it has a shadow stack");
    ok = ok && patches_reserve(&tracee->detours->patches, count_planned_patches(tracee), error) &&
         native_timers_install(tracee, &stopped, error);
    if (ok)
        replay_install(tracee->replay, &stopped);
    vector_for_each(module, &tracee->detours->modules)
        ok = ok && install_area(notifier, tracee, &(*module)->area, &stopped, error);
    if (!ok) {
        patches_undo(&tracee->detours->patches, &stopped, &ignored);
        vector_for_each(module, &tracee->detours->modules)
            (*module)->area.moved.count = 0;
    }
    stopped_close(&stopped);
    process_refresh(tracee->process, &ignored);
    return ok;
}

static void patch_process(struct pid_provider *provider, struct tracee *tracee,
                          struct placements *placements)
{
    struct error error;

    plan(provider, tracee, placements);
    if (count_planned_patches(tracee) == 0)
        return;
    tracee->detours->was_stopped = true;
    tracee->replay = replay_open(provider, tracee, placements);
    if (!install(provider->host->notifier, tracee, &error) && error.number != ESRCH)
        notice(provider->host->notifier, "can't patch pid %d%s: %s", tracee->process->pid,
               provider->is_fast ? ", so it gets plain probes" : "", error.message);
    native_timers_check(provider, tracee);
    watch_process(provider->watch, tracee->process, ""); /* an exec takes the patches away */
}

void detours_divert(struct pid_provider *provider, struct tracee *tracee,
                    struct placements *placements)
{
    if (!provider->has_started)
        patch_process(provider, tracee, placements);
    vector_for_each(placement, placements) {
        struct patched_module *module = placement->function->tracee == tracee
                                            ? find_module(tracee, placement->function->elf)
                                            : NULL;
        const struct moved *moved = module ? area_find(&module->area, placement->address) : NULL;

        if (!moved)
            continue;
        vector_push(&module->placements, *placement);
        placement->is_diverted = true;
        placement->path = module->area.path;
        placement->file_offset = moved->nop_offset;
        placement->shift = module->area.address + moved->nop_offset -
                           (module->area.module->bias + placement->address);
    }
}

static bool is_still_patched(const struct area *area)
{
    const struct mapping *mapping = process_mapping_at(area->module->process, area->address);

    return area->module->is_mapped && mapping && string_starts_with(mapping->path, "/memfd:sonde-");
}

void detours_take_lost(struct tracee *tracee, struct placements *out)
{
    for (size_t i = 0; tracee->detours && i < tracee->detours->modules.count; i++) {
        struct patched_module *module = tracee->detours->modules.items[i];

        if (module->area.moved.count == 0 || is_still_patched(&module->area))
            continue;
        vector_for_each(placement, &module->placements)
            vector_push(out, *placement);
        module->area.moved.count = 0;
    }
}

bool detours_may_be_in(const struct process *process)
{
    vector_for_each(mapping, &process->mappings)
        if (string_starts_with(mapping->path, "/memfd:sonde-" JOURNAL_NAME))
            return true;
    return false;
}

bool detours_are_in(const struct function *function)
{
    const struct module *module = tracee_module(function->tracee, function->elf);

    if (!module || !function->body || !detours_may_be_in(module->process))
        return false;
    vector_for_each(part, &function->body->parts)
        if (patcher_leads_to(module, part->start, part->end - part->start, "sonde-fastprobes"))
            return true;
    return false;
}

/* Another sonde's jump anywhere in a function may lead past an instruction that it left alone. */
bool detours_is_intact(const struct function *function, const struct module *module,
                       struct code_range range)
{
    const struct patched_module *patched = find_module(function->tracee, function->elf);
    const struct patcher *own = patched ? &patched->area.patcher : NULL;
    struct code_range whole = function->range;

    return patcher_is_intact(module, range.start, range.end - range.start, own) &&
           (!detours_may_be_in(module->process) ||
            patcher_is_intact(module, whole.start, whole.end - whole.start, own));
}

void detours_undo_abandoned(struct pid_provider *provider, struct tracee *tracee)
{
    struct stopped stopped;
    struct error error;

    if (tracee->is_clean)
        return;
    tracee->is_clean = true;
    if (provider->has_started || !detours_may_be_in(tracee->process))
        return;
    if (!stopped_open(&stopped, tracee->process, &error) ||
        !patches_undo_abandoned(&stopped, &error) ||
        !recorder_release_abandoned(&stopped, &error) ||
        !native_timers_release(tracee, &stopped, &error))
        notice(provider->host->notifier, "can't undo what an earlier sonde left in pid %d: %s",
               tracee->process->pid, error.message);
    stopped_close(&stopped);
}

void detours_undo(struct pid_provider *provider, struct tracee *tracee)
{
    struct stopped stopped;
    struct error error;

    if (!tracee->detours || !tracee->detours->was_stopped || !process_is_alive(tracee->process))
        return;
    if ((!stopped_open(&stopped, tracee->process, &error) ||
         !patches_undo(&tracee->detours->patches, &stopped, &error) ||
         !replay_release(tracee->replay, &stopped, &error) ||
         !native_timers_release(tracee, &stopped, &error)) &&
        process_is_alive(tracee->process))
        notice(provider->host->notifier, "the patches stay in pid %d, where they do no harm: %s",
               tracee->process->pid, error.message);
    stopped_close(&stopped);
}

void detours_close(struct tracee *tracee)
{
    if (!tracee->detours)
        return;
    vector_for_each(module, &tracee->detours->modules) {
        area_close(&(*module)->area);
        vector_close(&(*module)->placements);
        free(*module);
    }
    vector_close(&tracee->detours->modules);
    table_close(&tracee->detours->semaphores);
    patches_close(&tracee->detours->patches);
    free(tracee->detours);
}
