/*
 * Follows the exits of functions. One with a tail call returns when its callee does, so the
 * callee's exits are probed too, and those of its callees. Where the target is only known at run
 * time, the first thread that gets there asks for it.
 */
#include <bpf/bpf.h>

#include "providers/pid/callees.h"
#include "providers/pid/pid.h"
#include "providers/pid/replay/replay.h"

/* An address that tail calls go to, and the function there; NULL if it can't be followed. */
struct destination {
    struct tracee *tracee;
    uint64_t address;
    struct function *function;
};

struct destinations {
    VECTOR_OF(struct destination);
};

static void enqueue(struct pid_provider *provider, struct function *function)
{
    if (!function->is_queued)
        vector_push(&provider->queue, function);
    function->is_queued = true;
}

void exits_add_probe(struct pid_provider *provider, struct pid_probe *probe)
{
    vector_push_in(&probe->tracee->arena, &probe->function->returns, probe);
    enqueue(provider, probe->function);
}

/* A computed jump into the middle of a function is a longjmp or a switch of fibers, and no call. */
static struct function *find_callee(struct pid_provider *provider, struct tracee *tracee,
                                    uint64_t address, bool may_be_inside)
{
    struct module *module = process_module_at(tracee->process, address);
    uint64_t bound = module ? callee_behind_stub(module, address) : 0;
    uint64_t slot = module ? body_stub_slot(module->elf, address - module->bias) : 0;
    struct function *function;
    struct code_range range;
    struct error ignored;

    if (slot && !bound) {
        bound = callee_in_slot(module, slot);
        bound = callee_behind_stub(module, bound) ?: bound;
    }
    if (bound)
        module = process_module_at(tracee->process, address = bound);
    if (!module || elf_descriptor(module->elf) < 0 ||
        !body_find_range(module->elf, address - module->bias, &range) ||
        (range.start != address - module->bias && !may_be_inside))
        return NULL;
    function = function_get(tracee, module->elf, range.start);
    if (function->wanted.levels == 0 && !function_check_exits(provider, function, &ignored))
        return NULL;
    body_add_entrance(function->body, body_step_at(function->body, address - module->bias));
    return function;
}

static void want_chains(struct pid_provider *provider, struct function *function, uint64_t programs,
                        unsigned levels)
{
    struct pid_followed *wanted = &function->wanted;

    levels = MIN(levels, (unsigned)PID_CHAIN_LENGTH);
    if (levels > wanted->levels || (programs & ~wanted->programs))
        enqueue(provider, function);
    *wanted = (struct pid_followed){function->number, MAX(levels, wanted->levels),
                                    wanted->programs | programs};
}

static uint64_t find_target(const struct function *function, const struct body_exit *exit)
{
    const struct module *module = tracee_module(function->tracee, function->elf);

    if (!module || exit->kind == EXIT_RETURN || exit->kind == EXIT_TAIL_COMPUTED)
        return 0;
    return exit->kind == EXIT_TAIL_CALL ? module->bias + exit->target
                                        : callee_in_slot(module, exit->target);
}

struct function *exits_find_callee(struct pid_provider *provider, const struct function *function,
                                   const struct body_exit *exit)
{
    return find_callee(provider, function->tracee, find_target(function, exit),
                       exit->kind == EXIT_TAIL_CALL);
}

/*
 * A callee's probes cost all of its callers. Among many functions one is sure to have some path
 * that ends in memcpy or free, so then a call into a library is only followed once it is made.
 */
static bool is_followed_on_demand(const struct pid_provider *provider, const struct body_exit *exit)
{
    return exit->kind == EXIT_TAIL_SLOT && has_many_returns(provider);
}

static uint64_t programs_of_returns(const struct function *function)
{
    uint64_t programs = 0;

    vector_for_each(probe, &function->returns)
        programs |= pid_program_bit((*probe)->program->number);
    return programs;
}

/* Tells the function's callees which chains it may hand them. */
static void spread_chains(struct pid_provider *provider, struct function *function,
                          struct destinations *out)
{
    uint64_t programs = function->wanted.programs | programs_of_returns(function);
    unsigned levels = function->wanted.levels + function->returns.count;

    vector_for_each(exit, &function->body->exits) {
        struct destination destination = {function->tracee, find_target(function, exit)};

        if (!destination.address || is_followed_on_demand(provider, exit))
            continue;
        destination.function = exits_find_callee(provider, function, exit);
        if (destination.function)
            want_chains(provider, destination.function, programs, levels);
        vector_push(out, destination);
    }
}

/* Which functions leave by a call is only known once all chains from tail calls have spread. */
static void spread_to_last_calls(struct pid_provider *provider, struct function *function,
                                 struct destinations *out)
{
    const struct module *module = tracee_module(function->tracee, function->elf);
    struct function_list callees = {0};

    vector_for_each(exit, &function->body->exits)
        exit_plans_find_last_calls(provider, function, exit, &callees);
    vector_for_each(callee, &callees) {
        want_chains(provider, *callee, programs_of_returns(function), function->returns.count);
        vector_push(out, {function->tracee, module->bias + (*callee)->range.start, *callee});
    }
    vector_close(&callees);
}

static uint64_t all_chain_programs(const struct pid_provider *provider)
{
    uint64_t programs = 0;

    vector_for_each(program, &provider->chain_programs)
        programs |= pid_program_bit((*program)->number);
    return programs;
}

static bool publish(struct pid_provider *provider, const struct destination *destination,
                    struct error *error)
{
    const struct pid_followed nowhere = {0, PID_CHAIN_LENGTH, UINT64_MAX};
    const struct pid_followed *followed =
        destination->function ? &destination->function->served : &nowhere;
    struct pid_place key = {destination->address, destination->tracee->process->pid};
    int map = provider->host->map_fd(provider->host, "pid_followed", error);

    if (map < 0)
        return false;
    /* If the map is full, the returns fire early, and are counted. */
    bpf_map_update_elem(map, &key, followed, BPF_ANY);
    if (followed->levels == PID_CHAIN_LENGTH &&
        !(all_chain_programs(provider) & ~followed->programs))
        replay_know_target(destination->tracee->replay, key.address, true);
    vector_push_in(&destination->tracee->arena, &destination->tracee->followed, key.address);
    return true;
}

/* Returns the length of the queue, which grows meanwhile. */
static size_t spread_queued(struct pid_provider *provider, size_t first,
                            struct destinations *destinations)
{
    for (size_t i = first; i < provider->queue.count; i++) {
        provider->queue.items[i]->is_queued = false;
        spread_chains(provider, provider->queue.items[i], destinations);
    }
    return provider->queue.count;
}

static bool place_queued(struct pid_provider *provider, struct placements *placements,
                         struct destinations *destinations, struct error *error)
{
    size_t spread = spread_queued(provider, 0, destinations);
    bool ok;

    for (size_t i = 0; i < spread; i++)
        spread_to_last_calls(provider, provider->queue.items[i], destinations);
    spread_queued(provider, spread, destinations);
    vector_for_each(function, &provider->queue)
        exit_plans_place(provider, *function, placements);
    provider->queue.count = 0;
    ok = placements_attach(provider, placements, error);
    vector_for_each(destination, destinations)
        ok = ok && publish(provider, destination, error);
    vector_close(destinations);
    return ok;
}

bool exits_place(struct pid_provider *provider, struct placements *placements, struct error *error)
{
    return place_queued(provider, placements, &(struct destinations){0}, error);
}

static struct tracee *tracee_of(const struct pid_provider *provider, pid_t pid)
{
    vector_for_each(tracee, &provider->tracees)
        if ((*tracee)->process->pid == pid && !(*tracee)->is_forgotten)
            return *tracee;
    return NULL;
}

void exits_serve_tail_call(void *self, const struct request *request)
{
    struct pid_provider *provider = self;
    struct destination destination = {tracee_of(provider, request->pid), request->address};
    struct destinations destinations = {0};
    struct placements placements = {0};
    struct error error;

    if (!destination.tracee)
        return;
    if (!process_mapping_at(destination.tracee->process, request->address))
        process_refresh(destination.tracee->process, &error);
    destination.function = find_callee(provider, destination.tracee, request->address, false);
    if (destination.function)
        want_chains(provider, destination.function,
                    destination.tracee->replay ? all_chain_programs(provider) : request->detail,
                    request->count);
    vector_push(&destinations, destination);
    if (!place_queued(provider, &placements, &destinations, &error))
        notice(provider->host->notifier, "can't follow a tail call: %s", error.message);
    vector_close(&placements);
}

/* Other code may come to the same addresses. What is still needed will be asked for again. */
void exits_forget_unmapped(struct pid_provider *provider, struct tracee *tracee)
{
    const struct modules *unmapped = &tracee->process->unmapped;
    struct error ignored;
    int map = tracee->followed.count
                  ? provider->host->map_fd(provider->host, "pid_followed", &ignored)
                  : -1;

    for (; tracee->unmapped_count < unmapped->count; tracee->unmapped_count++) {
        const struct module *module = unmapped->items[tracee->unmapped_count];

        replay_catch_up(tracee->replay);
        vector_for_each(address, &tracee->followed) {
            if (*address < module->start || *address >= module->end)
                continue;
            replay_know_target(tracee->replay, *address, false);
            bpf_map_delete_elem(map, &(struct pid_place){*address, tracee->process->pid});
        }
    }
}
