/*
 * Spares most calls of malloc the walker, which finds each frame's file and builds a whole message:
 * the quick walk, with the walker's rules, leads to the id that the walker gave the same stack.
 */
#include "abi/arch/frames.h"
#include "heap/trackers/ebpf/abi.h"
#include "stacks/walk.h"

static __always_inline bool quick_reach(void *context, __u64 cfa, __u64 words);
static __always_inline __u64 quick_word(void *context, __u64 address);

#include "abi/heap/quick_walk.h"

enum {
    WINDOW_WORDS = 128,
    STEPS_IN_A_TURN = 24,
    MAX_TURNS = 2 * STACK_MAX_DEPTH,
    LOAD_COUNTS = 256,
};

/* It lives in a map, whose contents the verifier does not follow through the loops. */
struct heap_walk {
    struct quick_walk quick;
    __u64 salt; /* of the keys: it stands for a process and the libraries that it has now */
    __u64 depth;
    __u64 has_ended;
    __u64 window_start;
    __u64 window_end;
    __u64 window[WINDOW_WORDS]; /* a copy of some of the stack */
};

struct heap_rules {
    struct quick_rules quick;
    __u64 loads[LOAD_COUNTS]; /* by tag: how often the libraries have changed */
};

struct loop {
    struct workspace *space;
    struct heap_walk *walk;
    struct heap_rules *rules;
};

DEFINE_MAP(heap_walks, BPF_MAP_TYPE_ARRAY, sizeof(__u32), sizeof(struct heap_walk),
           ONE_FOR_EACH_WORKSPACE);
DEFINE_MAP(heap_rules, BPF_MAP_TYPE_ARRAY, sizeof(__u32), sizeof(struct heap_rules), 1);
DEFINE_MAP(heap_stack_ids, BPF_MAP_TYPE_LRU_HASH, sizeof(__u64), sizeof(__u64), 1 << 17);

/* The window ends with the page of the return address, as the next one may not be mapped. */
static __always_inline bool quick_reach(void *context, __u64 cfa, __u64 words)
{
    struct heap_walk *walk = context;
    __u64 start = cfa - words * ARCH_WORD_BYTES;

    if (start >= walk->window_start && cfa <= walk->window_end)
        return true;

    __u64 page_end = ((cfa - 1) | (HEAP_PAGE_BYTES - 1)) + 1;
    __u64 size = at_most(page_end - start, sizeof(walk->window));

    walk->window_start = start;
    walk->window_end = start + size;
    return bpf_probe_read_user(walk->window, size, (const void *)start) == 0;
}

static __always_inline __u64 quick_word(void *context, __u64 address)
{
    const struct heap_walk *walk = context;

    return walk->window[(address - walk->window_start) / ARCH_WORD_BYTES % WINDOW_WORDS];
}

static __always_inline bool learn_rule(const struct loop *loop)
{
    __u64 packed_rule = stack_rule_for_return(loop->space, loop->walk->quick.pc);
    struct unwind_rule rule;

    __builtin_memcpy(&rule, &packed_rule, sizeof(rule));
    return quick_learn(&loop->rules->quick, loop->walk->quick.pc ^ loop->walk->salt, rule, false);
}

/* A turn costs more than a step does. A missing rule ends one early. Returns 1 to stop. */
static long take_turn(__u32 index, struct loop *loop)
{
    struct heap_walk *walk = loop->walk;

    (void)index;
#pragma nounroll
    for (unsigned step = 0; step < STEPS_IN_A_TURN; step++) {
        enum quick_kind kind =
            quick_step(&walk->quick, &loop->rules->quick, walk->quick.pc ^ walk->salt, walk);

        if (kind == QUICK_NO_RULE)
            return !learn_rule(loop);
        if (kind != QUICK_CALLED) {
            walk->has_ended = kind == QUICK_END;
            return 1;
        }
        walk->depth++;
    }
    walk->has_ended = walk->depth >= STACK_MAX_DEPTH;
    return walk->depth >= STACK_MAX_DEPTH;
}

/* The id of the caller's stack, or 0. `sp` and `fp` are the caller's. */
ROUTINE heap_known_stack(struct workspace *space, __u64 sp, __u64 fp, __u64 is_small)
{
    union heap_site site = {space ? space->site_data : 0};
    __u32 slot = space ? space->slot : 0;
    struct heap_walk *walk = bpf_map_lookup_elem(&heap_walks, &slot);
    struct loop loop = {space, walk, bpf_map_lookup_elem(&heap_rules, &(__u32){0})};

    if (!walk || !loop.rules)
        return 0;

    __u64 program = stack_mix(bpf_get_current_pid_tgid() >> 32 << 32 | site.tag,
                              heap_mix(loop.rules->loads[site.tag % LOAD_COUNTS]));

    walk->salt = program & HEAP_ADDRESS_MASK >> 1;
    walk->depth = walk->has_ended = walk->window_end = 0;
    if (!quick_reach(walk, sp, 1))
        return 0;
    walk->quick = (struct quick_walk){walk->window[0], sp, fp, program + is_small};
    bpf_loop(MAX_TURNS, take_turn, &loop, 0);

    const __u64 *id = bpf_map_lookup_elem(&heap_stack_ids, &walk->quick.hash);

    return walk->has_ended && id ? *id : 0;
}

/* Gives an id to the stack that heap_known_stack did not know. */
ROUTINE heap_remember_stack(struct workspace *space, __u64 id)
{
    __u32 slot = space ? space->slot : 0;
    const struct heap_walk *walk = bpf_map_lookup_elem(&heap_walks, &slot);

    if (walk && walk->has_ended && id)
        bpf_map_update_elem(&heap_stack_ids, &walk->quick.hash, &id, BPF_ANY);
    return 0;
}

/* Other code may come to be at the process's addresses. */
ROUTINE heap_forget_stacks(__u64 tag)
{
    struct heap_rules *rules = bpf_map_lookup_elem(&heap_rules, &(__u32){0});

    if (rules)
        __sync_fetch_and_add(&rules->loads[tag % LOAD_COUNTS], 1);
    return 0;
}
