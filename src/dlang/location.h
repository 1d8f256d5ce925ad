/*
 * Where a value is when a probe fires: a small expression that a provider builds and the generator
 * turns into loads. Every location yields 64 bits. A read that fails yields 0, and faults the
 * clauses that use the argument.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"

enum location_kind {
    LOCATION_CONSTANT,
    LOCATION_CONTEXT,      /* the 8 bytes at offset `value` of the program's context */
    LOCATION_WORKSPACE,    /* the same, of the workspace, where a guard or a feeder has put them */
    LOCATION_SITE_DATA,    /* struct site's data */
    LOCATION_CURRENT_TASK, /* the address of the current task_struct */
    LOCATION_KERNEL,       /* `size` bytes at the kernel address operands[0] */
    LOCATION_USER,         /* `size` bytes at the user address operands[0] */
    LOCATION_FIELD,  /* `size` bytes at offset `value` of operands[0], a pointer that BPF can follow
                      */
    LOCATION_NARROW, /* the low `size` bytes of operands[0] */
    LOCATION_ARITHMETIC, /* operands[0] and [1] under the BPF_ALU operation `value` */
    LOCATION_TEST,       /* 1 if the BPF_JMP condition `value` holds for operands[0] and [1] */
    LOCATION_CHOICE,     /* operands[0] ? operands[1] : operands[2] */
    LOCATION_ROUTINE,    /* what a library routine returns for the operands (bpf/routine.h) */
};

enum {
    LOCATION_MAX_OPERANDS = 4,
};

struct location {
    enum location_kind kind;
    int64_t value;
    unsigned size; /* 1, 2, 4 or 8 */
    bool is_signed;
    const char *routine;
    const struct location *operands[LOCATION_MAX_OPERANDS];
};

const struct location *location_constant(struct arena *arena, int64_t value);
const struct location *location_context(struct arena *arena, unsigned offset);
const struct location *location_workspace(struct arena *arena, unsigned offset);
const struct location *location_site_data(struct arena *arena);
const struct location *location_current_task(struct arena *arena);
const struct location *location_kernel(struct arena *arena, const struct location *base,
                                       int64_t offset, unsigned size, bool is_signed);
const struct location *location_user(struct arena *arena, const struct location *base,
                                     int64_t offset, unsigned size, bool is_signed);

/* `base` is the current task, or a pointer whose type the verifier knows. It costs no helper call.
 */
const struct location *location_field(struct arena *arena, const struct location *base,
                                      int64_t offset, unsigned size);
const struct location *location_narrow(struct arena *arena, const struct location *value,
                                       unsigned size, bool is_signed);
const struct location *location_add(struct arena *arena, const struct location *base,
                                    int64_t offset);
const struct location *location_arithmetic(struct arena *arena, const struct location *left,
                                           unsigned bpf_operation, const struct location *right);
const struct location *location_test(struct arena *arena, const struct location *left,
                                     unsigned bpf_condition, const struct location *right);
const struct location *location_choice(struct arena *arena, const struct location *condition,
                                       const struct location *then,
                                       const struct location *otherwise);

/* Up to LOCATION_MAX_OPERANDS operands, and then NULL. */
const struct location *location_routine(struct arena *arena, const char *name, ...)
    __attribute__((sentinel));
