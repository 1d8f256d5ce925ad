/*
 * The walk that nearly every allocation takes. It only hashes, and knows only the frames that the
 * full walk has met, found plain and seen lead to known code. It gives up on any other, and the
 * full walk starts over.
 */
#pragma once

#include "agents/heap/pages.h"

enum {
    QUICK_INDEX_BITS = 16,
    QUICK_OFFSET_BITS = 24,
    QUICK_SLOT_BITS = 5,
};

enum quick_kind {
    QUICK_FROM_SP,
    QUICK_FROM_BP,
    QUICK_END,
    QUICK_NESTED,
    QUICK_UNKNOWN,
};

/* One word, so that threads can share it without a lock. */
union quick_rule {
    uint64_t word;
    struct {
        uint32_t offset : QUICK_OFFSET_BITS;
        uint32_t bp_slot : QUICK_SLOT_BITS;
        uint32_t kind : 3;
        uint32_t tag; /* what its index leaves of the return address, plus 1 */
    };
};

static union quick_rule quick_rules[1 << QUICK_INDEX_BITS] PAGE_ALIGNED;

static inline uint64_t stack_hash_add(uint64_t hash, uint64_t frame)
{
    return heap_mix((hash << 23 | hash >> 41) ^ frame);
}

static inline void quick_learn(uint64_t pc, struct unwind_rule rule, bool is_nested)
{
    union quick_rule quick = {
        .offset = rule.offset, .bp_slot = rule.bp_slot, .tag = (pc >> QUICK_INDEX_BITS) + 1};

    if (is_nested)
        quick.kind = QUICK_NESTED;
    else if (rule.kind == UNWIND_END)
        quick.kind = QUICK_END;
    else if (quick.offset == rule.offset && quick.bp_slot == rule.bp_slot && rule.offset > 0 &&
             (rule.kind == UNWIND_SP || rule.kind == UNWIND_BP))
        quick.kind = rule.kind == UNWIND_SP ? QUICK_FROM_SP : QUICK_FROM_BP;
    else
        return;
    STORE(quick_rules[(uint16_t)pc].word, quick.word);
}

/* The end of the page that holds a frame's top, if all that may be read there can be; or 0. */
static inline uint64_t quick_readable_end(uint64_t cfa)
{
    uint64_t last = (cfa - 1) / HEAP_PAGE_BYTES;
    uint64_t first = (cfa - (sizeof(uint64_t) << QUICK_SLOT_BITS)) / HEAP_PAGE_BYTES;

    return pages_is_readable(last) && (first == last || pages_is_readable(first))
               ? (last + 1) * HEAP_PAGE_BYTES
               : 0;
}

/* Returns QUICK_END with the stack's hash, QUICK_NESTED or QUICK_UNKNOWN. */
static inline enum quick_kind quick_walk(const struct unwind_cursor *start, uint64_t *hash)
{
    uint64_t pc = start->pc;
    uint64_t sp = start->sp;
    uint64_t bp = start->bp;
    uint64_t readable_end = ((sp - 1) | (HEAP_PAGE_BYTES - 1)) + 1;

    for (unsigned depth = 0; depth < HEAP_STACK_DEPTH; depth++) {
        union quick_rule rule = {LOAD(quick_rules[(uint16_t)pc].word)};

        if (__builtin_expect(rule.tag != (pc >> QUICK_INDEX_BITS) + 1, 0))
            return QUICK_UNKNOWN;
        *hash = stack_hash_add(*hash, pc);
        if (__builtin_expect(rule.kind != QUICK_FROM_SP, 0)) {
            if (rule.kind != QUICK_FROM_BP)
                return rule.kind;
            if (bp < sp || bp > HEAP_ADDRESS_MASK)
                return QUICK_UNKNOWN;
            sp = bp;
        }
        sp += rule.offset;
        if (__builtin_expect(sp > readable_end, 0) && !(readable_end = quick_readable_end(sp)))
            return QUICK_UNKNOWN;
        pc = ((const uint64_t *)sp)[-1];
        if (rule.bp_slot)
            bp = ((const uint64_t *)sp)[-(int)rule.bp_slot];
    }
    return QUICK_END;
}
