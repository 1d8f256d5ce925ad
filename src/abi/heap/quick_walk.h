/*
 * The walk that nearly every allocation takes, in the agent and in BPF alike. It only hashes return
 * addresses, so as to recognise a stack that a full walk has already named, and gives up on any
 * frame that is not plain. Before including this, define how the top of a frame is read:
 *
 *     bool quick_reach(void *context, __u64 cfa, __u64 words);  the words below cfa can be read
 *     __u64 quick_word(void *context, __u64 address);           one of them
 */
#pragma once

#include "abi/heap/event.h"
#include "abi/unwind_rule.h"

enum {
    QUICK_INDEX_BITS = 16,
    QUICK_OFFSET_BITS = 24,
    QUICK_SLOT_BITS = 5,
};

enum quick_kind {
    QUICK_FROM_SP,
    QUICK_FROM_FP,
    QUICK_END,
    QUICK_NESTED,
    QUICK_NO_RULE,
    QUICK_LOST,
    QUICK_CALLED,
};

/* One word, so that threads can share it without a lock. */
union quick_rule {
    __u64 word;
    struct {
        __u32 offset : QUICK_OFFSET_BITS;
        __u32 fp_slot : QUICK_SLOT_BITS;
        __u32 kind : 3;
        __u32 tag; /* what its index leaves of the key, plus 1 */
    };
};

/* A key is a return address, mixed with whatever tells apart the processes that share the table. */
struct quick_rules {
    union quick_rule by_key[1 << QUICK_INDEX_BITS];
};

struct quick_walk {
    __u64 pc;
    __u64 sp;
    __u64 fp;
    __u64 hash;
};

/* False if the frame is not plain. */
HEAP_INLINE bool quick_learn(struct quick_rules *rules, __u64 key, struct unwind_rule rule,
                             bool is_nested)
{
    union quick_rule quick = {
        .offset = rule.offset, .fp_slot = rule.fp_slot, .tag = (key >> QUICK_INDEX_BITS) + 1};

    if (is_nested)
        quick.kind = QUICK_NESTED;
    else if (rule.kind == UNWIND_END)
        quick.kind = QUICK_END;
    else if (quick.offset == rule.offset && quick.fp_slot == rule.fp_slot && rule.offset > 0 &&
             (rule.kind == UNWIND_SP || rule.kind == UNWIND_FP))
        quick.kind = rule.kind == UNWIND_SP ? QUICK_FROM_SP : QUICK_FROM_FP;
    else
        return false;
    *(volatile __u64 *)&rules->by_key[(__u16)key].word = quick.word;
    return true;
}

/* It may be another key's. */
HEAP_INLINE union quick_rule quick_rule_for(const struct quick_rules *rules, __u64 key)
{
    return (union quick_rule){*(const volatile __u64 *)&rules->by_key[(__u16)key].word};
}

/* Moves to the caller and returns QUICK_CALLED, or says why not. QUICK_NO_RULE changes nothing. */
HEAP_INLINE enum quick_kind quick_apply(struct quick_walk *walk, union quick_rule rule, __u64 key,
                                        void *context)
{
    if (__builtin_expect(rule.tag != (key >> QUICK_INDEX_BITS) + 1, 0))
        return QUICK_NO_RULE;
    walk->hash = heap_hash_add(walk->hash, walk->pc);
    if (__builtin_expect(rule.kind != QUICK_FROM_SP, 0)) {
        if (rule.kind != QUICK_FROM_FP)
            return rule.kind == QUICK_END ? QUICK_END : QUICK_NESTED;
        if (walk->fp < walk->sp || walk->fp > HEAP_ADDRESS_MASK)
            return QUICK_LOST;
        walk->sp = walk->fp;
    }
    walk->sp += rule.offset;
    if (!quick_reach(context, walk->sp, rule.fp_slot ? rule.fp_slot : 1))
        return QUICK_LOST;
    walk->pc = quick_word(context, walk->sp - sizeof(__u64));
    if (rule.fp_slot)
        walk->fp = quick_word(context, walk->sp - rule.fp_slot * sizeof(__u64));
    return QUICK_CALLED;
}

HEAP_INLINE enum quick_kind quick_step(struct quick_walk *walk, const struct quick_rules *rules,
                                       __u64 key, void *context)
{
    return quick_apply(walk, quick_rule_for(rules, key), key, context);
}
