/*
 * Applies a rule to a cursor: the one step that the BPF walker and agents share. Before including
 * this, define how a word of the stack is read:
 *
 *     static inline bool unwind_read(void *context, __u64 address, __u64 *word);
 */
#pragma once

#include "abi/arch/frames.h"
#include "abi/unwind_rule.h"

#define UNWIND_INLINE static inline __attribute__((always_inline))

enum unwind_result {
    UNWIND_CALLED,      /* the cursor is at a return address: look up the rule for pc - 1 */
    UNWIND_INTERRUPTED, /* the cursor is where a signal arrived: look up the rule for pc */
    UNWIND_FINISHED,    /* there is no caller */
    UNWIND_LOST,
};

UNWIND_INLINE enum unwind_result unwind_signal_frame(struct unwind_cursor *cursor, void *context)
{
    __u64 saved = cursor->sp;

    if (!unwind_read(context, saved + ARCH_SIGNAL_PC, &cursor->pc) ||
        !unwind_read(context, saved + ARCH_SIGNAL_SP, &cursor->sp) ||
        !unwind_read(context, saved + ARCH_SIGNAL_FP, &cursor->fp) ||
        !unwind_read(context, saved + ARCH_SIGNAL_ANCHOR, &cursor->anchor))
        return UNWIND_LOST;
    return UNWIND_INTERRUPTED;
}

/* What the rule adds its offset to. 0 if that can't be known. */
UNWIND_INLINE __u64 unwind_base(const struct unwind_cursor *cursor, struct unwind_rule rule)
{
    switch (rule.kind) {
    case UNWIND_SP:
    case UNWIND_AT_SP:
        return cursor->sp;
    case UNWIND_FP:
    case UNWIND_AT_FP:
    case UNWIND_SWITCH:
        return cursor->fp;
    case UNWIND_ANCHOR:
        return cursor->anchor;
    case UNWIND_PLT:
        return cursor->sp + (cursor->pc % ARCH_PLT_ENTRY_BYTES >= rule.extra ? ARCH_WORD_BYTES : 0);
    default:
        return 0;
    }
}

/* UNWIND_REGISTER and UNWIND_LINKED need registers that a cursor lacks, and are lost here. */
UNWIND_INLINE enum unwind_result unwind_step(struct unwind_cursor *cursor, struct unwind_rule rule,
                                             void *context)
{
    if (rule.kind == UNWIND_END || (rule.kind == UNWIND_UNKNOWN && cursor->fp == 0))
        return UNWIND_FINISHED;
    if (rule.kind == UNWIND_SIGNAL)
        return unwind_signal_frame(cursor, context);
    if (rule.kind == UNWIND_UNKNOWN)
        rule = (struct unwind_rule){2 * ARCH_WORD_BYTES, UNWIND_FP, .fp_slot = 2};

    __u64 base = unwind_base(cursor, rule);
    __u64 cfa = base + (__u64)(__s64)rule.offset;

    if (base == 0)
        return UNWIND_LOST;
    if (rule.kind == UNWIND_AT_SP || rule.kind == UNWIND_AT_FP) {
        if (!unwind_read(context, cfa, &cfa) ||
            (rule.kind == UNWIND_AT_FP && !unwind_read(context, base, &cursor->fp)))
            return UNWIND_LOST;
        cfa += rule.extra;
    }
    if ((cfa <= cursor->sp && rule.kind != UNWIND_SWITCH) ||
        !unwind_read(context, cfa - ARCH_WORD_BYTES, &cursor->pc))
        return UNWIND_LOST;
    if (rule.fp_slot && !unwind_read(context, cfa - rule.fp_slot * ARCH_WORD_BYTES, &cursor->fp))
        return UNWIND_LOST;
    if (rule.anchor_slot &&
        !unwind_read(context, cfa - rule.anchor_slot * ARCH_WORD_BYTES, &cursor->anchor))
        return UNWIND_LOST;
    cursor->sp = cfa;
    return cursor->pc == 0 ? UNWIND_FINISHED : UNWIND_CALLED;
}
