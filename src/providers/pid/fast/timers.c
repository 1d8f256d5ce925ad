/*
 * A timed function is hooked at its entry and at each return, those of the functions that it
 * tail-calls included. All of them must be known and patchable, or it is not timed this way.
 */
#include "providers/pid/fast/timers.h"

#include <errno.h>

#include "abi/timer.h"
#include "base/memory.h"
#include "inject/agent.h"
#include "inject/mapping.h"
#include "inject/room.h"
#include "providers/pid/fast/detours.h"
#include "providers/uprobe/uprobe.h"

#define RESULTS_NAME "timer-results"

extern const struct blob embedded_agent_timer;

enum {
    MAX_TAIL_CALLED = 64,
};

/* One process's. Addresses are in it. */
struct timers {
    struct agent agent;
    struct shared results;
    uint64_t agent_address;
    uint64_t state_address;
    size_t state_size;
    uint64_t results_address; /* 0 until the process is patched */
    bool is_ready;
    struct error failure;
    struct table numbers;                     /* a function to its index in the results, plus 1 */
    VECTOR(const struct pid_probe *) entries; /* by that index; NULL once withdrawn */
    struct timed_hooks hooks;
};

static bool load_agent(struct timers *timers, struct stopped *stopped, struct error *error)
{
    timers->state_size = sizeof(struct timer_state);
    return agent_load(&timers->agent, stopped, 0, &timers->agent_address, error) &&
           mapping_add_wiped_on_fork(stopped, timers->state_size, &timers->state_address, error);
}

static size_t results_size(size_t function_count)
{
    return offsetof(struct timer_results, functions) +
           function_count * sizeof(struct timing_function);
}

static bool prepare_process(struct tracee *tracee, struct error *error)
{
    struct timers *timers = tracee->timers;
    struct stopped stopped = {0};

    if (!timers) {
        timers = tracee->timers = memory_alloc(sizeof(*timers));
        timers->is_ready = agent_open(&timers->agent, "timer",
                                      agent_with_sites(&tracee->arena, &embedded_agent_timer,
                                                       uprobe_best_nop()->bytes),
                                      tracee->process, &timers->failure) &&
                           shared_open(&timers->results, RESULTS_NAME, sizeof(struct timer_results),
                                       SHARED_WRITABLE, &timers->failure) &&
                           stopped_open(&stopped, tracee->process, &timers->failure) &&
                           load_agent(timers, &stopped, &timers->failure);
        stopped_close(&stopped);
    }
    if (!timers->is_ready)
        *error = timers->failure;
    return timers->is_ready;
}

/* The program may point a variable elsewhere at any time. */
static bool has_fixed_target(const struct function *function, const struct body_exit *exit)
{
    static const char *const tables[] = {".got", ".got.plt"};
    struct elf_section section;

    for (size_t i = 0; exit->kind == EXIT_TAIL_SLOT && i < COUNT_OF(tables); i++)
        if (elf_find_section(function->elf, tables[i], &section) &&
            exit->target - section.address < section.size)
            return true;
    return exit->kind == EXIT_TAIL_CALL;
}

static void add_once(struct function_list *list, struct function *function)
{
    vector_for_each(known, list)
        if (*known == function)
            return;
    vector_push(list, function);
}

static bool find_tail_called(struct pid_provider *provider, struct function_list *list,
                             struct error *error)
{
    for (size_t i = 0; i < list->count; i++) {
        struct function *function = list->items[i];

        vector_for_each(exit, &function->body->exits) {
            struct function *callee;

            if (exit->kind == EXIT_RETURN)
                continue;
            callee = has_fixed_target(function, exit) ? exits_find_callee(provider, function, exit)
                                                      : NULL;
            if (!callee || list->count == MAX_TAIL_CALLED)
                return error_set(error, "it may end in a tail call that can't be foreseen");
            add_once(list, callee);
        }
    }
    return true;
}

static bool add_hook(struct function *function, uint32_t step, const struct probe *probe,
                     enum rank rank, struct timed_hooks *out, struct error *error)
{
    uint64_t address = function->body->steps.items[step].address;

    if (!function_is_unchanged_at(function, address, error))
        return false;
    if (!detours_can_cover(function, step))
        return error_set(error, "its code can't be patched safely");
    vector_push(out, {function, probe, {address, rank}});
    return true;
}

static bool plan_hooks(struct pid_provider *provider, struct pid_probe *entry,
                       struct timed_hooks *out, struct error *error)
{
    struct function_list functions = {0};
    const struct body *body;
    bool ok;

    if (!function_check_exits(provider, entry->function, error)) {
        error->number = ENOTSUP;
        return false;
    }
    body = entry->function->body;
    if (body->steps.items[body->entry].first_jumper != STEP_NONE)
        return error_set(error, "it loops back to its first instruction");
    vector_push(&functions, entry->function);
    ok = find_tail_called(provider, &functions, error) &&
         add_hook(entry->function, body->entry, &entry->probe, RANK_ENTRY, out, error);
    vector_for_each(function, &functions)
        vector_for_each(exit, &(*function)->body->exits)
            if (ok && exit->kind == EXIT_RETURN)
                ok = add_hook(*function, exit->step, &entry->probe, RANK_EXIT, out, error);
    vector_close(&functions);
    return ok;
}

static uint64_t selector_of(const struct tracee *tracee, uint32_t index)
{
    return (uint64_t)tracee->process->pid << 32 | index;
}

static uint64_t address_in_process(const struct function *function, uint64_t address)
{
    return tracee_module(function->tracee, function->elf)->bias + address;
}

static bool adopt_hooks(struct timers *timers, const struct pid_probe *entry,
                        struct timed_hooks *hooks, struct error *error)
{
    const struct function *function = entry->function;
    struct timer_results *results = timers->results.memory;
    uint64_t start = address_in_process(function, function->range.start);
    uint32_t index = timers->numbers.count;

    if (index == TIMER_MAX_FUNCTIONS)
        return error_set(error, "only %d functions can be timed at once", TIMER_MAX_FUNCTIONS);
    if (!room_check(function->tracee->process, results_size(index + 1), error))
        return false;
    *table_put(&timers->numbers, &function, sizeof(function)) = (void *)(uintptr_t)(index + 1);
    vector_push(&timers->entries, entry);
    results->first_selector = selector_of(function->tracee, 0);
    results->has_thread_pointer = trampoline_can_read_thread_pointer();
    results->entries[index] = start;
    vector_for_each(timed, hooks) {
        bool is_entry = timed->hook.rank == RANK_ENTRY;
        const char *name = is_entry ? "timer_enter" : "timer_leave";
        uint64_t offset = address_in_process(timed->function, timed->hook.address) - start;

        timed->hook.call = (struct trampoline_call){
            timers->agent_address + agent_symbol(&timers->agent, name), timers->state_address,
            timer_place(index, is_entry ? 0 : (int64_t)offset)};
        vector_push(&timers->hooks, *timed);
    }
    return true;
}

static struct timing_function *find_results(const struct timers *timers,
                                            const struct function *function)
{
    uintptr_t number =
        timers ? (uintptr_t)table_get(&timers->numbers, &function, sizeof(function)) : 0;

    return number ? &((struct timer_results *)timers->results.memory)->functions[number - 1] : NULL;
}

static bool start_timing(struct pid_provider *provider, struct pid_probe *probe,
                         struct error *error)
{
    struct timed_hooks hooks = {0};
    bool ok;

    if (provider->has_started)
        return error_set(error, "it was loaded after timing had begun");
    if (!pointer_bind(provider, probe)) {
        error_set(error, "it is not known yet which function that name stands for");
        error->number = ENOTSUP;
        return false;
    }
    if (find_results(probe->tracee->timers, probe->function))
        return true;
    detours_undo_abandoned(provider, probe->tracee);
    ok = plan_hooks(provider, probe, &hooks, error) && prepare_process(probe->tracee, error) &&
         adopt_hooks(probe->tracee->timers, probe, &hooks, error);
    vector_close(&hooks);
    return ok;
}

struct timing_function *native_timers_add(void *self, struct probe *entry, struct error *error)
{
    struct pid_probe *probe = (struct pid_probe *)entry;

    if (start_timing(self, probe, error))
        return find_results(probe->tracee->timers, probe->function);
    if (!*error->fix)
        error_fix(error, "without --fast, it is timed by probes");
    return NULL;
}

const struct pid_probe *native_timers_deferring(const struct function *function, uint64_t *selector)
{
    const struct timers *timers = function ? function->tracee->timers : NULL;
    const struct timing_function *times = find_results(timers, function);

    if (!timers || !times || timing_mode_of(times) == TIMING_TOTALS)
        return NULL;

    size_t index = times - ((struct timer_results *)timers->results.memory)->functions;

    *selector = selector_of(function->tracee, index);
    return timers->entries.items[index];
}

void native_timers_withdraw(const struct pid_probe *entry)
{
    struct timers *timers = entry->tracee->timers;
    size_t kept = 0;

    vector_for_each(known, &timers->entries)
        if (*known == entry)
            *known = NULL;
    vector_for_each(timed, &timers->hooks)
        if (timed->probe != &entry->probe)
            timers->hooks.items[kept++] = *timed;
    timers->hooks.count = kept;
}

const struct agent *native_timers_agent(const struct tracee *tracee)
{
    return &tracee->timers->agent;
}

const struct timed_hooks *native_timers_hooks(const struct tracee *tracee)
{
    static const struct timed_hooks none;

    return tracee->timers ? &tracee->timers->hooks : &none;
}

/* The state stays mapped for good, so the part for deferred calls goes if there will be none. */
static bool trim_state(struct timers *timers, struct stopped *stopped, struct error *error)
{
    const struct timer_results *results = timers->results.memory;
    size_t needed = offsetof(struct timer_state, arguments);
    size_t spare = timers->state_size - needed;

    for (size_t i = 0; i < timers->numbers.count; i++)
        if (timing_mode_of(&results->functions[i]) != TIMING_TOTALS)
            return true;
    timers->state_size = needed;
    return spare == 0 || mapping_remove(stopped, timers->state_address + needed, spare, error);
}

bool native_timers_install(struct tracee *tracee, struct stopped *stopped, struct error *error)
{
    struct timers *timers = tracee->timers;

    if (!timers || timers->numbers.count == 0)
        return true;
    return trim_state(timers, stopped, error) &&
           shared_map_start(&timers->results, results_size(timers->numbers.count), stopped,
                            &timers->results_address, error) &&
           stopped_write(stopped, timers->state_address + offsetof(struct timer_state, results),
                         &timers->results_address, sizeof(timers->results_address), error);
}

/* A thread may still be in the agent, so nothing is unmapped. After an exec, nothing is found. */
bool native_timers_release(const struct tracee *tracee, struct stopped *stopped,
                           struct error *error)
{
    const struct timers *timers = tracee->timers;
    struct found_mappings all = {0};
    bool ok = mapping_find(stopped->process, RESULTS_NAME, &all, error);

    vector_for_each(results, &all) {
        bool is_own = timers && results->address == timers->results_address;

        if (ok && (is_own || shared_is_abandoned(stopped, results->address)))
            ok = mapping_blank(stopped, results->address, results->size, error);
        if (ok && is_own)
            ok = mapping_blank(stopped, timers->state_address, timers->state_size, error);
    }
    vector_close(&all);
    return ok;
}

void native_timers_check(struct pid_provider *provider, struct tracee *tracee)
{
    const struct probe *named = NULL;

    for (size_t i = 0; tracee->timers && i < tracee->timers->hooks.count; i++) {
        struct timed_hook *timed = &tracee->timers->hooks.items[i];

        if (!timed->probe || detours_cover(timed->function, timed->hook.address))
            continue;
        if (timed->probe != named)
            notice(provider->host->notifier,
                   "calls of %s are being missed, as its patches are not in place; without --fast "
                   "they would not be",
                   timed->probe->function);
        named = timed->probe;
        timed->probe = NULL;
    }
}

void native_timers_close(struct tracee *tracee)
{
    if (!tracee->timers)
        return;
    agent_close(&tracee->timers->agent);
    shared_close(&tracee->timers->results);
    table_close(&tracee->timers->numbers);
    vector_close(&tracee->timers->entries);
    vector_close(&tracee->timers->hooks);
    free(tracee->timers);
}
