/*
 * Walks the current thread's user stack, from the registers that it entered the kernel with, so it
 * works alike under every kind of probe. Each machine frame goes through the phases below, a
 * few small steps for each turn of a single loop, which keeps the verifier's work small.
 */
#include "abi/arch/frames.h"
#include "stacks/walker.h"

enum {
    MAX_STEPS = 16 * STACK_MAX_DEPTH,
    STEPS_FOR_A_TURN = 4,
    PAGE_BYTES = 4096,
    WINDOW_BEHIND_BYTES = 64, /* saved registers lie just below the return address */
    KNOWN_RULES = 4096,
    BLOCK_BYTES = 256,
    PF_KTHREAD = 0x00200000,
};

/* After these, the phase is the kind of the language whose turn it is. */
enum phase {
    PHASE_LOCATE,
    PHASE_LANGUAGES,
};

DEFINE_MAP(unwind_chunks, .type = BPF_MAP_TYPE_HASH, .key_size = sizeof(__u32),
           .value_size = sizeof(union unwind_chunk), .max_entries = 1 << 15,
           .flags = BPF_F_NO_PREALLOC);

/*
 * The rows that searches have found, each for the part of a block of code that it covers. All CPUs
 * write these without a lock, so the check is of the rule too.
 */
struct known_rule {
    __u64 check; /* its low bytes are the first and the last offset in the block */
    __u64 rule;
};

DEFINE_MAP(known_rules, .type = BPF_MAP_TYPE_ARRAY, .key_size = sizeof(__u32),
           .value_size = sizeof(struct known_rule), .max_entries = KNOWN_RULES);

/* A bit for each language that sonde has met. Asking the others would cost lookups. */
DEFINE_MAP(stack_hooks, .type = BPF_MAP_TYPE_ARRAY, .key_size = sizeof(__u32),
           .value_size = sizeof(__u64), .max_entries = 1);

/* The window stays inside one page, as the next one may not be mapped. */
ROUTINE stack_move_window(struct workspace *space, __u64 address)
{
    struct stack_walker *walker = stack_walker_of(space);

    if (!walker || address % sizeof(__u64) != 0)
        return false;

    __u64 start = address - at_most(address % PAGE_BYTES, WINDOW_BEHIND_BYTES);
    __u64 size = at_most(PAGE_BYTES - start % PAGE_BYTES, sizeof(walker->window));

    walker->window_start = start;
    walker->window_size = user_read(walker->window, size, start) == 0 ? size : 0;
    return walker->window_size != 0;
}

struct reading {
    struct workspace *space;
    struct stack_walker *walker;
};

static __always_inline bool unwind_read(void *context, __u64 address, __u64 *word)
{
    struct reading *reading = context;
    struct stack_walker *walker = reading->walker;

    if (address - walker->window_start >= walker->window_size &&
        !stack_move_window(reading->space, address))
        return false;
    *word = walker->window[(address - walker->window_start) / sizeof(__u64) % STACK_WINDOW_WORDS];
    return true;
}

#include "abi/unwind_step.h"

static __always_inline __u64 saved_register(const struct stack_walk *walk, __u64 number)
{
    return kernel_word(walk->registers + arch_saved_register_offset(number));
}

static __always_inline __u64 user_word(__u64 address)
{
    __u64 word;

    bpf_probe_read_user(&word, sizeof(word), (const void *)address);
    return word;
}

/* A step of a search without branches, so that the verifier sees one path through it. */
static __always_inline __u64 step_if_reached(__u64 start, __u64 offset, __u64 half)
{
    __s64 is_reached = (__s64)(start - offset - 1) >> 63;

    __asm__ volatile("" : "+r"(is_reached));

    __u64 step = is_reached & half;

    __asm__ volatile("" : "+r"(step)); /* or clang adds with an OR, which 6.1 can't bound */
    return step;
}

static __always_inline __u32 search_branch(const struct unwind_branch *branch, __u64 offset)
{
    __u64 child = 0;

#pragma unroll
    for (__u64 half = UNWIND_BRANCH_CHILDREN / 2; half > 0; half /= 2)
        child += step_if_reached(branch->starts[child + half], offset, half);
    return branch->first_child + child;
}

/* The offsets are in the file. */
struct row {
    union {
        struct unwind_rule rule;
        __u64 packed_rule;
    };
    __u64 first;
    __u64 last;
};

/* Where a leaf's last row ends, only the next leaf knows. */
static __always_inline void search_leaf(const struct unwind_leaf *leaf, __u64 offset,
                                        struct row *out)
{
    __u64 within = at_most(offset - leaf->base, UNWIND_LEAF_REACH);
    __u64 row = 0;

#pragma unroll
    for (__u64 half = UNWIND_LEAF_ROWS / 2; half > 0; half /= 2)
        row += step_if_reached(leaf->starts[row + half], within, half);

    __u64 end = leaf->starts[at_most(row + 1, UNWIND_LEAF_ROWS - 1)];

    out->rule = leaf->rules[at_most(leaf->rule_numbers[row], UNWIND_LEAF_RULES - 1)];
    if (end > within && end <= UNWIND_LEAF_REACH) {
        out->first = (__u64)leaf->base + leaf->starts[row];
        out->last = leaf->base + end - 1;
    }
}

static __always_inline const struct unwind_leaf *find_leaf(const struct stack_file *file,
                                                           __u64 offset)
{
    __u32 number = file->root;

#pragma unroll
    for (unsigned level = 1; level < UNWIND_MAX_LEVELS; level++) {
        const struct unwind_branch *branch =
            level < file->levels ? bpf_map_lookup_elem(&unwind_chunks, &number) : NULL;

        if (level < file->levels)
            number = branch ? search_branch(branch, offset) : 0;
    }
    return bpf_map_lookup_elem(&unwind_chunks, &number);
}

static __always_inline __u64 check_of_rule(__u64 block, __u64 packed_rule)
{
    return stack_mix(block * 0x9e3779b97f4a7c15ULL, packed_rule) << 16;
}

static __always_inline struct unwind_rule search_rule(struct stack_walker *walker, __u64 offset)
{
    const struct region *region = &walker->region;
    __u64 block = (__u64)region->file.root << 32 | (__u32)(offset / BLOCK_BYTES);
    __u32 index = (block + (__u64)region->file.root * 1021) % KNOWN_RULES;
    volatile struct known_rule *known = bpf_map_lookup_elem(&known_rules, &index);

    if (!known || region->file.levels == 0)
        return (struct unwind_rule){.kind = UNWIND_UNKNOWN};

    struct row row = {.packed_rule = known->rule, offset, offset};
    __u64 bounds = known->check ^ check_of_rule(block, row.packed_rule);
    __u64 within = offset % BLOCK_BYTES;

    if (bounds >> 8 <= within && within <= (__u8)bounds)
        return row.rule;

    const struct unwind_leaf *leaf = find_leaf(&region->file, offset);

    if (!leaf) {
        walker->layout = 0; /* the table has been taken back, so the next walk must ask for it */
        return (struct unwind_rule){.kind = UNWIND_UNSUPPORTED};
    }
    search_leaf(leaf, offset, &row);
    bounds = (within - at_most(offset - row.first, within)) << 8 |
             at_most(within + row.last - offset, BLOCK_BYTES - 1);
    known->rule = row.packed_rule;
    known->check = check_of_rule(block, row.packed_rule) | bounds;
    return row.rule;
}

static __always_inline struct unwind_rule find_rule(struct stack_walker *walker, __u64 address,
                                                    bool is_return)
{
    const struct region *region = &walker->region;
    __u64 offset = address - region->start + region->offset;
    __u64 place = (__u64)region->file.root << 32 | (__u32)offset;
    struct remembered_rule *remembered =
        &walker->rules[place * 0x9e3779b97f4a7c15ULL >> (64 - REMEMBERED_RULE_BITS)];

    if (region->file.state == STACK_FILE_WANTED)
        return (struct unwind_rule){.kind = UNWIND_UNKNOWN};
    if (remembered->place == place)
        return remembered->rule;

    struct unwind_rule rule = search_rule(walker, offset);

    if (is_return && rule.kind != UNWIND_UNSUPPORTED)
        *remembered = (struct remembered_rule){place, rule};
    return rule;
}

/* A return address may be just past its function, if the call was the last instruction. */
static __always_inline __u64 address_within(const struct stack_walk *walk)
{
    return walk->pc - 1 + walk->is_exact;
}

/* Whether code without unwind information was stopped before it had made a frame. */
static __always_inline bool is_frameless(struct workspace *space, __u64 sp)
{
    __u64 top = user_word(sp);

    return arch_follows_call(user_word(top - sizeof(top))) &&
           stack_find_region(space, top) != REGION_NOT_CODE;
}

/* Puts a rule that needs more than a cursor, or that is missing, in terms of the cursor. */
static __always_inline struct unwind_rule
complete_rule(struct workspace *space, const struct stack_walk *walk, struct unwind_rule rule)
{
    if (rule.kind == UNWIND_REGISTER && walk->level == 0) {
        rule.offset += (__s32)(saved_register(walk, rule.extra) - walk->sp);
        rule.kind = UNWIND_SP;
    } else if (rule.kind == UNWIND_UNKNOWN && walk->is_exact) {
        if (is_frameless(space, walk->sp))
            rule = (struct unwind_rule){ARCH_ENTRY_CFA_OFFSET, UNWIND_SP};
    } else if (rule.kind == UNWIND_UNKNOWN && arch_is_signal_return(user_word(walk->pc))) {
        rule.kind = UNWIND_SIGNAL;
    }
    return rule;
}

/* Moves to the caller. */
static __always_inline __u64 apply_rule(struct workspace *space, struct stack_walker *walker,
                                        struct unwind_rule rule)
{
    struct stack_walk *walk = &walker->walk;
    struct unwind_cursor cursor = {walk->pc, walk->sp, walk->fp, walker->anchor};
    struct reading reading = {space, walker};
    enum unwind_result result = UNWIND_CALLED;

    if (rule.kind == UNWIND_LINKED && walk->level == 0) {
        cursor.pc = saved_register(walk, rule.extra);
        cursor.sp += rule.offset;
    } else {
        result = unwind_step(&cursor, rule, &reading);
    }
    if (result == UNWIND_FINISHED)
        return STACK_STEP_END;
    if (result == UNWIND_LOST)
        return STACK_STEP_LOST;
    walk->pc = cursor.pc;
    walk->sp = cursor.sp;
    walk->fp = cursor.fp;
    walker->anchor = cursor.anchor;
    walk->is_exact = result == UNWIND_INTERRUPTED;
    return STACK_STEP_UNWOUND;
}

static __always_inline __u64 native_step(struct workspace *space, struct stack_walker *walker)
{
    struct stack_walk *walk = &walker->walk;
    const struct region *region = &walker->region;
    struct unwind_rule rule = {.kind = UNWIND_UNKNOWN};

    if (region->kind == REGION_FILE) {
        rule = find_rule(walker, address_within(walk), !walk->is_exact);
        if (region->file.state != STACK_FILE_AGENT)
            stack_push(walk, STACK_NATIVE, region->key, walk->pc - region->start + region->offset,
                       walk->is_exact || rule.kind == UNWIND_SIGNAL ? STACK_ENTRY_EXACT : 0);
        if (region->file.state == STACK_FILE_WANTED) {
            walk->varies = true;
            return STACK_STEP_LOST;
        }
    } else {
        stack_push(walk, STACK_JIT, walk->pc, 0, walk->is_exact);
    }
    return apply_rule(space, walker, complete_rule(space, walk, rule));
}

/* Undoes what uprobes did to the pc: sonde sets no uretprobe, but another tracer may have. */
static __always_inline enum stack_step leave_uprobes_page(struct stack_walker *walker)
{
    struct stack_walk *walk = &walker->walk;
    __u64 instance = walker->return_instance;
    __u64 state = KERNEL_WORD(bpf_get_current_task(), task_struct, utask);

    if (walk->is_exact) {
        walk->pc = KERNEL_WORD(state, uprobe_task, vaddr);
        return KERNEL_WORD(state, uprobe_task, active_uprobe) ? STACK_STEP_AGAIN : STACK_STEP_LOST;
    }
    instance = instance ? KERNEL_WORD(instance, return_instance, next)
                        : KERNEL_WORD(state, uprobe_task, return_instances);
    if (!instance)
        return STACK_STEP_LOST;
    if (KERNEL_WORD(instance, return_instance, stack) == walk->sp - ARCH_ENTRY_CFA_OFFSET)
        walk->pc = KERNEL_WORD(instance, return_instance, orig_ret_vaddr);
    walker->return_instance = instance;
    return STACK_STEP_AGAIN;
}

ROUTINE stack_locate_step(struct workspace *space)
{
    struct stack_walker *walker = stack_walker_of(space);

    if (!walker)
        return STACK_STEP_LOST;

    struct stack_walk *walk = &walker->walk;
    __u64 kind = stack_find_region(space, walk->pc);

    if (kind == REGION_UPROBES)
        return leave_uprobes_page(walker);
    if (!walk->is_exact && walk->pc % PAGE_BYTES == 0)
        kind = stack_find_region(space, walk->pc - 1);
    walk->is_in_file = kind == REGION_FILE;
    return kind == REGION_NOT_CODE && walk->level > 0 ? STACK_STEP_LOST : STACK_STEP_PASS;
}

static __always_inline bool wants_frame(const struct stack_walk *walk,
                                        const struct stack_language *language)
{
    return !language->is_absent && (!language->code[0].size || !walk->is_in_file || walk->is_over ||
                                    stack_is_in_code(walk, language));
}

/* A language that has passed is not asked about the same frame again. */
#define OFFER_FRAME(name, NAME)                                            \
    if (walker->phase <= STACK_##NAME && wants_frame(walk, &walk->name)) { \
        walker->phase = STACK_##NAME;                                      \
        if ((step = name##_stack_step(space)) == STACK_STEP_UNWOUND) {     \
            walk->is_exact = false;                                        \
            walk->varies = true;                                           \
        }                                                                  \
        if (step != STACK_STEP_PASS)                                       \
            return step;                                                   \
    }

#define RESET_LANGUAGE(name, NAME)               \
    if (*hooks >> STACK_##NAME & 1)              \
        walk->name = (struct stack_language){0}; \
    else                                         \
        walk->name.is_absent = true;

/* As most frames are. */
static __always_inline bool is_in_last_file(struct stack_walker *walker)
{
    const struct region *region = &walker->region;

    return walker->walk.is_in_file = region->kind == REGION_FILE && region->size != 0 &&
                                     walker->walk.pc - 1 - region->start < region->size - 1;
}

static __always_inline __u64 run_phase(struct workspace *space, struct stack_walker *walker)
{
    struct stack_walk *walk = &walker->walk;
    __u64 step = STACK_STEP_PASS;

    if (walker->phase == PHASE_LOCATE && !is_in_last_file(walker) &&
        (step = stack_locate_step(space)) != STACK_STEP_PASS)
        return step;
    FOR_EACH_LANGUAGE(OFFER_FRAME)
    return walk->is_over ? STACK_STEP_END : native_step(space, walker);
}

/* Returns whether the walk has ended. It is inlined, as 6.1 allows only 8 levels of calls. */
static __always_inline bool step_once(struct workspace *space)
{
    struct stack_walker *walker = stack_walker_of(space);

    if (!walker)
        return true;

    struct stack_walk *walk = &walker->walk;
    __u64 step = run_phase(space, walker);

    if (step == STACK_STEP_UNWOUND && !walk->is_over) {
        walk->level++;
        walker->phase = PHASE_LOCATE;
    } else if (step != STACK_STEP_AGAIN) {
        if (walk->is_over)
            return true;
        walk->stack.is_cut_short = step == STACK_STEP_LOST;
        walk->is_over = true;
        walker->phase = PHASE_LANGUAGES;
    }
    return walk->stack.count >= walk->depth;
}

static long take_turn(__u32 index, struct workspace **space)
{
    (void)index;
#pragma nounroll
    for (unsigned i = 0; i < STEPS_FOR_A_TURN; i++)
        if (step_once(*space))
            return 1;
    return 0;
}

/* Forgets the regions of the last walk, unless it saw the same mappings as this one will. */
static __always_inline void check_regions(struct stack_walker *walker, __u64 layout)
{
    if (layout != 0 && layout == walker->layout)
        return;
    walker->layout = layout;
    walker->region.size = 0;
    for (unsigned i = 0; i < REMEMBERED_REGIONS; i++)
        walker->regions[i].size = 0;
}

/*
 * The verifier knows the types of the current task and of what it points to, so a member is a load
 * and not a call of a helper. A stand-in's task is only a number.
 */
#define LOAD(type, base, offset)                                  \
    (is_typed ? *(volatile __typeof__(type) *)((base) + (offset)) \
              : (type)kernel_word((base) + (offset)))
#define MEMBER(type, base, structure, member) LOAD(type, base, KERNEL_OFFSET(structure, member))
#define REGISTER(number) LOAD(__u64, registers, arch_saved_register_offset(number))

static __always_inline bool read_task(struct stack_walker *walker, __u64 task, bool is_typed)
{
    struct stack_walk *walk = &walker->walk;
    __u64 memory = MEMBER(__u64, task, task_struct, mm);

    if (!memory || (MEMBER(__u32, task, task_struct, flags) & PF_KTHREAD))
        return false;
    *(volatile __u64 *)&walker->memory = memory;
    walk->image.start_code = MEMBER(__u64, memory, mm_struct, start_code);
    walk->image.start_stack = MEMBER(__u64, memory, mm_struct, start_stack);

    __u64 leader = MEMBER(__u64, task, task_struct, group_leader);

    walk->stack.run = stack_mix(MEMBER(__u64, leader, task_struct, start_time),
                                MEMBER(__u64, leader, task_struct, self_exec_id) << 32 |
                                    MEMBER(__u32, leader, task_struct, pid));

    /* Since Linux 6.4 this counts changes to mappings. Memory makes the pointer a number. */
    __u64 layout = 0;

    if (KERNEL_HAS(mm_struct, mm_lock_seq))
        layout = stack_mix(stack_mix(walk->stack.run, *(volatile __u64 *)&walker->memory),
                           MEMBER(__u32, memory, mm_struct, mm_lock_seq));
    check_regions(walker, layout);

    __u64 registers = (__u64)bpf_task_pt_regs(bpf_get_current_task_btf());

    walk->registers = registers;
    walk->pc = REGISTER(ARCH_DWARF_PC);
    walk->sp = REGISTER(ARCH_DWARF_SP);
    walk->fp = REGISTER(ARCH_DWARF_FP);
    walker->anchor = REGISTER(ARCH_DWARF_ANCHOR);
    return true;
}

static __always_inline bool read_current_task(struct stack_walker *walker)
{
    return CONSTANT(STANDS_IN) ? read_task(walker, bpf_get_current_task(), false)
                               : read_task(walker, (__u64)bpf_get_current_task_btf(), true);
}

/* False for a thread that has no user stack: one of the kernel's, or one that is exiting. */
ROUTINE stack_begin(struct workspace *space, __u64 depth)
{
    struct stack_walker *walker = stack_walker_of(space);
    const __u64 *hooks = bpf_map_lookup_elem(&stack_hooks, &(__u32){0});

    if (!walker || !hooks)
        return false;

    struct stack_walk *walk = &walker->walk;

    walk->stack.count = 0;
    walk->stack.pid = task_current_pid(space);
    if (!read_current_task(walker))
        return false;
    if (space && space->given_pc) {
        walk->pc = space->given_pc;
        walk->sp = space->given_sp;
        walk->fp = space->given_fp;
    }
    walk->is_exact = true;
    walk->level = walk->is_over = walk->is_urgent = walk->varies = walk->is_small_block = 0;
    walk->depth = depth == 0 || depth > STACK_MAX_DEPTH ? STACK_MAX_DEPTH : depth;
    FOR_EACH_LANGUAGE(RESET_LANGUAGE)
    walk->stack.is_cut_short = false;

    walker->phase = PHASE_LOCATE;
    walker->return_instance = walker->window_size = walker->wanted_file = 0;
    /* io_uring's workers share a process's memory, but run none of its code */
    return walk->pc != 0;
}

static __always_inline void request_wanted_file(struct workspace *space,
                                                const struct stack_walk *walk)
{
    if (((const struct stack_walker *)walk)->wanted_file)
        stack_request_file(space);
}

static __always_inline void walk_to_end(struct workspace *space, struct stack_walk *walk)
{
    struct workspace *context = space;

    bpf_loop(MAX_STEPS / STEPS_FOR_A_TURN, take_turn, &context, 0);
    request_wanted_file(space, walk);
    if (walk->stack.count >= walk->depth && walk->depth < STACK_MAX_DEPTH)
        walk->stack.is_cut_short = false; /* all that was asked for is there */
    else if (!walk->is_over)
        walk->stack.is_cut_short = true;
}

static __always_inline struct stack_walk *walk_stack(struct workspace *space, __u64 depth)
{
    struct stack_walk *walk = space ? stack_walk_of(space) : NULL;

    if (!walk || !stack_begin(space, depth))
        return NULL;
    walk_to_end(space, walk);
    if (walk->stack.is_cut_short)
        count_drop(space, DROP_STACK_CUT_SHORT);
    return walk;
}

ROUTINE stack_walk_caller(struct workspace *space, __u64 sp, __u64 fp, __u64 anchor,
                          __u64 is_small_block)
{
    struct stack_walker *walker = stack_walker_of(space);

    if (!walker || !stack_begin(space, 0))
        return false;

    struct stack_walk *walk = &walker->walk;

    walk->pc = user_word(sp - ARCH_WORD_BYTES);
    walk->sp = sp;
    walk->fp = fp;
    walker->anchor = anchor;
    walk->is_exact = false;
    walk->level = 1;
    walk->is_small_block = is_small_block;
    walk_to_end(space, walk);
    return walk->varies;
}

ROUTINE stack_walk_whole(struct workspace *space)
{
    struct stack_walk *walk = space ? stack_walk_of(space) : NULL;

    if (!walk || !stack_begin(space, 0))
        return false;
    walk_to_end(space, walk);
    return true;
}

ROUTINE stack_user(struct workspace *space, __u64 depth)
{
    return walk_stack(space, depth) ? stack_intern(space) : 0;
}

ROUTINE stack_user_depth(struct workspace *space)
{
    const struct stack_walk *walk = walk_stack(space, 0);

    return walk ? walk->stack.count : 0;
}

ROUTINE stack_rule_for_return(struct workspace *space, __u64 pc)
{
    struct stack_walker *walker = stack_walker_of(space);
    __u64 packed_rule;

    if (!walker || !read_current_task(walker) || stack_find_region(space, pc - 1) != REGION_FILE)
        return 0;

    struct unwind_rule rule = find_rule(walker, pc - 1, true);

    __builtin_memcpy(&packed_rule, &rule, sizeof(rule));
    return packed_rule;
}

/* Stops once the caller has been located, which sees through a uretprobe's trampoline. */
static long step_to_caller(__u32 index, struct workspace **space)
{
    const struct stack_walk *walk = stack_walk_of(*space);

    (void)index;
    if (!walk)
        return 1;
    if (walk->level > 0)
        return stack_locate_step(*space) == STACK_STEP_AGAIN ? 0 : 1;
    return step_once(*space) ? 1 : 0;
}

ROUTINE stack_user_caller(struct workspace *space)
{
    struct stack_walk *walk = space ? stack_walk_of(space) : NULL;
    struct workspace *context = space;

    if (!walk || !stack_begin(space, 0))
        return 0;
    bpf_loop(MAX_STEPS, step_to_caller, &context, 0);
    request_wanted_file(space, walk);
    return walk->level > 0 ? walk->pc : 0;
}
