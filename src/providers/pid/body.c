/* Links a function's steps, finds which can be reached, and from those its exits. */
#include "providers/pid/body.h"

#include "base/memory.h"
#include "elf/runtime_tables.h"
#include "providers/pid/parts.h"

struct step_list {
    VECTOR_OF(uint32_t);
};

bool body_find_range(struct elf_file *elf, uint64_t address, struct code_range *out)
{
    const struct symbol *symbol = elf_symbol_at(elf, address);
    const struct elf_function *unwound;

    if (!elf_is_code(elf, address))
        return false;
    if (symbol && symbol->size > 0 && symbol->kind != SYMBOL_DATA) {
        *out = (struct code_range){symbol->address, symbol->address + symbol->size};
    } else if ((unwound = elf_function_at(elf, address))) {
        *out = (struct code_range){unwound->start, unwound->end};
    } else {
        return false;
    }
    return elf_is_code(elf, out->start) && out->end > out->start;
}

bool body_decode(struct elf_file *elf, uint64_t address, struct instruction *out)
{
    size_t available;
    const uint8_t *bytes = elf_bytes_at(elf, address, &available);

    return bytes && instruction_decode(bytes, available, address, out);
}

bool body_decode_around(struct elf_file *elf, uint64_t start, uint64_t address,
                        struct instruction *out)
{
    size_t size;
    const uint8_t *bytes = elf_bytes_at(elf, start, &size);

    for (size_t at = 0;
         bytes && at < size && instruction_skim(bytes + at, size - at, start + at, out);
         at += out->length)
        if (address < out->address + out->length)
            return body_decode(elf, out->address, out);
    return false;
}

void body_avoid_calls(struct body *body)
{
    vector_for_each(step, &body->steps)
        if (step->flow == FLOW_CALL || step->flow == FLOW_INDIRECT_CALL)
            step->can_be_probed = step->is_emulated = false;
}

bool body_holds(const struct body *body, uint64_t address)
{
    for (size_t i = 0; i < body->parts.count; i++)
        if (address >= body->parts.items[i].start && address < body->parts.items[i].end)
            return true;
    return false;
}

static bool goes_on(const struct step *step)
{
    return step->flow != FLOW_JUMP && step->flow != FLOW_INDIRECT_JUMP &&
           step->flow != FLOW_RETURN && step->flow != FLOW_TRAP && !step->never_returns;
}

uint64_t body_stub_slot(struct elf_file *elf, uint64_t address)
{
    struct instruction in;

    if (!body_decode(elf, address, &in) ||
        (in.operation == OPERATION_NOP && !body_decode(elf, address + in.length, &in)))
        return 0;
    if (in.flow != FLOW_INDIRECT_JUMP || !in.has_memory || !in.memory.is_code_relative ||
        elf_symbol_at(elf, address))
        return 0;
    return in.memory.displacement;
}

static int compare_steps(const void *left, const void *right)
{
    const struct step *a = left;
    const struct step *b = right;

    return ORDER(a->address, b->address);
}

uint32_t body_step_at(const struct body *body, uint64_t address)
{
    const struct step *found = bsearch(&(struct step){address}, body->steps.items,
                                       body->steps.count, sizeof(struct step), compare_steps);

    return found ? found - body->steps.items : STEP_NONE;
}

static uint32_t step_after(const struct body *body, uint32_t step)
{
    if (!goes_on(&body->steps.items[step]) || step + 1 == body->steps.count ||
        body->steps.items[step + 1].starts_part)
        return STEP_NONE;
    return step + 1;
}

uint32_t body_step_before(const struct body *body, uint32_t step)
{
    if (step == 0 || step_after(body, step - 1) != step ||
        !body->steps.items[step - 1].is_reachable)
        return STEP_NONE;
    return step - 1;
}

static void link_jumps(struct body *body)
{
    vector_for_each(step, &body->steps) {
        if (!step_is_direct_jump(step) || !body_holds(body, step->target))
            continue;
        step->target_step = body_step_at(body, step->target);
        if (step->target_step == STEP_NONE) {
            body->is_wild = true; /* old C libraries jump over a lock prefix */
            body->least_wild_frame = 0;
            continue;
        }
        step->next_jumper = body->steps.items[step->target_step].first_jumper;
        body->steps.items[step->target_step].first_jumper = step - body->steps.items;
    }
}

void body_add_entrance(struct body *body, uint32_t entrance)
{
    struct step_list pending = {0};

    if (entrance == STEP_NONE)
        return;
    body->steps.items[entrance].is_entrance = true;
    vector_push(&pending, entrance);
    while (pending.count > 0) {
        uint32_t at = pending.items[--pending.count];

        for (; at != STEP_NONE && !body->steps.items[at].is_reachable; at = step_after(body, at)) {
            body->steps.items[at].is_reachable = true;
            vector_push(&pending, body->steps.items[at].target_step);
        }
    }
    vector_close(&pending);
}

static void note_computed_jump(struct body *body, uint64_t address)
{
    int32_t bytes;

    body->is_wild |= parts_has_frame(body->elf, address);
    if (parts_frame_bytes(body->elf, address, &bytes))
        body->least_wild_frame = MIN(body->least_wild_frame, bytes);
    else if (elf_unwind_rule_at(body->elf, address).kind != UNWIND_FP)
        body->least_wild_frame = 0;
}

bool body_may_land_on(const struct body *body, uint32_t step)
{
    int32_t bytes;

    return body->is_wild &&
           (!parts_frame_bytes(body->elf, body->steps.items[step].address, &bytes) ||
            bytes >= body->least_wild_frame);
}

/*
 * Code that nothing leads to is a landing pad or the target of a computed jump, if the function
 * has either. Otherwise it is data, which must not get a breakpoint.
 */
static void add_hidden_entrances(struct body *body)
{
    const struct elf_function *unwound = elf_function_at(body->elf, body->parts.items[0].start);
    bool has_landing_pads = unwound && unwound->lsda;
    bool has_computed_jump = false;

    vector_for_each(step, &body->steps) {
        if (step->flow == FLOW_INDIRECT_JUMP && !step->is_switch) {
            has_computed_jump = true;
            note_computed_jump(body, step->address);
        }
        has_landing_pads |= step->is_switch; /* in case a table was read too short */
    }
    if (!has_landing_pads && !has_computed_jump && !body->is_wild)
        return;
    vector_for_each(step, &body->steps) {
        if (step->is_reachable || step->is_nop || step->flow == FLOW_TRAP)
            continue;
        body->is_wild |= has_computed_jump && !has_landing_pads;
        body_add_entrance(body, step - body->steps.items);
    }
}

static void add_tail_call(struct body *body, uint32_t step, unsigned condition, uint64_t target)
{
    struct body_exit exit = {EXIT_TAIL_CALL, step, condition, target};
    uint64_t slot = body_stub_slot(body->elf, target);

    if (slot) {
        exit.kind = EXIT_TAIL_SLOT;
        exit.target = slot;
    }
    if (parts_frame_bytes(body->elf, body->steps.items[step].address, &exit.frame_bytes))
        vector_push(&body->exits, exit);
}

static void add_indirect_exit(struct body *body, uint32_t step)
{
    struct body_exit exit = {EXIT_TAIL_COMPUTED, step, CONDITION_ALWAYS};
    struct instruction in;

    if (!body_decode(body->elf, body->steps.items[step].address, &in) ||
        parts_has_frame(body->elf, in.address))
        return;
    if (in.has_memory && in.memory.is_code_relative) {
        exit.kind = EXIT_TAIL_SLOT;
        exit.target = in.memory.displacement;
    }
    vector_push(&body->exits, exit);
}

/* Assembly such as __memcpy_chk runs on into the next function. A last call never returns. */
static void add_run_off(struct body *body, uint32_t last)
{
    uint64_t target = body->steps.items[last].address + body->steps.items[last].length;
    const struct step *step;
    struct instruction in;

    while (body->steps.items[last].is_nop && body_step_before(body, last) != STEP_NONE &&
           body->steps.items[last].first_jumper == STEP_NONE)
        last--;
    step = &body->steps.items[last];
    while (body_decode(body->elf, target, &in) && in.operation == OPERATION_NOP &&
           !elf_function_at(body->elf, target))
        target += in.length;
    if (parts_has_frame(body->elf, step->address) || step->is_nop)
        return;
    if (step->flow == FLOW_BRANCH)
        add_tail_call(body, last, condition_opposite(step->condition), target);
    else if (step->flow == FLOW_NEXT)
        add_tail_call(body, last, CONDITION_ALWAYS, target);
}

static void find_exits(struct body *body)
{
    for (uint32_t i = 0; i < body->steps.count; i++) {
        const struct step *step = &body->steps.items[i];

        if (!step->is_reachable)
            continue;
        body->is_broken |= step->is_undecodable;
        if (step->flow == FLOW_RETURN)
            vector_push(&body->exits, {EXIT_RETURN, i, CONDITION_ALWAYS});
        else if (step_is_direct_jump(step) && !body_holds(body, step->target))
            add_tail_call(body, i, step->condition, step->target);
        else if (step->flow == FLOW_INDIRECT_JUMP && !step->is_switch)
            add_indirect_exit(body, i);
        if (goes_on(step) && step->address + step->length == body->parts.items[0].end)
            add_run_off(body, i);
    }
}

void body_read(struct body *body, struct elf_file *elf, struct code_range range)
{
    struct addresses cases = {0};

    *body = (struct body){.elf = elf, .least_wild_frame = INT32_MAX};
    parts_read(body, range, &cases);
    if (body->parts.count > 1)
        vector_sort(&body->steps, compare_steps);
    link_jumps(body);
    body->entry = body_step_at(body, range.start);
    body_add_entrance(body, body->entry);
    vector_for_each(address, &cases)
        body_add_entrance(body, body_step_at(body, *address));
    vector_close(&cases);
    body_add_entrance(body, body_step_at(body, elf_landing_pad(elf, range.start)));
    add_hidden_entrances(body);
    find_exits(body);
}

static void push_successors(const struct body *body, uint32_t step, struct step_list *out)
{
    vector_push(out, step_after(body, step));
    vector_push(out, body->steps.items[step].target_step);
    for (uint32_t i = 0; body->steps.items[step].is_switch && i < body->steps.count; i++)
        if (body->steps.items[i].is_entrance && i != body->entry)
            vector_push(out, i);
}

bool body_step_repeats(const struct body *body, uint32_t step)
{
    bool *is_seen = memory_alloc(body->steps.count);
    struct step_list pending = {0};
    bool repeats;

    push_successors(body, step, &pending);
    while (pending.count > 0 && !is_seen[step]) {
        uint32_t at = pending.items[--pending.count];

        if (at != STEP_NONE && !is_seen[at]) {
            is_seen[at] = true;
            push_successors(body, at, &pending);
        }
    }
    repeats = is_seen[step];
    vector_close(&pending);
    free(is_seen);
    return repeats;
}

void body_close(struct body *body)
{
    vector_close(&body->parts);
    vector_close(&body->steps);
    vector_close(&body->exits);
}
