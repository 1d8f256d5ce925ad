/*
 * What a function's first instructions have done, as long as it can be taken back: the registers
 * that matter can be had again, and running those instructions once more gives the same result.
 */
#pragma once

#include "arch/instruction.h"

/*
 * A zeroed one is for a function that has just been called. Sets have a REGISTER_BIT for each.
 * Depths are in bytes below where the stack pointer was then, and 0 stands for none.
 */
struct prologue {
    uint32_t needed; /* as they were at the call: by those instructions, or by whoever asks */
    uint32_t written;
    uint8_t stack_depth;
    uint8_t frame_pointer_depth;
    bool has_loaded;
    uint8_t saved_at[REGISTER_LIMIT];  /* the depth of its first value */
    uint8_t copied_to[REGISTER_LIMIT]; /* 1 + a register that has its first value, or 0 */
};

/* Adds the next instruction that runs. False if there is no way back from after it. */
bool prologue_add(struct prologue *prologue, const struct instruction *instruction);

/* Whether it reads the word that the compiler's stack protector puts in a frame, and checks. */
bool prologue_reads_stack_guard(const struct instruction *instruction);
