/* See captures.h. */
#include "providers/pid/replay/captures.h"

#include "abi/recorder_rings.h"

_Static_assert((int)TRAMPOLINE_MAX_CAPTURES <= RECORDER_ARGUMENTS, "a hit holds them all");

enum {
    MOST_FRAME_BYTES = 4096, /* below a frame pointer, where the frame's size is not known */
};

struct plan {
    struct arena *arena;
    struct unwind_rule rule;
    struct captures *captures;
};

static int register_of(const struct location *location)
{
    return location->kind == LOCATION_CONTEXT ? register_at_context_offset(location->value)
                                              : REGISTER_NONE;
}

static const struct location *capture(const struct plan *plan, struct capture wanted)
{
    struct captures *captures = plan->captures;

    if (captures->count == TRAMPOLINE_MAX_CAPTURES)
        return NULL;
    captures->items[captures->count] = wanted;
    return location_routine(plan->arena, "pid_captured",
                            location_constant(plan->arena, captures->count++), NULL);
}

/* The program itself never loads an argument, so only one in its frame is sure not to fault. */
static bool is_in_frame(const struct unwind_rule *rule, int base, int64_t offset)
{
    if (rule->kind == UNWIND_FP && base == register_frame_pointer())
        return offset >= -MOST_FRAME_BYTES && offset <= 0;
    return rule->kind == UNWIND_SP && base == register_stack_pointer() &&
           offset >= -TRAMPOLINE_RED_ZONE_BYTES &&
           offset <= rule->offset - (int64_t)sizeof(uint64_t);
}

static const struct location *capture_memory(const struct plan *plan, const struct location *load)
{
    const struct location *sum = load->operands[0];
    const struct location *word;

    if (sum->kind != LOCATION_ARITHMETIC || sum->value != BPF_ADD ||
        sum->operands[0]->kind != LOCATION_CONSTANT)
        return NULL;

    int base = register_of(sum->operands[1]);
    int64_t offset = sum->operands[0]->value;

    if (!is_in_frame(&plan->rule, base, offset) ||
        !(word = capture(plan, (struct capture){base, true, offset})))
        return NULL;
    return location_narrow(plan->arena, word, load->size, load->is_signed);
}

static const struct location *rewrite(const struct plan *plan, const struct location *location)
{
    struct location copy = *location;
    int number = register_of(location);

    if (location->kind == LOCATION_USER)
        return capture_memory(plan, location);
    if (location->kind == LOCATION_ROUTINE || number == register_program_counter() ||
        number == register_stack_pointer())
        return NULL;
    if (number != REGISTER_NONE)
        return capture(plan, (struct capture){number});
    for (size_t i = 0; i < LOCATION_MAX_OPERANDS && copy.operands[i]; i++)
        if (!(copy.operands[i] = rewrite(plan, copy.operands[i])))
            return NULL;
    return arena_copy(plan->arena, &copy, sizeof(copy));
}

const struct firing *captures_plan(struct arena *arena, const struct firing *firing,
                                   struct elf_file *elf, uint64_t address, struct captures *out)
{
    const struct plan plan = {arena, elf_unwind_rule_at(elf, address), out};
    struct firing replayed = *firing;

    replayed.guard = NULL;
    for (size_t i = 0; i < PROBE_ARGUMENT_COUNT; i++)
        if (firing->arguments[i] && !(replayed.arguments[i] = rewrite(&plan, firing->arguments[i])))
            return NULL;
    return arena_copy(arena, &replayed, sizeof(replayed));
}

static void note_needs(const struct location *location, struct needs *needs)
{
    if (!location)
        return;
    if (register_of(location) != REGISTER_NONE)
        needs->registers |= REGISTER_BIT(register_of(location));
    needs->exact_place |= register_of(location) == register_program_counter();
    needs->memory |= location->kind == LOCATION_USER;
    for (size_t i = 0; i < LOCATION_MAX_OPERANDS; i++)
        note_needs(location->operands[i], needs);
}

void captures_note_needs(const struct firing *firing, struct needs *needs)
{
    for (size_t i = 0; i < PROBE_ARGUMENT_COUNT; i++)
        note_needs(firing->arguments[i], needs);
}
