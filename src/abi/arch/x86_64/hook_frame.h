/* What a hook finds of the code that a trampoline has interrupted (src/arch/trampoline.h). */
#pragma once

#include <stdint.h>

/* It ends where the stack pointer was. */
struct hook_frame {
    uint64_t result;
    uint64_t third_argument;
    uint64_t second_argument;
    uint64_t first_argument;
    uint64_t target; /* of the instruction, if it is an indirect jump that can push that; else 0 */
    uint64_t flags;
    uint8_t red_zone[128];
};

/* All that is saved for a hook that has no frame. */
struct hook_registers {
    uint64_t result;
    uint64_t third_argument;
    uint64_t second_argument;
    uint64_t first_argument;
};

static inline const struct hook_registers *hook_registers_at(const uint64_t *stack)
{
    return (const struct hook_registers *)stack - 1;
}

/* Unlike a load through it, this can't fault in a thread that has no storage yet. */
static inline uint64_t hook_thread_pointer(void)
{
    uint64_t pointer;

    __asm__ volatile("rdfsbase %0" : "=r"(pointer));
    return pointer;
}
