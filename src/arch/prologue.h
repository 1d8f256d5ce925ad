/*
 * What a function's first instructions have done, as long as it can be taken back: the arguments
 * can be had again, and running those instructions once more gives the same result.
 */
#pragma once

#include "arch/instruction.h"

/* A zeroed one is for a function that has just been called. Sets have a REGISTER_BIT for each. */
struct prologue {
    uint32_t read;
    uint32_t written;
    uint8_t frame_bytes;
    bool has_loaded;
    uint8_t pushed_at[REGISTER_LIMIT]; /* the frame's size after it was saved, or 0 */
};

/* Adds the next instruction that runs. False if there is no way back from after it. */
bool prologue_add(struct prologue *prologue, const struct instruction *instruction);
