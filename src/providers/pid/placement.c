/*
 * Attaches what has been planned. Of the programs at one instruction the kernel runs the newest
 * first, so they are attached from the last rank to the first.
 *
 * A later round may add a program that must run after one that is already there. That one then
 * gets a copy in front: a second attachment, which acts in its place (pid_is_first).
 */
#include <bpf/bpf.h>

#include "providers/pid/fast/detours.h"
#include "providers/pid/pid.h"
#include "providers/pid/replay/replay.h"
#include "providers/uprobe/uprobe.h"

/* What is attached at one instruction, before any chain. */
struct occupant {
    struct placement placement;
    struct occupant *next;
};

static struct occupant **occupants_at(const struct placement *placement)
{
    const uint64_t key[] = {(uintptr_t)placement->function->elf, placement->address};

    return (struct occupant **)table_put(&placement->function->tracee->placed, key, sizeof(key));
}

static bool store_plan(struct pid_provider *provider, struct placement *placement,
                       struct error *error)
{
    struct pid_exit_plan plan = placement->plan;
    void **stored;
    uint32_t index = provider->plans.count;
    int map;

    if (plan.value.base == register_program_counter())
        plan.value.displacement -= placement->shift;
    if (plan.inside_from != plan.inside_to) {
        plan.inside_from -= placement->shift;
        plan.inside_to -= placement->shift;
    }
    stored = table_put(&provider->plans, &plan, sizeof(plan));
    if (!*stored) {
        if ((map = provider->host->map_fd(provider->host, "pid_exit_plans", error)) < 0)
            return false;
        if (bpf_map_update_elem(map, &index, &plan, BPF_ANY) != 0) {
            error_set(error, "the return probes have more than %d different exits",
                      PID_MAX_EXIT_PLANS);
            return error_fix(error, "name fewer functions or modules");
        }
        *stored = (void *)(uintptr_t)(index + 1);
    }
    placement->data = (uintptr_t)*stored - 1;
    placement->has_plan = false;
    return true;
}

static void skip(const struct pid_provider *provider, const struct placement *placement,
                 const char *reason)
{
    const struct probe *probe = placement->probe;

    if (placement->rank < RANK_CHAIN)
        notice(provider->host->notifier, "skipping %s:%s:%s:%s: %s", probe->provider_name,
               probe->module, probe->function, probe->name, reason);
    else if (placement->rank == RANK_CHAIN)
        notice(provider->host->notifier, "returns after tail calls into %s may be missed: %s",
               string_basename(elf_path(placement->function->elf)), reason);
}

/* Gives a path to those that were not diverted, and drops those that can't have one. */
static void locate(struct pid_provider *provider, struct placements *placements)
{
    size_t kept = 0;

    vector_for_each(placement, placements) {
        struct elf_file *elf = placement->function->elf;
        struct error error;

        if (!placement->path) {
            if (placement->marker) {
                placement->address = placement->marker->site->address;
            } else if (!function_is_unchanged_at(placement->function, placement->address, &error)) {
                skip(provider, placement, error.message);
                continue;
            }
            placement->path = elf_attach_path(elf);
            elf_address_to_offset(elf, placement->address, &placement->file_offset);
        }
        placements->items[kept++] = *placement;
    }
    placements->count = kept;
}

static void add_copies(struct placements *placements)
{
    size_t count = placements->count;
    struct table copied = {0};

    for (size_t i = 0; i < count; i++) {
        unsigned rank = placements->items[i].rank;

        for (struct occupant *old = *occupants_at(&placements->items[i]); old; old = old->next) {
            void **has_copy =
                old->placement.rank < rank ? table_put(&copied, &old, sizeof(old)) : NULL;

            if (!has_copy || *has_copy)
                continue;
            *has_copy = old;
            vector_push(placements, old->placement);
            vector_last(placements).data |= PID_DATA_COPY;
        }
    }
    table_close(&copied);
    for (size_t i = 0; i < count; i++) {
        struct occupant **first = occupants_at(&placements->items[i]);
        struct occupant occupant = {placements->items[i], *first};

        if (occupant.placement.rank < RANK_CHAIN)
            *first = arena_copy(&occupant.placement.function->tracee->arena, &occupant,
                                sizeof(occupant));
    }
}

int placements_compare(const void *left, const void *right)
{
    const struct placement *a = left;
    const struct placement *b = right;

    return ORDER((uintptr_t)a->function->tracee, (uintptr_t)b->function->tracee)
               ?: ORDER((uintptr_t)a->path, (uintptr_t)b->path)
               ?: ORDER(b->rank, a->rank)
               ?: ORDER(b->program->fd, a->program->fd)
               ?: ORDER(a->file_offset, b->file_offset)
               ?: ORDER(b->probe->id, a->probe->id);
}

static bool share_link(const struct placement *a, const struct placement *b)
{
    return a->function->tracee == b->function->tracee && a->path == b->path &&
           a->program == b->program;
}

/* That of a marker which has moved is raised elsewhere. */
static uint64_t semaphore_of(const struct placement *placement)
{
    return placement->marker && !placement->is_diverted
               ? placement->marker->site->uprobe.semaphore_offset
               : 0;
}

static bool attach_run(struct pid_provider *provider, const struct placement *run, size_t count,
                       struct error *error)
{
    const struct function *function = run->function;
    struct uprobe_target target = {run->path, function->tracee->process->pid};
    struct uprobe_places places = {0};
    bool ok;

    if (run->path == elf_attach_path(function->elf))
        target.module = tracee_module(function->tracee, function->elf);
    for (size_t i = 0; i < count; i++)
        vector_push(&places, {run[i].file_offset, placement_cookie(&run[i]), semaphore_of(&run[i]),
                              .probe = run[i].rank == RANK_FLUSH ? NULL : run[i].probe});
    /* Each one that is skipped has been named. */
    ok = uprobe_attach(&target, &places, run->program->fd, provider->host->notifier,
                       run->program->links, error) ||
         error_has_tag(error, UPROBE_ALL_SKIPPED);
    vector_close(&places);
    return ok;
}

static bool attach_sorted(struct pid_provider *provider, const struct placements *placements,
                          struct error *error)
{
    bool ok = true;

    for (size_t first = 0, end = 0; ok && first < placements->count; first = end) {
        while (end < placements->count &&
               share_link(&placements->items[first], &placements->items[end]))
            end++;
        ok = attach_run(provider, &placements->items[first], end - first, error);
    }
    return ok;
}

bool placements_attach(struct pid_provider *provider, struct placements *placements,
                       struct error *error)
{
    vector_for_each(tracee, &provider->tracees)
        detours_divert(provider, *tracee, placements);
    if (placements->count == 0)
        return true;
    if (!(provider->control = provider->host->map_memory(provider->host, "pid_control", error)))
        return false;
    locate(provider, placements);
    vector_for_each(placement, placements)
        if (placement->has_plan && !store_plan(provider, placement, error))
            return false;
    vector_for_each(tracee, &provider->tracees)
        replay_take((*tracee)->replay, placements);
    add_copies(placements);
    vector_for_each(tracee, &provider->tracees)
        replay_add_flushes((*tracee)->replay, placements);
    vector_sort(placements, placements_compare);
    return attach_sorted(provider, placements, error);
}
