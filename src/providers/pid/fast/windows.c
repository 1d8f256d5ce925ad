/*
 * An instruction that is too short for a jump is copied along with all that lead to it, back to
 * some that are long enough. Nothing leads to a function's first, so there the function runs on to
 * a longer one, whose trampoline takes back what it has done and starts over. A hop leaves a trace
 * in the process, so it is the last resort.
 */
#include "providers/pid/fast/windows.h"

#include <string.h>

#include "arch/scan.h"
#include "providers/pid/entrances.h"
#include "providers/pid/parts.h"

enum {
    MAX_DEPTH = 24,
    MAX_VISITS = 256,
    /* So that a probe among them always finds the same jumps as one at the entry. */
    MAX_PROLOGUE_STEPS = WINDOW_MAX_STEPS - MAX_DEPTH,
    MAX_PADDING_BYTES = 64,
    FUNCTION_ALIGNMENT = 16,
    MAX_NEIGHBOUR_BYTES = 4096,
    MAX_FUNCTIONS_SEARCHED = 1024,
};

struct search {
    struct patcher *patcher;
    const struct body *body;
    uint32_t needed_registers;
    struct window *window;
    unsigned visits;
    unsigned prologue_steps;
    bool starts_at_marker;
};

static bool ends_flow(enum flow flow)
{
    return flow == FLOW_RETURN || flow == FLOW_JUMP || flow == FLOW_INDIRECT_JUMP;
}

static bool has_name(struct elf_file *elf, uint64_t address)
{
    const struct symbol *symbol = elf_symbol_at(elf, address);

    return symbol && symbol->address == address;
}

static bool is_padding(const struct body *body, uint64_t address, struct instruction *in)
{
    uint32_t step = body_step_at(body, address);
    size_t size;
    const uint8_t *bytes = elf_bytes_at(body->elf, address, &size);

    if (!body_decode(body->elf, address, in) || trampoline_is_branch_mark(bytes, size) ||
        (in->operation != OPERATION_NOP && (in->flow != FLOW_TRAP || in->length > 1)))
        return false;
    if (step != STEP_NONE)
        return !body->is_wild && !body->steps.items[step].is_reachable;
    /* In a stripped file without unwind information, the next function could start with a nop. */
    return !elf_function_at(body->elf, address) && !elf_symbol_at(body->elf, address) &&
           (address % FUNCTION_ALIGNMENT != 0 ||
            elf_function_at(body->elf, body->parts.items[0].start));
}

/* Nothing may run into `start`. */
static uint64_t padding_end(const struct body *body, uint64_t start)
{
    uint64_t end = start;
    struct instruction in;

    while (end - start < MAX_PADDING_BYTES && is_padding(body, end, &in))
        end += in.length;
    return end;
}

/* An unwinder that finds a thread on the hop must take it for one at the instruction, or stop. */
static bool unwinds_alike(struct elf_file *elf, uint64_t padding, uint64_t address)
{
    struct unwind_rule here = elf_unwind_rule_at(elf, address);
    struct unwind_rule there = elf_unwind_rule_at(elf, padding);

    return !elf_function_at(elf, padding) || memcmp(&here, &there, sizeof(here)) == 0;
}

/* What is padding to one function may be code that another one runs, where they overlap. */
static bool has_code_in(const struct body *body, uint64_t start, uint64_t end)
{
    for (size_t i = vector_count_up_to(&body->steps, address, start - 1);
         i < body->steps.count && body->steps.items[i].address < end; i++)
        if (body->steps.items[i].is_reachable)
            return true;
    return false;
}

/* A return has no other room for its own jump than the padding after it, so that is taken last. */
static uint64_t claim_hop_after(const struct search *search, const struct body *owner,
                                const struct instruction *in, const struct instruction *last,
                                bool spares_returns)
{
    uint64_t start = last->address + last->length;
    uint64_t end = padding_end(owner, start);

    if (spares_returns && last->flow == FLOW_RETURN)
        start = last->address + TRAMPOLINE_JUMP_BYTES;
    return end > start && !has_code_in(search->body, start, end) &&
                   unwinds_alike(owner->elf, start, in->address)
               ? patcher_claim_hop(search->patcher, in, start, end)
               : 0;
}

/* Where the instruction that a hop follows may be. */
static struct code_range reach_of(const struct instruction *in)
{
    return (struct code_range){in->address -
                                   MIN(in->address, SCAN_SHORT_JUMP_REACH + MAX_PADDING_BYTES),
                               in->address + SCAN_SHORT_JUMP_REACH};
}

static uint64_t claim_hop_inside(const struct search *search, const struct body *body,
                                 const struct instruction *in, bool spares_returns)
{
    struct code_range reach = reach_of(in);
    struct instruction last;
    uint64_t hop = 0;

    for (size_t i = vector_count_up_to(&body->steps, address, reach.start);
         !hop && i < body->steps.count && body->steps.items[i].address < reach.end; i++)
        if (ends_flow(body->steps.items[i].flow) &&
            body_decode(body->elf, body->steps.items[i].address, &last))
            hop = claim_hop_after(search, body, in, &last, spares_returns);
    return hop;
}

static bool is_plain_function(struct elf_file *elf, const struct elf_function *function)
{
    return !function->lsda && !function->is_fragment &&
           function->end - function->start <= MAX_NEIGHBOUR_BYTES &&
           !parts_has_frame(elf, function->start);
}

/* Two functions unwind alike only where neither has a frame, or anything to clean up. */
static uint64_t claim_hop_in_neighbours(const struct search *search, const struct instruction *in)
{
    struct elf_file *elf = search->body->elf;
    const struct elf_function *own = elf_function_at(elf, in->address);
    struct code_range reach = reach_of(in);
    uint64_t hop = 0;

    if (!search->body->entrances || !own || own->lsda || parts_has_frame(elf, in->address))
        return 0;
    for (uint64_t at = reach.start; !hop && at < reach.end; at++) {
        const struct elf_function *neighbour = elf_function_at(elf, at);
        struct body body;

        if (!neighbour)
            continue;
        at = neighbour->end - 1;
        if (neighbour->start == own->start || !is_plain_function(elf, neighbour))
            continue;
        body_read(&body, elf, (struct code_range){neighbour->start, neighbour->end});
        entrances_add_foreign(search->body->entrances, &body);
        if (window_suits(&body) && window_is_called(&body))
            hop = claim_hop_inside(search, &body, in, false);
        body_close(&body);
    }
    return hop;
}

static uint64_t claim_hop(const struct search *search, const struct instruction *in,
                          bool spares_returns)
{
    const struct body *body = search->body;
    struct code_range reach = reach_of(in);
    struct code_range function;
    struct instruction last;
    uint64_t hop = claim_hop_inside(search, body, in, spares_returns);

    for (uint64_t at = reach.start; !hop && at < reach.end; at++) {
        if (!body_find_range(body->elf, at, &function))
            continue;
        at = MAX(at, function.end - 1);
        /* Some assembly runs on into the next function. A last call never returns. */
        if (function.end < reach.end &&
            padding_end(body, function.end) >= function.end + TRAMPOLINE_JUMP_BYTES &&
            body_decode_around(body->elf, function.start, function.end - 1, &last) &&
            (ends_flow(last.flow) || last.flow == FLOW_CALL))
            hop = claim_hop_after(search, body, in, &last, spares_returns);
    }
    return hop;
}

/* A thread that blocks in a system call may be unwound from there, and a trampoline can't be. */
static bool add_copy(struct search *search, uint32_t at, struct instruction *in)
{
    const struct body *body = search->body;
    const struct step *step = &body->steps.items[at];
    struct window *window = search->window;
    uint8_t moved[INSTRUCTION_MAX_RELOCATED_BYTES];
    size_t available;
    bool is_own_marker = search->starts_at_marker && window->copy_count == 0 && at != body->entry;

    if (++search->visits > MAX_VISITS || window->copy_count == WINDOW_MAX_STEPS ||
        !step->is_reachable || step->flow == FLOW_SYSTEM_CALL || step->flow == FLOW_TRAP ||
        step->is_in_rseq || (step_may_be_usdt(step) && !is_own_marker) ||
        !body_decode(body->elf, step->address, in) ||
        instruction_relocate(in, elf_bytes_at(body->elf, step->address, &available), step->address,
                             moved) == 0 ||
        !patcher_matches_file(search->patcher->module, step->address, step->length))
        return false;
    window->copies[window->copy_count++] = (struct patch_copy){step->address, at == body->entry};
    return true;
}

static bool add_jump(struct search *search, const struct instruction *in, struct patch_jump jump,
                     bool may_hop)
{
    uint64_t end = in->address + in->length;

    if (ends_flow(in->flow))
        end = padding_end(search->body, end);
    jump.address = in->address;
    if (!patcher_claim_jump(search->patcher, in->address, end) &&
        !(may_hop && in->length >= TRAMPOLINE_SHORT_JUMP_BYTES &&
          (jump.hop = claim_hop(search, in, true) ?: claim_hop(search, in, false) ?: claim_hop_in_neighbours(search, in))))
        return false;
    search->window->jumps[search->window->jump_count++] = jump;
    return true;
}

static bool uses_stack_guard(const struct body *body, uint32_t at, bool compares)
{
    struct instruction in;

    return body_decode(body->elf, body->steps.items[at].address, &in) &&
           prologue_reads_stack_guard(&in) && (in.operation != OPERATION_MOVE) == compares;
}

/* No computed goto leads to where the stack protector is set up, or past its check. */
static bool may_be_label(const struct body *body, uint32_t at)
{
    const struct step *step = &body->steps.items[at];

    if (!body_may_land_on(body, at))
        return false;
    if (at >= 2 && step[-1].flow == FLOW_BRANCH && uses_stack_guard(body, at - 2, true))
        return false;
    for (uint32_t i = body->entry; i < at; i++)
        if (body->steps.items[i].flow != FLOW_NEXT || uses_stack_guard(body, i, false))
            return true;
    return at < body->entry || !uses_stack_guard(body, at, false);
}

/* Whether the step can be reached other than from a step that could be copied. */
static bool has_other_way_in(const struct body *body, uint32_t at)
{
    const struct step *step = &body->steps.items[at];
    uint32_t before = body_step_before(body, at);

    return entrances_include(body, at) || step->starts_part || may_be_label(body, at) ||
           has_name(body->elf, step->address) ||
           (before != STEP_NONE && step[-1].flow != FLOW_NEXT && step[-1].flow != FLOW_BRANCH);
}

static bool is_only_reached_from(const struct body *body, uint32_t at, uint32_t from)
{
    if (at >= body->steps.count || has_other_way_in(body, at))
        return false;
    for (uint32_t i = body->steps.items[at].first_jumper; i != STEP_NONE;
         i = body->steps.items[i].next_jumper)
        if (i != from)
            return false;
    return body_step_before(body, at) == STEP_NONE || body_step_before(body, at) == from;
}

static bool run_on(struct search *search, uint32_t at, struct prologue prologue, unsigned depth,
                   bool may_hop)
{
    const struct body *body = search->body;
    const struct step *step = &body->steps.items[at];
    struct patch_jump jump = {.entry = depth ? body->steps.items[body->entry].address : 0,
                              .prologue = prologue};
    struct instruction in;

    search->prologue_steps = depth ? search->prologue_steps + 1 : 1;
    if (depth == MAX_DEPTH || search->prologue_steps > MAX_PROLOGUE_STEPS ||
        !add_copy(search, at, &in))
        return false;
    if (add_jump(search, &in, jump, may_hop))
        return true;
    if (!prologue_add(&prologue, &in))
        return false;
    if (step_is_direct_jump(step) &&
        !(is_only_reached_from(body, step->target_step, at) &&
          run_on(search, step->target_step, prologue, depth + 1, may_hop)))
        return false;
    return step->flow == FLOW_JUMP || (is_only_reached_from(body, at + 1, at) &&
                                       run_on(search, at + 1, prologue, depth + 1, may_hop));
}

bool window_is_called(const struct body *body)
{
    uint64_t start = body->steps.items[body->entry].address;
    const struct symbol *symbol = elf_symbol_at(body->elf, start);
    struct code_range range;

    return body_find_range(body->elf, start, &range) && range.start == start &&
           !parts_has_frame(body->elf, start) && !(symbol && strstr(symbol->name, ".cold"));
}

static bool cover(struct search *search, uint32_t at, unsigned depth, bool may_hop);

/* The depth also ends loops, in which a thread could stay for good without passing a jump. */
static bool try_to_cover(struct search *search, uint32_t at, unsigned depth, bool may_hop)
{
    const struct body *body = search->body;
    uint32_t before = body_step_before(body, at);
    struct instruction in;

    if (at == body->entry && window_is_called(body))
        return run_on(search, at, (struct prologue){search->needed_registers}, 0, may_hop);
    if (depth == MAX_DEPTH || !add_copy(search, at, &in))
        return false;
    if (add_jump(search, &in, (struct patch_jump){0}, may_hop))
        return true;
    if (has_other_way_in(body, at))
        return false;
    for (uint32_t i = body->steps.items[at].first_jumper; i != STEP_NONE;
         i = body->steps.items[i].next_jumper)
        if (!cover(search, i, depth + 1, may_hop))
            return false;
    return before == STEP_NONE || cover(search, before, depth + 1, may_hop);
}

static bool cover(struct search *search, uint32_t at, unsigned depth, bool may_hop)
{
    struct window *window = search->window;
    size_t copy_count = window->copy_count;
    size_t jump_count = window->jump_count;

    for (int hops = false; hops <= may_hop; hops++) {
        unsigned visits = search->visits;

        if (try_to_cover(search, at, depth, hops))
            return true;
        window->copy_count = copy_count;
        window->jump_count = jump_count;
        if (hops < may_hop)
            search->visits = visits;
    }
    return false;
}

/*
 * Code without unwind information has its own runtime, or is assembly. Both have signal handlers
 * that go by the address of the instruction that faulted. A debugger's hook must stay where
 * debuggers expect it.
 */
bool window_suits(const struct body *body)
{
    uint64_t start = body->parts.items[0].start;
    const struct symbol *hook = elf_find_export(body->elf, "_dl_debug_state");

    return (!body->is_wild || body->least_wild_frame > 0) && !body->is_broken &&
           elf_function_at(body->elf, start) && !(hook && hook->address == start);
}

bool window_find(struct patcher *patcher, const struct body *body, uint32_t step,
                 uint32_t needed_registers, struct window *out)
{
    struct search search = {patcher, body, needed_registers, out};

    out->copy_count = out->jump_count = 0;
    return step != STEP_NONE && cover(&search, step, 0, true);
}

/* A probe must have fired before a fault. What writes two registers may be a division. */
static bool may_fault(const struct instruction *in)
{
    int stack = register_stack_pointer();

    return __builtin_popcount(in->writes & ~REGISTER_BIT(stack)) > 1 ||
           (in->has_memory && (in->memory.is_read || in->memory.is_written) &&
            !in->memory.is_code_relative && in->memory.base != stack);
}

/* An exit may be anchored on an emulated step, and has to come after the marker. */
static bool may_pass(const struct body *body, uint32_t at, const struct needs *needs)
{
    const struct step *step = &body->steps.items[at];
    struct instruction in;

    return step->flow == FLOW_NEXT && !step->is_emulated && !step->is_in_rseq &&
           body_decode(body->elf, step->address, &in) && !in.may_take_long && !may_fault(&in) &&
           !(in.writes & needs->registers) && !(in.writes_memory && needs->memory);
}

static uint32_t cover_after(struct search *search, uint32_t nop, const struct needs *needs,
                            bool may_hop)
{
    const struct body *body = search->body;
    struct instruction in;

    for (uint32_t at = nop + 1; at - nop < MAX_DEPTH && is_only_reached_from(body, at, at - 1);
         at++) {
        search->window->copy_count = search->window->jump_count = 0;
        if (add_copy(search, at, &in) && add_jump(search, &in, (struct patch_jump){0}, may_hop))
            return at;
        if (!may_pass(body, at, needs))
            break;
    }
    return STEP_NONE;
}

/* A later step is best, as the nop then still runs, for any other tracer. */
uint32_t window_find_for_marker(struct patcher *patcher, const struct body *body, uint32_t nop,
                                const struct needs *needs, uint32_t needed_registers,
                                struct window *out)
{
    if (nop == STEP_NONE || !body->steps.items[nop].is_reachable ||
        !step_may_be_usdt(&body->steps.items[nop]))
        return STEP_NONE;
    for (int hops = false; hops <= true; hops++) {
        struct search forward = {patcher, body, needed_registers, out};
        struct search backward = {patcher, body, needed_registers, out, .starts_at_marker = true};
        uint32_t later = cover_after(&forward, nop, needs, hops);

        if (later != STEP_NONE)
            return later;
        out->copy_count = out->jump_count = 0;
        if (cover(&backward, nop, 0, hops))
            return nop;
    }
    return STEP_NONE;
}

/*
 * The kernel takes a breakpoint out of every process that has one there. So it is where a hop would
 * start, and no sonde's jump can have a byte of its distance.
 */
uint64_t window_claim_dead_place(struct patcher *patcher, const struct body *body)
{
    struct elf_functions functions = elf_functions(body->elf);
    size_t first = vector_count_up_to(&functions, start, body->parts.items[0].start);

    for (size_t i = 0; i < MIN(functions.count, (size_t)MAX_FUNCTIONS_SEARCHED); i++) {
        const struct elf_function *function = &functions.items[(first + i) % functions.count];
        uint64_t end = padding_end(body, function->end);
        uint64_t place = end - TRAMPOLINE_JUMP_BYTES;
        struct instruction in;

        if (place >= function->end + TRAMPOLINE_JUMP_BYTES &&
            body_decode_around(body->elf, function->start, function->end - 1, &in) &&
            ends_flow(in.flow) && body_decode(body->elf, place, &in) && in.can_be_probed &&
            patcher_claim_jump(patcher, place, end))
            return place;
    }
    return 0;
}

void window_add(struct patcher *patcher, const struct window *window)
{
    for (size_t i = 0; i < window->copy_count; i++)
        vector_push(&patcher->copies, window->copies[i]);
    for (size_t i = 0; i < window->jump_count; i++)
        vector_push(&patcher->jumps, window->jumps[i]);
}
