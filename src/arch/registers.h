/* Where a uprobe's program finds the registers, and what the C calling convention puts in them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"
#include "dlang/location.h"

/* General registers have their DWARF numbers, which are below this. */
enum {
    REGISTER_LIMIT = 32,
    REGISTER_NONE = -1,
};

#define REGISTER_BIT(number) (UINT32_C(1) << (number))

int register_stack_pointer(void);
int register_frame_pointer(void);
int register_program_counter(void);
int register_return_value(void);

/* The register of an integer or pointer argument, or REGISTER_NONE if it is on the stack. */
int register_of_argument(unsigned index);

const struct location *register_location(struct arena *arena, int number);
int register_at_context_offset(unsigned offset); /* the reverse, or REGISTER_NONE */

/* An integer or pointer argument, at a function's first instruction. */
const struct location *register_argument_location(struct arena *arena, unsigned index);

/*
 * The word of the stack arguments with this index, given the stack pointer as it was at the
 * function's first instruction.
 */
const struct location *register_stack_argument_location(struct arena *arena,
                                                        const struct location *entry_stack_pointer,
                                                        unsigned word);

/*
 * Reads an assembler operand as USDT notes hold them, such as "%eax", "$5" or "-8(%rbp,%rax,4)",
 * as `size` bytes. `find_symbol` gives a symbol's distance from the probed instruction.
 */
struct operand_symbols {
    bool (*find_symbol)(void *context, const char *name, int64_t *distance);
    void *context;

    /* The distance of a thread-local variable from the aligned end of the program's block. */
    bool (*find_thread_local)(void *context, const char *name, int64_t *distance);
    const struct location *thread_pointer;
};

/* NULL if it is not understood, or is a register that BPF can't read. */
const struct location *register_operand_location(struct arena *arena, const char *operand,
                                                 unsigned size, bool is_signed,
                                                 const struct operand_symbols *symbols);
