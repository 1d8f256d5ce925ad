/* Chooses the instructions to record, and keeps the lists of what runs at each (struct
 * replay_step). */
#include "providers/pid/replay/replay.h"

#include <string.h>

#include "base/memory.h"
#include "providers/pid/replay/recorder.h"
#include "providers/replay/clauses.h"
#include "providers/replay/replayer.h"

_Static_assert((int)PID_STACK_ARGUMENT == RECORDER_STACK_ARGUMENT, "the feeder puts it there");

enum {
    MOST_PARTS = 32,
};

/* An instruction that has probes. */
struct spot {
    struct elf_file *elf;
    uint64_t address;
    uint32_t head; /* of its steps; 0 if it is not recorded */
    bool jumps;    /* a tail call through a pointer is followed from here */
    /* What its hits hold in place of the registers, which then serves only this marker. */
    const struct marker *gatherer;
    bool has_plain; /* placements, which all later ones must then follow */
};

struct replay {
    struct pid_provider *provider;
    struct tracee *tracee;
    struct recorder recorder;
    bool is_installed;

    VECTOR(struct firing_part) parts;
    struct replayer replayer;
    struct pid_program flusher;

    struct table spots;
    VECTOR(struct placement) steps; /* what each of the plan's stands for */
};

/* Whether it is at a tail call through a pointer, whose target a trampoline can pass on. */
static bool is_at_jump(const struct placement *placement)
{
    struct elf_file *elf = placement->function->elf;
    uint8_t code[INSTRUCTION_MAX_RELOCATED_BYTES];
    struct instruction in;
    size_t available;

    return placement->rank >= RANK_EXIT && body_decode(elf, placement->address, &in) &&
           instruction_push_target(&in, elf_bytes_at(elf, placement->address, &available),
                                   placement->address, code) > 0;
}

static bool is_result_or_fixed(const struct pid_value *value)
{
    if (value->size == 0)
        return true;
    if (value->is_loaded || value->index != PID_NO_REGISTER || value->size != sizeof(uint64_t))
        return false;
    return value->base == register_program_counter() ||
           (value->base == register_return_value() && value->displacement == 0);
}

static bool is_recordable(const struct placement *placement)
{
    const struct pid_exit_plan *plan = &placement->plan;

    if (!placement->program->replayed_part || placement->function->must_stay ||
        placement->rank == RANK_OFFSET || placement->rank == RANK_NEXT_OFFSET)
        return false;
    if (placement->marker)
        return placement->marker->is_recordable;
    if (placement->rank == RANK_ENTRY)
        return true;
    if (plan->stack_base != register_stack_pointer() || plan->stack_offset != 0)
        return false;
    return is_at_jump(placement) ||
           (plan->inside_from == plan->inside_to && is_result_or_fixed(&plan->value));
}

static struct spot *spot_of(struct replay *replay, const struct placement *placement)
{
    const uint64_t key[] = {(uintptr_t)placement->function->elf, placement->address};
    struct spot **spot = (struct spot **)table_put(&replay->spots, key, sizeof(key));

    if (!*spot)
        *spot = arena_copy(&replay->provider->arena,
                           &(struct spot){placement->function->elf, placement->address},
                           sizeof(**spot));
    return *spot;
}

static bool gathers(const struct placement *placement)
{
    return placement->marker && placement->marker->captures.count > 0;
}

static bool suits(const struct spot *spot, const struct placement *placement)
{
    return spot->gatherer == (gathers(placement) ? placement->marker : NULL);
}

static bool can_replay_program(struct host *host, const struct pid_program *program)
{
    const struct clause *clause;

    for (size_t i = 0; (clause = host->clause(host, program->probe, i)); i++)
        if (!clause_can_be_replayed(host->script, clause, program->marker_provider ?: "pid"))
            return false;
    return !program->needs.memory;
}

static void choose_parts(struct replay *replay)
{
    struct pid_provider *provider = replay->provider;

    vector_for_each(each, &provider->programs) {
        struct pid_program *program = *each;
        const struct firing *firing = program->replayed_firing;

        if (!firing || replay->parts.count == MOST_PARTS ||
            !can_replay_program(provider->host, program))
            continue;
        vector_push(&replay->parts, {firing, program->probe});
        program->replayed_part = replay->parts.count;
    }
}

/* Half of the steps are kept for the lists. False if there is nothing to record. */
static bool choose_spots(struct replay *replay, const struct placements *placements)
{
    vector_push(&replay->steps, {0});
    vector_for_each(placement, placements) {
        spot_of(replay, placement)->has_plain |= !is_recordable(placement);
        spot_of(replay, placement)->jumps |= is_at_jump(placement);
        if (gathers(placement))
            spot_of(replay, placement)->gatherer = placement->marker;
    }
    vector_for_each(placement, placements)
        spot_of(replay, placement)->has_plain |= !suits(spot_of(replay, placement), placement);
    vector_for_each(placement, placements) {
        struct spot *spot = spot_of(replay, placement);

        if (spot->has_plain || spot->head || replay->steps.count >= REPLAY_MAX_STEPS / 2)
            continue;
        spot->head = replay->steps.count;
        vector_push(&replay->steps, {0});
    }
    return replay->steps.count > 1;
}

static bool prepare(struct replay *replay, struct error *error)
{
    struct host *host = replay->provider->host;
    struct process *process = replay->tracee->process;
    struct replayer *replayer = &replay->replayer;
    const struct location *clone_flags = location_context(host->arena, sizeof(uint64_t));

    if (!recorder_open(&replay->recorder, host->arena, process, error) ||
        !replayer_open(replayer, host, replay->parts.items, replay->parts.count, error))
        return false;
    replayer->plan->pid = process->pid;
    replay->flusher = (struct pid_program){replayer->flusher_fd, .links = &replayer->links};
    return replayer_watch(replayer, "task_newtask",
                          location_routine(host->arena, "replay_note_task", clone_flags, NULL),
                          error);
}

static void explain(const struct replay *replay, const struct error *error)
{
    replayer_explain(replay->provider->host, replay->tracee->process->pid, error);
}

/* The recorder can't tell which logical thread it is in. */
struct replay *replay_open(struct pid_provider *provider, struct tracee *tracee,
                           const struct placements *placements)
{
    struct host *host = provider->host;
    struct replay *replay;
    struct error error;

    if (!provider->is_fast || provider->tracees.count > 1 ||
        host->has_constant(host, "LOGICAL_THREADS") || !replayer_is_possible(host))
        return NULL;
    replay = memory_alloc(sizeof(*replay));
    *replay = (struct replay){provider, tracee};
    choose_parts(replay);
    if (choose_spots(replay, placements)) {
        if (prepare(replay, &error))
            return replay;
        explain(replay, &error);
    }
    replay_stop(replay);
    replay_close(replay);
    return NULL;
}

static bool attach_site(struct replay *replay, struct error *error)
{
    const struct agent *agent = &replay->recorder.agent;
    struct uprobe_target target = {agent->path, replay->tracee->process->pid};

    return replayer_attach(&replay->replayer, &target, agent_symbol(agent, "site_recorder_deliver"),
                           replay->recorder.setup_address, error);
}

void replay_install(struct replay *replay, struct stopped *stopped)
{
    struct error error;

    if (!replay)
        return;
    replay->is_installed =
        recorder_load(&replay->recorder, stopped, replay->replayer.rings_fd, &error) &&
        attach_site(replay, &error);
    if (!replay->is_installed)
        explain(replay, &error);
}

void replay_add_hooks(const struct replay *replay, struct area *area)
{
    if (!replay || !replay->is_installed)
        return;

    struct trampoline_call call = recorder_call(&replay->recorder, 0);

    table_for_each(entry, &replay->spots) {
        const struct spot *spot = entry->value;

        call.second = spot->head | (spot->jumps ? RECORDER_SPOT_JUMPS : 0);
        call.captures = spot->gatherer ? &spot->gatherer->captures : NULL;
        if (spot->head && spot->elf == area->module->elf)
            vector_push(&area->hooks, {spot->address, RANK_FLUSH, call});
    }
}

static bool is_same_step(const struct placement *a, const struct placement *b)
{
    return a->rank == b->rank && a->program == b->program && a->probe == b->probe &&
           a->data == b->data;
}

static void add_step(struct replay *replay, uint32_t head, const struct placement *placement)
{
    struct replay_step *steps = replay->replayer.plan->steps;
    uint32_t before = head;

    steps[head].value = tracee_module(replay->tracee, placement->function->elf)->bias +
                        placement->address + placement->shift;
    for (; steps[before].next; before = steps[before].next) {
        const struct placement *next = &replay->steps.items[steps[before].next];

        if (is_same_step(next, placement))
            return;
        if (placements_compare(placement, next) > 0)
            break;
    }
    steps[replay->steps.count] =
        (struct replay_step){steps[before].next, placement->program->replayed_part,
                             placement->rank == RANK_ENTRY, placement_cookie(placement)};
    __atomic_store_n(&steps[before].next, replay->steps.count, __ATOMIC_RELEASE);
    vector_push(&replay->steps, *placement);
}

static bool take(struct replay *replay, const struct placement *placement)
{
    struct spot *spot;

    /* A library may have been unloaded as soon as it was patched. */
    if (placement->function->tracee != replay->tracee || !placement->is_diverted ||
        !tracee_module(replay->tracee, placement->function->elf))
        return false;
    spot = spot_of(replay, placement);
    spot->has_plain |= !spot->head || !is_recordable(placement) || !suits(spot, placement) ||
                       (is_at_jump(placement) && !spot->jumps) ||
                       replay->steps.count == REPLAY_MAX_STEPS;
    if (!spot->has_plain)
        add_step(replay, spot->head, placement);
    return !spot->has_plain;
}

/* They are taken in the order in which they run, so that any that are left over come last. */
void replay_take(struct replay *replay, struct placements *placements)
{
    size_t first_kept = placements->count;

    if (!replay || !replay->is_installed)
        return;
    vector_sort(placements, placements_compare);
    for (size_t i = placements->count; i-- > 0;)
        if (!take(replay, &placements->items[i]))
            placements->items[--first_kept] = placements->items[i];
    placements->count -= first_kept;
    memmove(placements->items, placements->items + first_kept,
            placements->count * sizeof(*placements->items));
}

void replay_add_flushes(struct replay *replay, struct placements *placements)
{
    struct table flushed = {0};

    for (size_t i = placements->count; replay && replay->is_installed && i-- > 0;) {
        struct placement flush = placements->items[i];
        const struct spot *spot = spot_of(replay, &flush);
        void **is_flushed = table_put(&flushed, &spot, sizeof(spot));

        if (*is_flushed || flush.function->tracee != replay->tracee)
            continue;
        *is_flushed = replay;
        flush.rank = RANK_FLUSH;
        flush.program = &replay->flusher;
        flush.data = 0;
        vector_push(placements, flush);
    }
    table_close(&flushed);
}

void replay_know_target(struct replay *replay, uint64_t address, bool is_known)
{
    if (replay)
        replay->replayer.rings->known_targets[recorder_scatter(address, RECORDER_TARGET_BITS)] =
            is_known ? address : 0;
}

void replay_catch_up(struct replay *replay)
{
    if (replay && replay->is_installed)
        replayer_catch_up(&replay->replayer);
}

bool replay_release(struct replay *replay, struct stopped *stopped, struct error *error)
{
    return !replay || recorder_release(&replay->recorder, stopped, error);
}

void replay_stop(struct replay *replay)
{
    if (replay)
        replayer_stop(&replay->replayer);
}

void replay_close(struct replay *replay)
{
    if (!replay)
        return;
    recorder_close(&replay->recorder);
    vector_close(&replay->parts);
    vector_close(&replay->replayer.links);
    vector_close(&replay->steps);
    table_close(&replay->spots);
    free(replay);
}
