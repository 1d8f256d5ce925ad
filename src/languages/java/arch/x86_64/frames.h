/* What the stack walker needs to know of the code that C1 and C2 put around a method. */
#pragma once

#include "languages/java/abi/arch/x86_64/frames.h"

/* DWARF numbers. */
enum {
    JAVA_REGISTER_SITE_CALLER = 4, /* a site's second argument */
    JAVA_REGISTER_BYTECODE = 13,
};

/* How much of a compiled frame is on the stack. */
enum java_frame_part {
    JAVA_PART_WHOLE,
    JAVA_PART_WITHOUT_FP, /* it has its full size, but the caller's fp is still in the register */
    JAVA_PART_FP,         /* the return address and the caller's fp */
    JAVA_PART_RETURN,     /* the return address only */
    JAVA_PART_UNSURE,     /* whole, or else the return address only */
};

/*
 * Judges by the 8 bytes at an interrupted pc, and the byte before. A frame is built by
 * `push rbp; sub rsp, N` or `sub rsp, N; mov [rsp+N-8], rbp`, and taken down by
 * `add rsp, N; pop rbp; cmp rsp, [r15+POLL]; ja; ret`.
 */
static inline __attribute__((always_inline)) enum java_frame_part
java_frame_part(uint64_t code, uint8_t before, int is_in_prologue)
{
    const uint8_t push_fp = 0x55;
    const uint8_t pop_fp = 0x5d;
    const uint8_t ret = 0xc3;
    uint32_t three = code & 0xffffff;

    if ((uint8_t)code == pop_fp)
        return JAVA_PART_FP;
    if ((uint8_t)code == ret || three == 0xa73b49 || three == 0x673b49 ||
        ((uint16_t)code == 0x870f && (uint8_t)(code >> 48) == ret) ||
        (before == pop_fp && (uint32_t)code == 0x08578b4d))
        return JAVA_PART_RETURN;
    if (!is_in_prologue)
        return JAVA_PART_WHOLE;
    if (three == 0x6c8948 || three == 0xac8948)
        return JAVA_PART_WITHOUT_FP;
    if (three == 0xec8348 || three == 0xec8148 || three == 0xec8b48)
        return before == push_fp || before == 0xec ? JAVA_PART_FP : JAVA_PART_RETURN;
    /* The entry barrier of JDK 21 follows the frame: `cmp [r15+GUARD], N; jne`. */
    if (three == 0x7f8141 || ((uint16_t)code == 0x850f && before == 0))
        return JAVA_PART_WHOLE;
    return JAVA_PART_UNSURE;
}

/*
 * Where the call that returns to `pc` led, by the 16 bytes before that; or 0. Generated code calls
 * a stub with `call rel32`, or with `mov r10, imm64; call r10`.
 */
static inline __attribute__((always_inline)) uint64_t java_call_target(uint64_t pc,
                                                                       const uint64_t before[2])
{
    if ((before[0] >> 24 & 0xffff) == 0xba49 && before[1] >> 40 == 0xd2ff41)
        return before[0] >> 40 | before[1] << 24;
    return (before[1] >> 24 & 0xff) == 0xe8 ? pc + (int32_t)(before[1] >> 32) : 0;
}

/* In a reference of the generational ZGC, the address starts just above one set bit of 12 to 15. */
static inline __attribute__((always_inline)) uint64_t java_uncolour(uint64_t reference)
{
    const uint64_t extra_shifts = 0x300020100; /* a digit for each value of those bits */

    return reference >> (13 + (extra_shifts >> (reference >> 12 & 15) * 4 & 3));
}
