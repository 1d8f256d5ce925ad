/* The flags mean nothing at a call, so only the general registers and the stack are followed. */
#include "arch/prologue.h"

#include "arch/x86_64/register_numbers.h"

enum {
    WORD_BYTES = 8,
    RED_ZONE_BYTES = 128,
    STACK_GUARD_OFFSET = 0x28,
};

static bool grow_frame(struct prologue *prologue, int64_t bytes)
{
    if (bytes < 0 || bytes > UINT8_MAX - prologue->stack_depth)
        return false;
    prologue->stack_depth += bytes;
    return true;
}

static bool has_first_value(const struct prologue *prologue, int number)
{
    return number != REGISTER_NONE && number != X86_RSP &&
           !(prologue->written & REGISTER_BIT(number));
}

/* A store must stay within the function's own frame, and clear of what has been saved there. */
static bool add_store(struct prologue *prologue, int64_t depth, unsigned size, int source)
{
    if (depth < size || depth > UINT8_MAX || depth > prologue->stack_depth + RED_ZONE_BYTES)
        return false;
    for (int number = 0; number < REGISTER_LIMIT; number++)
        if (prologue->saved_at[number] && prologue->saved_at[number] > depth - size &&
            prologue->saved_at[number] - WORD_BYTES < depth)
            return false;
    if (size == WORD_BYTES && has_first_value(prologue, source) && !prologue->saved_at[source])
        prologue->saved_at[source] = depth;
    return true;
}

static int64_t depth_of(const struct prologue *prologue, const struct instruction *in)
{
    const struct memory_operand *memory = &in->memory;

    if (!in->has_memory || memory->index != REGISTER_NONE || memory->is_thread_local)
        return 0;
    if (memory->base == X86_RSP)
        return prologue->stack_depth - memory->displacement;
    return memory->base == X86_RBP && prologue->frame_pointer_depth
               ? prologue->frame_pointer_depth - memory->displacement
               : 0;
}

static uint32_t lost_registers(const struct prologue *prologue)
{
    uint32_t lost = prologue->written;

    for (int number = 0; number < REGISTER_LIMIT; number++)
        if (prologue->saved_at[number] || prologue->copied_to[number])
            lost &= ~REGISTER_BIT(number);
    return lost;
}

/* Copies are restored first and in any order, so one that holds another's has none of its own. */
static void add_writes(struct prologue *prologue, const struct instruction *in)
{
    bool copies = in->operation == OPERATION_MOVE && in->operand_size == WORD_BYTES &&
                  !in->has_memory && in->source != in->destination;

    for (int number = 0; number < REGISTER_LIMIT; number++)
        if (prologue->copied_to[number] &&
            (in->writes & REGISTER_BIT(prologue->copied_to[number] - 1)))
            prologue->copied_to[number] = 0;
    if (copies && has_first_value(prologue, in->source) && !prologue->copied_to[in->source] &&
        !prologue->copied_to[in->destination])
        prologue->copied_to[in->source] = in->destination + 1;
    if (in->writes & REGISTER_BIT(X86_RBP))
        prologue->frame_pointer_depth = copies && in->source == X86_RSP ? prologue->stack_depth : 0;
    prologue->written |= in->writes;
}

bool prologue_add(struct prologue *prologue, const struct instruction *in)
{
    if (in->operation == OPERATION_NOP || in->flow == FLOW_JUMP)
        return true;
    prologue->needed |= in->reads & ~prologue->written;
    if (in->flow == FLOW_BRANCH) {
        /* Memory may change before the second run, and the other way may need any register. */
        if (prologue->has_loaded)
            prologue->needed |= ~prologue->written;
        return true;
    }
    if (in->operation == OPERATION_PUSH)
        return !in->has_memory && in->operand_size == WORD_BYTES &&
               grow_frame(prologue, WORD_BYTES) &&
               add_store(prologue, prologue->stack_depth, WORD_BYTES, in->source);
    if (in->operation == OPERATION_SUBTRACT && in->destination == X86_RSP)
        return in->has_immediate && in->operand_size == WORD_BYTES &&
               grow_frame(prologue, in->immediate);
    if (in->writes_memory)
        return in->operation == OPERATION_MOVE &&
               add_store(prologue, depth_of(prologue, in), in->memory.size, in->source);
    if (in->flow != FLOW_NEXT || in->may_take_long || (in->writes & REGISTER_BIT(X86_RSP)) ||
        (in->destination == REGISTER_NONE && in->operation != OPERATION_COMPARE))
        return false;
    /* Likewise a conditional move may leave its register alone the second time. */
    if (prologue->has_loaded && in->operation == OPERATION_OTHER)
        prologue->needed |= in->writes & ~prologue->written;
    prologue->has_loaded |= in->has_memory && in->memory.is_read && depth_of(prologue, in) <= 0;
    add_writes(prologue, in);
    return !(lost_registers(prologue) & prologue->needed);
}

bool prologue_reads_stack_guard(const struct instruction *in)
{
    return in->has_memory && in->memory.is_thread_local && in->memory.is_read &&
           in->memory.base == REGISTER_NONE && in->memory.index == REGISTER_NONE &&
           in->memory.displacement == STACK_GUARD_OFFSET;
}
