/* The flags mean nothing at a call, so only the general registers and the stack are followed. */
#include "arch/prologue.h"

#include "arch/x86_64/register_numbers.h"

enum {
    MAX_FRAME_BYTES = 248,
    ARGUMENTS = REGISTER_BIT(X86_RDI) | REGISTER_BIT(X86_RSI) | REGISTER_BIT(X86_RDX) |
                REGISTER_BIT(X86_RCX) | REGISTER_BIT(X86_R8) | REGISTER_BIT(X86_R9),
};

static bool grow_frame(struct prologue *prologue, int64_t bytes)
{
    if (bytes < 0 || bytes > MAX_FRAME_BYTES - prologue->frame_bytes)
        return false;
    prologue->frame_bytes += bytes;
    return true;
}

static bool add_push(struct prologue *prologue, const struct instruction *in)
{
    if (in->source == REGISTER_NONE || in->source == X86_RSP ||
        in->operand_size != sizeof(uint64_t) || !grow_frame(prologue, sizeof(uint64_t)))
        return false;
    if (!(prologue->written & REGISTER_BIT(in->source)) && !prologue->pushed_at[in->source])
        prologue->pushed_at[in->source] = prologue->frame_bytes;
    return true;
}

static uint32_t unsaved(const struct prologue *prologue, uint32_t registers)
{
    for (int number = 0; number < REGISTER_LIMIT; number++)
        if (prologue->pushed_at[number])
            registers &= ~REGISTER_BIT(number);
    return registers;
}

bool prologue_add(struct prologue *prologue, const struct instruction *in)
{
    if (in->operation == OPERATION_NOP || in->flow == FLOW_JUMP)
        return true;
    /* Memory may change meanwhile, and the other way may need a register that this one has not. */
    if (in->flow == FLOW_BRANCH)
        return !(prologue->has_loaded && unsaved(prologue, prologue->written));
    if (in->operation == OPERATION_PUSH)
        return add_push(prologue, in);
    if (in->operation == OPERATION_SUBTRACT && in->destination == X86_RSP)
        return in->has_immediate && in->operand_size == sizeof(uint64_t) &&
               grow_frame(prologue, in->immediate);
    if (in->flow != FLOW_NEXT || in->writes_memory || in->may_take_long ||
        (in->destination == REGISTER_NONE && in->operation != OPERATION_COMPARE))
        return false;
    prologue->has_loaded |= in->has_memory && in->memory.is_read;
    prologue->read |= in->reads & ~prologue->written;
    prologue->written |= in->writes;
    return !(unsaved(prologue, in->writes) & (prologue->read | ARGUMENTS | REGISTER_BIT(X86_RSP)));
}
