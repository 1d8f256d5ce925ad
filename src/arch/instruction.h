/* Decodes machine code into the few facts that probing and patching need. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "arch/conditions.h"
#include "arch/registers.h"

enum {
    INSTRUCTION_MAX_BYTES = 15,
    INSTRUCTION_MAX_RELOCATED_BYTES = 32,
};

enum flow {
    FLOW_NEXT,
    FLOW_JUMP,          /* to `target` */
    FLOW_BRANCH,        /* to `target`, or to the next instruction */
    FLOW_CALL,          /* of `target` */
    FLOW_INDIRECT_JUMP, /* through a register or `memory` */
    FLOW_INDIRECT_CALL,
    FLOW_RETURN,
    FLOW_SYSTEM_CALL,
    FLOW_TRAP, /* does not go on: a breakpoint, or an undefined or privileged instruction */
};

/* The commonest operations, for following values. All others are OPERATION_OTHER. */
enum operation {
    OPERATION_OTHER,
    OPERATION_NOP,
    OPERATION_MOVE,         /* destination = source, `immediate` or *memory; or *memory = either */
    OPERATION_LOAD_ADDRESS, /* destination = the address of `memory` */
    OPERATION_ADD,          /* as a move, but adding */
    OPERATION_SUBTRACT,
    OPERATION_COMPARE,
    OPERATION_PUSH,  /* source */
    OPERATION_POP,   /* destination */
    OPERATION_LEAVE, /* the stack pointer = the frame pointer, which is then popped */
};

/* base + index * scale + displacement. One that is relative to the code is made absolute. */
struct memory_operand {
    int base;  /* or REGISTER_NONE */
    int index; /* or REGISTER_NONE */
    unsigned scale;
    int64_t displacement;
    unsigned size;
    bool is_read;
    bool is_written;
    bool is_code_relative;
    bool is_thread_local;
};

struct instruction {
    uint64_t address;
    unsigned length;
    enum flow flow;
    uint64_t target;
    unsigned condition; /* under which it jumps (arch/conditions.h); for most, CONDITION_ALWAYS */

    enum operation operation;
    unsigned operand_size; /* in bytes */
    int destination;       /* the first operand if it is a general register, or REGISTER_NONE */
    int source;            /* the second likewise, or the only one of a push, jump or call */
    bool has_immediate;
    int64_t immediate;
    bool has_memory; /* named by an operand; a push's own store does not count */
    struct memory_operand memory;

    uint32_t reads; /* a REGISTER_BIT for each general register, implied ones too */
    uint32_t writes;
    bool writes_memory; /* in any way */
    bool may_take_long; /* it repeats itself */

    /* providers/uprobe/hazards.h adds what depends on the kernel, the file and the process. */
    const char *hazard;   /* what it is, if a uprobe there would be refused or would do harm */
    bool can_be_probed;   /* it has no hazard */
    bool is_emulated;     /* and the kernel need not single-step it, which costs many times more */
    bool may_become_call; /* a nop that some kernels replace with a call, once it is probed */
};

/* `bytes` are those at `address`. False if they are no instruction. */
bool instruction_decode(const void *bytes, size_t available, uint64_t address,
                        struct instruction *out);

/* Twice as fast, but leaves out what it does to registers and memory. */
bool instruction_skim(const void *bytes, size_t available, uint64_t address,
                      struct instruction *out);

/*
 * Writes code for `new_address` that does what the instruction in `bytes` did in its own place,
 * and returns its length: 0 if it can't be moved, or not that far. A moved call still returns to
 * the old place, so that unwinders know the return address.
 */
size_t instruction_relocate(const struct instruction *instruction, const void *bytes,
                            uint64_t new_address, uint8_t out[INSTRUCTION_MAX_RELOCATED_BYTES]);

/* The same for an indirect jump, but the code pushes the jump's target instead of going there. */
size_t instruction_push_target(const struct instruction *instruction, const void *bytes,
                               uint64_t new_address, uint8_t out[INSTRUCTION_MAX_RELOCATED_BYTES]);
