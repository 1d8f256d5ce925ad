/* The x86-64 registers in a uprobe's context, and the System V calling convention. */
#include "arch/registers.h"

#include <asm/ptrace.h>
#include <assert.h>
#include <stddef.h>

#include "arch/x86_64/register_numbers.h"

static const int argument_registers[] = {X86_RDI, X86_RSI, X86_RDX, X86_RCX, X86_R8, X86_R9};

#define AT(member) offsetof(struct pt_regs, member)
static const unsigned context_offsets[] = {
    AT(rax), AT(rdx), AT(rcx), AT(rbx), AT(rsi), AT(rdi), AT(rbp), AT(rsp), AT(r8),
    AT(r9),  AT(r10), AT(r11), AT(r12), AT(r13), AT(r14), AT(r15), AT(rip),
};

int register_stack_pointer(void)
{
    return X86_RSP;
}

int register_frame_pointer(void)
{
    return X86_RBP;
}

int register_program_counter(void)
{
    return X86_RIP;
}

int register_return_value(void)
{
    return X86_RAX;
}

int register_of_argument(unsigned index)
{
    return index < COUNT_OF(argument_registers) ? argument_registers[index] : REGISTER_NONE;
}

const struct location *register_location(struct arena *arena, int number)
{
    assert(number >= 0 && (size_t)number < COUNT_OF(context_offsets));
    return location_context(arena, context_offsets[number]);
}

int register_at_context_offset(unsigned offset)
{
    for (size_t number = 0; number < COUNT_OF(context_offsets); number++)
        if (context_offsets[number] == offset)
            return number;
    return REGISTER_NONE;
}

const struct location *register_argument_location(struct arena *arena, unsigned index)
{
    if (index < COUNT_OF(argument_registers))
        return register_location(arena, argument_registers[index]);
    return register_stack_argument_location(arena, register_location(arena, X86_RSP),
                                            index - COUNT_OF(argument_registers));
}

const struct location *register_stack_argument_location(struct arena *arena,
                                                        const struct location *entry_stack_pointer,
                                                        unsigned word)
{
    return location_user(arena, entry_stack_pointer, 8 + 8 * (int64_t)word, 8, false);
}
