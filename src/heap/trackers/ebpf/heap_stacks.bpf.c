/*
 * The stack of a call of malloc, quickly. The engine's walker finds each frame's file and builds a
 * whole message, though nearly every stack has been seen before. This walk only hashes return
 * addresses, with the walker's rules, and reuses the walker's id. A call costs more than a step
 * does, so it makes one only where a cache has missed.
 */
#include "abi/arch/frames.h"
#include "heap/trackers/ebpf/abi.h"
#include "stacks/walk.h"

enum {
    WINDOW_WORDS = 128,
    STEPS_IN_A_TURN = 24,
    MAX_TURNS = 2 * STACK_MAX_DEPTH,
};

/* It lives in a map, whose contents the verifier does not follow through the loops. */
struct heap_walk {
    __u64 tag_bits; /* a rule's key is these and a return address */
    __u64 sp;
    __u64 bp;
    __u64 bp_slot; /* of the last rule, and yet to be read */
    __u64 depth;
    __u64 hash;
    __u64 has_ended;
    __u64 window_start;
    __u64 window_end;
    __u64 window[WINDOW_WORDS]; /* a copy of some of the stack */
};

struct loop {
    struct workspace *space;
    struct heap_walk *walk;
    struct heap_recent *recent;
};

DEFINE_MAP(heap_recents, BPF_MAP_TYPE_ARRAY, sizeof(__u32), sizeof(struct heap_recent),
           ONE_FOR_EACH_WORKSPACE);
DEFINE_MAP(heap_walks, BPF_MAP_TYPE_ARRAY, sizeof(__u32), sizeof(struct heap_walk),
           ONE_FOR_EACH_WORKSPACE);
DEFINE_MAP(heap_rules, BPF_MAP_TYPE_LRU_HASH, sizeof(__u64), sizeof(struct unwind_rule), 1 << 16);
DEFINE_MAP(heap_stack_ids, BPF_MAP_TYPE_LRU_HASH, sizeof(__u64), sizeof(__u64), 1 << 17);

static __always_inline __u64 lowest_saved(const struct heap_walk *walk)
{
    return walk->sp - (walk->bp_slot ?: 1) * ARCH_WORD_BYTES;
}

static __always_inline bool is_in_window(const struct heap_walk *walk)
{
    return lowest_saved(walk) >= walk->window_start && walk->sp <= walk->window_end;
}

/* It ends with the page of the return address, as the next one may not be mapped. */
static __always_inline bool move_window(struct heap_walk *walk)
{
    __u64 start = lowest_saved(walk);
    __u64 page_end = ((walk->sp - 1) | (HEAP_PAGE_BYTES - 1)) + 1;
    __u64 size = at_most(page_end - start, sizeof(walk->window));

    walk->window_start = start;
    walk->window_end = start + size;
    return walk->sp <= walk->window_end &&
           bpf_probe_read_user(walk->window, size, (const void *)start) == 0;
}

static __always_inline __u64 window_word(const struct heap_walk *walk, __u64 address)
{
    return walk->window[(address - walk->window_start) / ARCH_WORD_BYTES % WINDOW_WORDS];
}

static __always_inline bool recall_rule(struct workspace *space, struct heap_recent_rule *recent,
                                        __u64 key)
{
    const __u64 *known = bpf_map_lookup_elem(&heap_rules, &key);
    __u64 rule = known ? *known : stack_rule_for_return(space, key & HEAP_ADDRESS_MASK);

    if (!rule)
        return false;
    if (!known)
        bpf_map_update_elem(&heap_rules, &key, &rule, BPF_ANY);
    recent->key = key;
    __builtin_memcpy(&recent->rule, &rule, sizeof(rule));
    return true;
}

/* A missing rule ends the turn, and the next one tries the same frame again. Returns 1 to stop. */
static long take_turn(__u32 index, struct loop *loop)
{
    struct heap_walk *walk = loop->walk;

    (void)index;
#pragma nounroll
    for (unsigned step = 0; step < STEPS_IN_A_TURN; step++) {
        if (!is_in_window(walk) && !move_window(walk))
            return 1;

        __u64 pc = window_word(walk, walk->sp - ARCH_WORD_BYTES);
        __u64 key = (pc & HEAP_ADDRESS_MASK) | walk->tag_bits;
        struct heap_recent_rule *recent =
            &loop->recent->rules[(key ^ key >> 10) % HEAP_RECENT_RULES];

        if (recent->key != key)
            return !recall_rule(loop->space, recent, key);
        walk->hash = heap_mix((walk->hash << 23 | walk->hash >> 41) ^ pc);
        if (walk->bp_slot)
            walk->bp = window_word(walk, lowest_saved(walk));
        if (recent->rule.kind == UNWIND_BP) {
            walk->sp = walk->bp;
        } else if (recent->rule.kind != UNWIND_SP) {
            walk->has_ended = recent->rule.kind == UNWIND_END;
            return 1;
        }
        walk->sp += recent->rule.offset;
        walk->bp_slot = recent->rule.bp_slot;
        walk->depth++;
    }
    return walk->depth >= STACK_MAX_DEPTH;
}

static __always_inline __u64 id_of_hash(struct heap_recent *recents, __u64 hash)
{
    struct heap_recent_id *recent = &recents->ids[(hash >> 40) % HEAP_RECENT_IDS];

    if (recent->hash == hash)
        return recent->id;

    const __u64 *id = bpf_map_lookup_elem(&heap_stack_ids, &hash);

    if (!id)
        return 0;
    *recent = (struct heap_recent_id){hash, *id};
    return recent->id;
}

/* The stack's id, or 0. The registers are those at the function's first instruction. */
ROUTINE heap_known_stack(struct workspace *space, __u64 sp, __u64 bp)
{
    union heap_site site = {space ? space->site_data : 0};
    __u32 slot = space ? space->slot : 0;
    struct heap_walk *walk = bpf_map_lookup_elem(&heap_walks, &slot);
    struct loop loop = {space, walk, bpf_map_lookup_elem(&heap_recents, &slot)};

    if (!walk || !loop.recent)
        return 0;
    walk->tag_bits = (__u64)site.tag << HEAP_ADDRESS_BITS;
    walk->sp = sp + ARCH_ENTRY_CFA_OFFSET;
    walk->bp = bp;
    walk->hash = site.data;
    walk->bp_slot = walk->depth = walk->has_ended = walk->window_end = 0;
    bpf_loop(MAX_TURNS, take_turn, &loop, 0);
    return walk->has_ended ? id_of_hash(loop.recent, walk->hash) : 0;
}

/* Gives an id to the stack that heap_known_stack did not know. */
ROUTINE heap_remember_stack(struct workspace *space, __u64 id)
{
    __u32 slot = space ? space->slot : 0;
    const struct heap_walk *walk = bpf_map_lookup_elem(&heap_walks, &slot);

    if (walk && walk->has_ended && id)
        bpf_map_update_elem(&heap_stack_ids, &walk->hash, &id, BPF_ANY);
    return 0;
}
