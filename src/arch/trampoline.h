/* The instructions that trampolines are made of, apart from relocated ones. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "arch/prologue.h"
#include "base/text.h"

enum {
    TRAMPOLINE_JUMP_BYTES = 5,
    TRAMPOLINE_SHORT_JUMP_BYTES = 2,
    TRAMPOLINE_RED_ZONE_BYTES = 128,
    TRAMPOLINE_MAX_CAPTURES = 6,
};

/* Code that is being written for an address in a process. */
struct code {
    uint64_t address;
    struct text bytes;
};

static inline uint64_t code_here(const struct code *code)
{
    return code->address + code->bytes.length;
}

/* A register other than the stack pointer, or the word at an offset from any. */
struct capture {
    int base;
    bool is_loaded;
    int32_t offset;
};

struct captures {
    struct capture items[TRAMPOLINE_MAX_CAPTURES];
    size_t count;
};

/* A call of hook(first, second, the stack pointer), which must itself save every register. */
struct trampoline_call {
    uint64_t hook;
    uint64_t first;
    uint32_t second;
    bool saves_hook_frame; /* for the hook to read (agents/arch), with its later parameters */
    /* Unless NULL, the hook finds these in place of the arguments, and another stack pointer. */
    const struct captures *captures;
};

/* Each is false if the jump can't reach. */
bool trampoline_encode_jump(uint8_t *out, uint64_t from, uint64_t to);
bool trampoline_encode_short_jump(uint8_t *out, uint64_t from, uint64_t to);
bool trampoline_append_jump(struct code *code, uint64_t to);

/* Where a jump of either size at `from` leads, or 0 if the bytes are something else. */
uint64_t trampoline_jump_target(const uint8_t bytes[TRAMPOLINE_JUMP_BYTES], uint64_t from);
bool trampoline_is_jump(const uint8_t *bytes); /* of the full size */

/* Whether the instruction marks where an indirect branch may land, so that it has to stay. */
bool trampoline_is_branch_mark(const uint8_t *bytes, size_t size);

/* Appends what restores the registers and the stack pointer that the function was called with. */
void trampoline_append_rewind(struct code *code, const struct prologue *prologue);

/*
 * Appends a call that will be at `from`, in front of the instruction in `bytes`. Without a hook
 * frame it is only for an entry or a return, where neither the flags nor the red zone are in use.
 */
void trampoline_append_call(struct text *code, uint64_t from, const struct trampoline_call *call,
                            const struct instruction *instruction, const void *bytes);

/* Whether hook_thread_pointer() works on this machine. */
bool trampoline_can_read_thread_pointer(void);

void trampoline_append_nop(struct text *code); /* the shortest */
