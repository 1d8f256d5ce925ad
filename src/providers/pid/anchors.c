/*
 * An entry moves forward along the only way that the function can go. An exit moves back along
 * every way that leads to it, to the last branch, jump or push: from there on nothing is left to
 * decide, and the flags tell which way a branch is about to go.
 */
#include "providers/pid/anchors.h"

#include "providers/pid/entrances.h"
#include "providers/pid/values.h"

enum {
    MAX_MOVE_STEPS = 32,
    MAX_STACK_CHECK_STEPS = 10,
};

/* A walk back from an exit. */
struct retreat {
    const struct body *body;
    const struct body_exit *exit;
    const struct needs *needs;
    struct anchors *anchors;
};

static bool is_cheap(const struct step *step)
{
    return step->is_emulated && !step_may_be_usdt(step);
}

static struct anchor anchor_at(uint64_t address, bool is_emulated)
{
    return (struct anchor){address, CONDITION_ALWAYS, register_stack_pointer(),
                           .is_emulated = is_emulated};
}

bool anchor_entry_in_place(struct elf_file *elf, uint64_t address, const struct needs *needs,
                           struct anchor *out)
{
    struct instruction in;

    /* Whether a call will do depends on the process, which the body knows. */
    if (!body_decode(elf, address, &in) || !in.can_be_probed || in.flow == FLOW_CALL ||
        in.flow == FLOW_INDIRECT_CALL)
        return false;
    *out = anchor_at(address, in.is_emulated);
    return in.is_emulated || needs->exact_place;
}

static bool is_as_at_entry(const struct values *values, const struct needs *needs)
{
    const struct pid_value *stack = &values->registers[register_stack_pointer()];

    for (int number = 0; number < REGISTER_LIMIT; number++)
        if ((needs->registers & REGISTER_BIT(number)) && !values_is_intact(values, number))
            return false;
    return !(needs->memory && values->has_stored) && value_is_register_plus_constant(stack) &&
           stack->base == register_stack_pointer() && stack->displacement <= 0 &&
           stack->displacement >= -PID_DATA_FRAME_MASK;
}

/* Steps over one instruction, if the next is reached in no other way. */
static bool advance(const struct body *body, uint32_t at, struct values *values)
{
    const struct step *step = &body->steps.items[at];
    struct instruction in;

    if (body->is_wild || step->flow != FLOW_NEXT || step_may_be_usdt(step) || step->is_in_rseq ||
        at + 1 == body->steps.count || step[1].starts_part || step[1].first_jumper != STEP_NONE ||
        !body_decode(body->elf, step->address, &in) || in.may_take_long ||
        entrances_include(body, at + 1))
        return false;
    values_step(values, &in);
    return true;
}

bool anchor_entry(const struct body *body, const struct needs *needs, struct anchor *out)
{
    struct values values;
    bool is_found = false;

    values_start(&values, body->steps.items[body->entry].address);
    for (uint32_t at = body->entry;; at++) {
        const struct step *step = &body->steps.items[at];

        /* Without a cheap one, the exit is best: a return probe then takes no second step. */
        bool is_exit = step->flow == FLOW_RETURN || step->flow == FLOW_INDIRECT_JUMP;

        if (step->can_be_probed && (!is_found || is_cheap(step) || is_exit)) {
            *out = anchor_at(step->address, step->is_emulated);
            out->stack_offset = -values.registers[register_stack_pointer()].displacement;
            is_found = true;
            if (is_cheap(step) || needs->exact_place)
                return true;
        }
        if (at - body->entry == MAX_MOVE_STEPS || !advance(body, at, &values) ||
            !is_as_at_entry(&values, needs))
            return is_found;
    }
}

bool anchor_entry_at_first_turn(const struct body *body, const struct needs *needs,
                                struct anchor *out)
{
    uint32_t at = body->entry;
    struct values values;

    values_start(&values, body->steps.items[at].address);
    for (; body->steps.items[at].flow == FLOW_NEXT; at++)
        if (at - body->entry == MAX_MOVE_STEPS || !advance(body, at, &values))
            return false;
    if (!is_cheap(&body->steps.items[at]) || !is_as_at_entry(&values, needs))
        return false;
    *out = anchor_at(body->steps.items[at].address, true);
    out->stack_offset = -values.registers[register_stack_pointer()].displacement;
    return true;
}

bool anchor_stands_for_next(const struct body *body, uint32_t step, const struct needs *needs)
{
    struct values values;
    struct instruction in;

    if (step == STEP_NONE || needs->exact_place || !body->steps.items[step].can_be_probed ||
        !body_decode(body->elf, body->steps.items[step].address, &in) ||
        (in.has_memory && (in.memory.is_read || in.memory.is_written))) /* it may fault */
        return false;
    values_start(&values, in.address);
    return advance(body, step, &values) && is_as_at_entry(&values, needs);
}

static bool starts_over(const struct body *body, uint32_t at)
{
    unsigned calls = 0;

    for (; at < body->steps.count &&
           (body->steps.items[at].flow == FLOW_NEXT || body->steps.items[at].flow == FLOW_CALL);
         at++)
        calls += body->steps.items[at].flow == FLOW_CALL;
    return calls == 1 && at < body->steps.count && body->steps.items[at].flow == FLOW_JUMP &&
           body->steps.items[at].target_step == body->entry;
}

bool anchor_entry_after_stack_check(const struct body *body, struct anchor *out)
{
    uint32_t end = MIN(body->entry + MAX_STACK_CHECK_STEPS, body->steps.count);
    bool is_found = false;

    for (uint32_t at = body->entry; at < end; at++) {
        const struct step *step = &body->steps.items[at];
        struct instruction in;

        /* Once there is a frame, such a branch is to a panic that lies just before the restart. */
        if (!body_decode(body->elf, step->address, &in) ||
            in.writes & REGISTER_BIT(register_stack_pointer()))
            break;
        if (step->flow == FLOW_NEXT)
            continue;
        if (step->flow != FLOW_BRANCH || !starts_over(body, step->target_step))
            break;
        *out = anchor_at(step->address, true);
        out->condition = condition_opposite(step->condition);
        is_found = true;
    }
    return is_found;
}

static bool find_exit_value(const struct retreat *retreat, const struct values *values,
                            struct pid_value *out)
{
    const struct body_exit *exit = retreat->exit;
    struct instruction in;

    switch (exit->kind) {
    case EXIT_RETURN:
        *out = retreat->needs->result ? values->registers[register_return_value()]
                                      : (struct pid_value){0};
        /* Only the stack is sure to be in memory. */
        return !retreat->needs->result ||
               (out->size != 0 && (!out->is_loaded || out->base == register_stack_pointer()));
    case EXIT_TAIL_CALL:
    case EXIT_TAIL_SLOT:
        *out = values_of_address(values, exit->target);
        out->is_loaded = exit->kind == EXIT_TAIL_SLOT;
        return true;
    case EXIT_TAIL_COMPUTED:
        if (!body_decode(retreat->body->elf, retreat->body->steps.items[exit->step].address, &in))
            return false;
        *out = values_of_jump(values, &in);
        return out->size != 0;
    }
    return false;
}

/* Adds an anchor at a step after which the steps from `first` up to the exit are sure to run. */
static bool add_anchor(const struct retreat *retreat, uint32_t at, unsigned condition,
                       uint32_t first)
{
    const struct body *body = retreat->body;
    struct anchor anchor =
        anchor_at(body->steps.items[at].address, body->steps.items[at].is_emulated);
    const struct pid_value *stack;
    struct values values;
    struct instruction in;

    values_start(&values, anchor.address);
    for (uint32_t i = first; i < retreat->exit->step; i++) {
        if (!body_decode(body->elf, body->steps.items[i].address, &in) || in.may_take_long)
            return false;
        values_step(&values, &in);
    }
    stack = &values.registers[register_stack_pointer()];
    if (retreat->anchors->count == MAX_ANCHORS || !body->steps.items[at].can_be_probed ||
        (retreat->needs->memory && values.has_stored) || !value_is_register_plus_constant(stack) ||
        !find_exit_value(retreat, &values, &anchor.value))
        return false;
    anchor.condition = condition;
    anchor.stack_base = stack->base;
    anchor.stack_offset = stack->displacement + retreat->exit->frame_bytes;
    retreat->anchors->items[retreat->anchors->count++] = anchor;
    return true;
}

/* A probe in a loop would cost more than it saves. */
static bool add_cheap_anchor(const struct retreat *retreat, uint32_t at, unsigned condition,
                             uint32_t first)
{
    const struct step *step = &retreat->body->steps.items[at];

    return is_cheap(step) && (step->flow != FLOW_BRANCH || !body_step_repeats(retreat->body, at)) &&
           add_anchor(retreat, at, condition, first);
}

/* The callee's return then stands for the function's, as after a tail call. */
static bool add_call_anchor(const struct retreat *retreat, uint32_t at)
{
    const struct step *call = &retreat->body->steps.items[at];
    struct anchor *anchor = &retreat->anchors->items[retreat->anchors->count];
    const struct pid_value *result = &anchor->value;
    struct values values;

    if (!retreat->needs->may_leave_by_call || retreat->exit->kind != EXIT_RETURN ||
        !is_cheap(call) || !add_anchor(retreat, at, CONDITION_ALWAYS, at + 1))
        return false;
    if ((anchor->stack_base != register_stack_pointer() &&
         anchor->stack_base != register_frame_pointer()) ||
        (retreat->needs->result &&
         (!value_is_register_plus_constant(result) || result->base != register_return_value() ||
          result->displacement != 0)))
        return false;
    values_start(&values, call->address);
    anchor->value = values_of_address(&values, call->target);
    anchor->callee = call->target;
    anchor->call_bytes = call->length;
    return true;
}

static bool anchor_jumpers(const struct retreat *retreat, uint32_t at)
{
    const struct step *steps = retreat->body->steps.items;

    for (uint32_t i = steps[at].first_jumper; i != STEP_NONE; i = steps[i].next_jumper)
        if (steps[i].is_reachable && !add_cheap_anchor(retreat, i, steps[i].condition, at))
            return false;
    return true;
}

/* A signal handler may go on from there. */
static bool follows_trap(const struct body *body, uint32_t at)
{
    return at > 0 && body->steps.items[at - 1].flow == FLOW_TRAP &&
           body->steps.items[at - 1].is_reachable;
}

static bool retreat_from_exit(const struct retreat *retreat)
{
    const struct body *body = retreat->body;

    for (uint32_t at = retreat->exit->step; retreat->exit->step - at < MAX_MOVE_STEPS; at--) {
        const struct step *before;

        if (at == body->entry)
            return retreat->needs->may_share_entry && add_anchor(retreat, at, CONDITION_ALWAYS, at);
        if (body->steps.items[at].is_entrance || !anchor_jumpers(retreat, at))
            return false;
        if (body_step_before(body, at) == STEP_NONE)
            return !follows_trap(body, at);
        before = &body->steps.items[at - 1];
        if (before->flow == FLOW_BRANCH)
            return add_cheap_anchor(retreat, at - 1, condition_opposite(before->condition), at);
        if (before->flow == FLOW_CALL)
            return add_call_anchor(retreat, at - 1);
        if (before->flow != FLOW_NEXT || step_may_be_usdt(before) || before->is_in_rseq)
            return false;
        if (is_cheap(before))
            return add_anchor(retreat, at - 1, CONDITION_ALWAYS, at - 1);
    }
    return false;
}

/* An entrance can only bar the way, so far ones are sought only if there is one without them. */
static bool can_retreat(const struct retreat *retreat)
{
    if (!retreat_from_exit(retreat))
        return false;
    if (!entrances_complete(retreat->body))
        return true;
    retreat->anchors->count = 0;
    return retreat_from_exit(retreat);
}

bool anchor_exit(const struct body *body, const struct body_exit *exit, const struct needs *needs,
                 struct anchors *out)
{
    const struct step *step = &body->steps.items[exit->step];
    struct retreat retreat = {body, exit, needs, out};
    bool should_move = !step->can_be_probed || (!step->is_emulated && !needs->exact_place);

    out->count = 0;
    if (should_move && !body->is_wild && exit->condition == CONDITION_ALWAYS &&
        can_retreat(&retreat))
        return true;
    out->count = 0;
    return add_anchor(&retreat, exit->step, exit->condition, exit->step);
}
