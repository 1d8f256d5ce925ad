/* A condition is the low four bits of a jcc opcode, of which the lowest negates it. */
#pragma once

#include <stdbool.h>

enum {
    CONDITION_ALWAYS = 16,
    CONDITION_BITS = 5,
    ARCH_SAVED_FLAGS_OFFSET = 18 * 8, /* in struct pt_regs */
};

static inline __attribute__((always_inline)) unsigned condition_opposite(unsigned condition)
{
    return condition ^ 1;
}

static inline __attribute__((always_inline)) bool condition_holds(unsigned condition,
                                                                  unsigned long long flags)
{
    /* Carry, parity, zero and sign stay in place. Overflow goes to bit 3, and "less" to bit 1. */
    unsigned facts = (flags & 0xc5) | (flags >> 8 & 8) | ((flags >> 6 ^ flags >> 10) & 2);
    /* A byte for each of o, b, e, be, s, p, l and le, with the facts that make it true. */
    const unsigned long long causes = 0x4202048041400108ULL;

    return condition == CONDITION_ALWAYS ||
           ((causes >> (condition >> 1 & 7) * 8 & facts) != 0) != (condition & 1);
}
