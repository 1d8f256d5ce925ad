/* Decides at which instructions a function's exits are probed, and what each does there. */
#include "providers/pid/callees.h"
#include "providers/pid/fast/detours.h"
#include "providers/pid/pid.h"

/* All programs at an exit share its anchors, so that they run in their order. */
static struct needs needs_at_exits(const struct pid_provider *provider,
                                   const struct function *function)
{
    struct needs needs = {.may_share_entry =
                              function->has_entry_in_place && !function->has_moved_entry};

    vector_for_each(probe, &function->returns)
        needs_merge(&needs, &(*probe)->needs);
    vector_for_each(program, &provider->chain_programs)
        if (function->wanted.programs & pid_program_bit((*program)->number))
            needs_merge(&needs, &(*program)->needs);
    return needs;
}

/* NULL unless it has return probes of its own, so that waiting for it adds no uprobe there. */
static struct function *probed_callee(struct pid_provider *provider,
                                      const struct function *function, const struct anchor *anchor)
{
    struct function *callee = exits_find_callee(
        provider, function, &(struct body_exit){EXIT_TAIL_CALL, .target = anchor->callee});

    return callee && callee != function && callee->elf == function->elf &&
                   callee->range.start == anchor->callee && callee->returns.count > 0 &&
                   !callee->convention
               ? callee
               : NULL;
}

/* A chain that waits for the function itself would need its return stepped all the same. */
static bool may_leave_by_calls(const struct pid_provider *provider, const struct function *function)
{
    vector_for_each(probe, &function->returns)
        if ((*probe)->program->firing != &provider->firings[FIRING_RETURN_WITH_CHAINS])
            return false;
    return has_many_returns(provider) && !provider->is_fast && !function->convention &&
           function->wanted.levels == 0;
}

static void anchor(struct pid_provider *provider, struct function *function,
                   const struct body_exit *exit, struct anchors *out)
{
    struct needs needs = needs_at_exits(provider, function);

    needs.exact_place |=
        function->has_offset_probes || detours_will_cover(provider, function, exit->step);
    needs.may_leave_by_call = may_leave_by_calls(provider, function);
    callees_mark_endless(function->body);
    anchor_exit(function->body, exit, &needs, out);
    for (size_t i = 0; i < out->count && needs.may_leave_by_call; i++) {
        if (out->items[i].callee && !probed_callee(provider, function, &out->items[i])) {
            needs.may_leave_by_call = false;
            anchor_exit(function->body, exit, &needs, out);
        }
    }
}

void exit_plans_find_last_calls(struct pid_provider *provider, struct function *function,
                                const struct body_exit *exit, struct function_list *out)
{
    struct anchors anchors;

    if (exit->kind != EXIT_RETURN || !may_leave_by_calls(provider, function))
        return;
    anchor(provider, function, exit, &anchors);
    for (size_t i = 0; i < anchors.count; i++)
        if (anchors.items[i].callee)
            vector_push(out, probed_callee(provider, function, &anchors.items[i]));
}

static struct placement place_at(struct function *function, const struct body_exit *exit,
                                 const struct anchor *anchor)
{
    struct placement placement = {function, anchor->address, .has_plan = true};

    placement.plan = (struct pid_exit_plan){
        .value = anchor->value,
        .stack_offset = anchor->stack_offset,
        .stack_base = anchor->stack_base,
        .condition = anchor->condition,
        .call_bytes = anchor->call_bytes,
    };
    if (exit->kind == EXIT_TAIL_COMPUTED) {
        placement.plan.inside_from = function->range.start + 1 - anchor->address;
        placement.plan.inside_to = function->range.end - anchor->address;
    }
    return placement;
}

static void place_own(const struct body_exit *exit, struct placement placement,
                      struct placements *out)
{
    struct function *function = placement.function;
    bool returns_here = exit->kind == EXIT_RETURN && !placement.plan.call_bytes;

    placement.rank = RANK_EXIT;
    placement.plan.action = returns_here ? PID_RETURN : PID_TAIL_CALL;
    placement.plan.offset = function->body->steps.items[exit->step].address - function->range.start;
    for (size_t i = function->placed_returns; i < function->returns.count; i++) {
        placement.probe = &function->returns.items[i]->probe;
        placement.program = function->returns.items[i]->program;
        if (!returns_here) {
            placement.plan.function = function->number;
            placement.plan.program = placement.program->number;
        }
        vector_push(out, placement);
    }
}

static unsigned program_count(const struct pid_provider *provider,
                              const struct pid_followed *chains)
{
    unsigned count = 0;

    vector_for_each(program, &provider->chain_programs)
        count += (chains->programs & pid_program_bit((*program)->number)) != 0;
    return count;
}

/* A program fires a run of its own probes, so only where programs take turns does it need more. */
static unsigned turns_for(const struct pid_provider *provider, const struct pid_followed *chains)
{
    return program_count(provider, chains) == 1 ? 1 : chains->levels;
}

/*
 * Each program is attached once for each turn.
 * Passing a chain on takes one run, unless that can fail and the chain must fire there and then.
 */
static void place_chains(struct pid_provider *provider, const struct body_exit *exit,
                         struct placement placement, struct placements *out)
{
    struct function *function = placement.function;
    bool is_sure = exit->kind == EXIT_TAIL_CALL && exits_find_callee(provider, function, exit);

    placement.plan.action = exit->kind == EXIT_RETURN ? PID_RETURN_CHAIN : PID_PASS_CHAIN;
    placement.plan.function = function->number;
    for (unsigned turn = 0; turn < turns_for(provider, &function->wanted); turn++) {
        vector_for_each(program, &provider->chain_programs) {
            if (!(function->wanted.programs & pid_program_bit((*program)->number)))
                continue;
            placement.rank = RANK_CHAIN + turn;
            placement.program = *program;
            placement.probe = (*program)->probe;
            placement.plan.program = (*program)->number;
            placement.plan.is_last = is_sure;
            vector_push(out, placement);
            if (is_sure)
                return;
        }
    }
}

/* A function's only probe can serve its chains too, if they have no other program. */
static bool merge_chains(const struct pid_provider *provider, const struct function *function,
                         struct placement *own)
{
    if (own->program->firing != &provider->firings[FIRING_RETURN_WITH_CHAINS] ||
        function->wanted.programs != pid_program_bit(own->program->number) ||
        program_count(provider, &function->wanted) != 1)
        return false;
    own->plan.serves_chains = true;
    own->plan.function = function->number;
    own->plan.program = own->program->number;
    return true;
}

void exit_plans_place(struct pid_provider *provider, struct function *function,
                      struct placements *out)
{
    bool has_new_probes = function->placed_returns < function->returns.count;
    bool has_new_chains =
        turns_for(provider, &function->wanted) != turns_for(provider, &function->served) ||
        function->wanted.programs != function->served.programs;

    function->must_stay |= needs_at_exits(provider, function).exact_place;
    vector_for_each(exit, &function->body->exits) {
        struct anchors anchors;

        anchor(provider, function, exit, &anchors);
        for (size_t i = 0; i < anchors.count; i++) {
            struct placement placement = place_at(function, exit, &anchors.items[i]);

            place_own(exit, placement, out);
            if (has_new_chains && !(has_new_probes && function->returns.count == 1 &&
                                    merge_chains(provider, function, &vector_last(out))))
                place_chains(provider, exit, placement, out);
        }
    }
    function->placed_returns = function->returns.count;
    function->served = function->wanted;
}
