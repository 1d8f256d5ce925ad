/*
 * Chooses the instructions that carry a function's probes. The kernel single-steps most probed
 * instructions, which costs many times more than the few that it emulates. So a probe moves to an
 * emulated one nearby, if it fires just as often there and its clauses can't tell the difference.
 */
#pragma once

#include "providers/pid/body.h"
#include "providers/pid/exit_plan.h"
#include "providers/pid/needs.h"

enum {
    MAX_ANCHORS = 8,
};

/* The probe fires when the instruction is about to run and the condition holds. */
struct anchor {
    uint64_t address;
    unsigned condition;
    int stack_base; /* this register plus stack_offset was the stack pointer at the entry */
    int32_t stack_offset;
    struct pid_value value; /* of an exit: what it returns, or where it jumps */
    bool is_emulated;
    uint64_t callee; /* if it is on a call, after which the function only returns */
    uint8_t call_bytes;
};

struct anchors {
    struct anchor items[MAX_ANCHORS];
    size_t count;
};

/* Whether the first instruction will do as it is, which saves reading the body. */
bool anchor_entry_in_place(struct elf_file *elf, uint64_t address, const struct needs *needs,
                           struct anchor *out);

/* These fail if no instruction that the kernel can probe will do. */
bool anchor_entry(const struct body *body, const struct needs *needs, struct anchor *out);

/* At the first jump, branch or call, where an exit of a short function may share its trap. */
bool anchor_entry_at_first_turn(const struct body *body, const struct needs *needs,
                                struct anchor *out);

/* Whether a probe of the next instruction can go on this step, which may be STEP_NONE. */
bool anchor_stands_for_next(const struct body *body, uint32_t step, const struct needs *needs);

/* Each call that leaves by this exit passes exactly one of the anchors. */
bool anchor_exit(const struct body *body, const struct body_exit *exit, const struct needs *needs,
                 struct anchors *out);

/* For a function that starts over after it has grown its stack: where it is known not to. */
bool anchor_entry_after_stack_check(const struct body *body, struct anchor *out);
