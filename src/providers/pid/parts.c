/*
 * The compiler may have moved a function's unlikely blocks to a distant ".cold" part, which a
 * stripped file only shows as an unwind entry. So parts are found by following jumps.
 */
#include "providers/pid/parts.h"

#include <string.h>

#include "abi/arch/frames.h"

enum {
    MAX_PARTS = 64,
    NEIGHBOUR_BYTES = 4096,
    MAX_PART_BYTES = 16 << 20,
};

bool parts_frame_bytes(struct elf_file *elf, uint64_t address, int32_t *bytes)
{
    struct unwind_rule rule = elf_unwind_rule_at(elf, address);

    *bytes = rule.kind == UNWIND_SP ? rule.offset - ARCH_ENTRY_CFA_OFFSET : 0;
    return rule.kind == UNWIND_SP || rule.kind == UNWIND_UNKNOWN;
}

bool parts_has_frame(struct elf_file *elf, uint64_t address)
{
    int32_t bytes;

    return !parts_frame_bytes(elf, address, &bytes) || bytes != 0;
}

static void read_part(struct body *body, struct code_range range)
{
    size_t size;
    const uint8_t *bytes = elf_bytes_at(body->elf, range.start, &size);
    struct instruction in;

    size = bytes ? MIN(MIN(size, range.end - range.start), (size_t)MAX_PART_BYTES) : 0;
    vector_push(&body->parts, range);
    for (size_t at = 0; at == 0 || range.start + at < range.end; at += in.length) {
        struct step step = {range.start + at, .target_step = STEP_NONE, .first_jumper = STEP_NONE,
                            .starts_part = at == 0};

        if (at >= size || !instruction_skim(bytes + at, size - at, step.address, &in)) {
            step.flow = FLOW_TRAP;
            step.is_undecodable = true;
            vector_push(&body->steps, step);
            return;
        }
        step.target = in.target;
        step.length = in.length;
        step.flow = in.flow;
        step.condition = in.condition;
        step.is_in_rseq = elf_is_in_rseq(body->elf, step.address);
        /* Nothing is in the red zone yet where a function begins. */
        step.can_be_probed = in.can_be_probed && !step.is_in_rseq &&
                             (!in.may_become_call || (at == 0 && body->parts.count == 1));
        step.is_emulated = step.can_be_probed && in.is_emulated;
        step.is_nop = in.operation == OPERATION_NOP;
        vector_push(&body->steps, step);
    }
}

static bool jumps_back(const struct body *body, struct code_range range)
{
    struct body other = {.elf = body->elf};
    bool found = false;

    read_part(&other, range);
    vector_for_each(step, &other.steps)
        found |= step_is_direct_jump(step) && step->target > body->parts.items[0].start &&
                 step->target < body->parts.items[0].end;
    body_close(&other);
    return found;
}

static bool overlaps(const struct body *body, struct code_range range)
{
    for (size_t i = 0; i < body->parts.count; i++)
        if (range.start < body->parts.items[i].end && range.end > body->parts.items[i].start)
            return true;
    return false;
}

/*
 * GCC writes a cold part's unwind entry right after its function's, though their code is far apart.
 * So it does for a rarely used function that comes next, but a tail call of that is a plain jump to
 * its start.
 */
static bool is_written_as_part(const struct body *body, uint64_t from, uint64_t target,
                               const struct elf_function *part)
{
    const struct elf_function *own = elf_function_at(body->elf, body->parts.items[0].start);
    struct cfi_region frames = elf_frames(body->elf);
    uint64_t offset = own ? own->fde : 0;
    struct cfi_entry entry;
    struct instruction in;

    if (!own || (part->start >= own->start && part->start < own->end + NEIGHBOUR_BYTES) ||
        !cfi_next_entry(&frames, &offset, &entry) || !cfi_next_entry(&frames, &offset, &entry) ||
        entry.start != part->start)
        return false;
    return target != part->start || (body_decode(body->elf, from, &in) && in.flow == FLOW_BRANCH);
}

/* Whether the code that is reached from `from` is the function's own, and no other function. */
static bool find_split_part(const struct body *body, uint64_t from, uint64_t target,
                            struct code_range *out)
{
    const struct symbol *symbol = elf_symbol_at(body->elf, target);
    const struct elf_function *unwound = elf_function_at(body->elf, target);

    if (!body_find_range(body->elf, target, out) || overlaps(body, *out))
        return false;
    if (symbol)
        return strstr(symbol->name, ".cold") != NULL;
    if (body_stub_slot(body->elf, target))
        return false;
    return unwound->is_fragment || parts_has_frame(body->elf, from) ||
           is_written_as_part(body, from, target, unwound) || jumps_back(body, *out);
}

static void follow_jump(struct body *body, uint64_t from, uint64_t target)
{
    struct code_range range;

    if (body_holds(body, target) || !find_split_part(body, from, target, &range))
        return;
    if (body->parts.count == MAX_PARTS)
        body->is_broken = true;
    else
        read_part(body, range);
}

void parts_read(struct body *body, struct code_range range, struct addresses *cases)
{
    read_part(body, range);
    for (size_t i = 0; i < body->steps.count; i++) {
        struct step step = body->steps.items[i];
        size_t first_case = cases->count;
        size_t sure_count;

        if (step_is_direct_jump(&step))
            follow_jump(body, step.address, step.target);
        if (step.flow != FLOW_INDIRECT_JUMP || !switch_read(body, i, cases, &sure_count))
            continue;
        body->steps.items[i].is_switch = true;
        for (size_t j = 0; j < sure_count; j++)
            follow_jump(body, step.address, cases->items[first_case + j]);
    }
}
