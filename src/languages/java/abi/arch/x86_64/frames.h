/* HotSpot's frames on x86-64, for the Java agent and for the BPF stack walker. */
#pragma once

#include "languages/java/abi/layout.h"

/* Words from a frame pointer. The first two hold for C frames too. */
enum java_frame_slot {
    JAVA_FRAME_RETURN_PC = 1,
    JAVA_FRAME_CALLER_FP = 0,
    JAVA_FRAME_CALLER_SP = -1, /* this and the rest are in an interpreted frame only */
    JAVA_FRAME_METHOD = -3,
    JAVA_FRAME_LOCALS = -7,
    JAVA_FRAME_BYTECODE = -8,
    JAVA_FRAME_BYTECODE_IN_JDK_8 = -7,
};

/* How many arguments of each kind are passed in registers, by Java and by C alike. */
enum {
    JAVA_WORD_REGISTERS = 6,
    JAVA_REAL_REGISTERS = 8,
};

/* What the stubs for C1's code are given, in HotSpot's numbers for r10, r11 and rax. */
enum {
    JAVA_STUB_TARGET_REGISTER = 10,
    JAVA_STUB_METHOD_REGISTER = 11,
    JAVA_STUB_FRAME_REGISTER = 0, /* at the entry: the bytes of the frame, without its link */
};

static inline struct java_caller machine_caller_of_c_frame(const void *frame)
{
    const uint64_t *slots = frame;

    return (struct java_caller){.pc = slots[JAVA_FRAME_RETURN_PC],
                                .sp = (uintptr_t)&slots[JAVA_FRAME_RETURN_PC + 1],
                                .fp = slots[JAVA_FRAME_CALLER_FP]};
}

static inline struct java_caller machine_caller_of_interpreted_frame(const void *frame,
                                                                     uint64_t bytecode)
{
    const uint64_t *slots = frame;

    return (struct java_caller){.pc = slots[JAVA_FRAME_RETURN_PC],
                                .sp = slots[JAVA_FRAME_CALLER_SP],
                                .fp = slots[JAVA_FRAME_CALLER_FP],
                                .method = slots[JAVA_FRAME_METHOD],
                                .bytecode = bytecode};
}
