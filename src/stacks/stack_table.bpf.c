/*
 * Interns stacks. A stack's id is a hash of its frames, and the frames go to user space the first
 * time that a process has them. The kernel keeps just what has been sent, so no number of distinct
 * stacks fills it: one that has been pushed out, or cleared out, is merely sent again.
 */
#include "stacks/walker.h"

enum {
    RING_BYTES = 4 << 20,
    HASHED_AT_ONCE = 64,
};

DEFINE_MAP(stack_walks, .type = BPF_MAP_TYPE_ARRAY, .key_size = sizeof(__u32),
           .value_size = sizeof(struct stack_walker), .max_entries = ONE_FOR_EACH_WORKSPACE);
DEFINE_MAP(stack_messages, .type = BPF_MAP_TYPE_RINGBUF, .max_entries = RING_BYTES);
DEFINE_MAP(stacks_sent, .type = BPF_MAP_TYPE_ARRAY, .key_size = sizeof(__u32),
           .value_size = sizeof(struct stack_sent_set), .max_entries = STACK_SENT_SETS,
           .flags = BPF_F_MMAPABLE);

struct loop {
    struct stack_message *stack;
    const __u64 *addresses;
};

/* Several to a call, as that costs more than the hashing. */
static long hash_entries(__u32 batch, struct loop *loop)
{
    struct stack_message *stack = loop->stack;
    __u64 first = at_most(batch * HASHED_AT_ONCE, STACK_MAX_DEPTH - HASHED_AT_ONCE);
    __u64 id = stack->id;
    __u64 kinds = 0;

#pragma nounroll
    for (__u64 i = 0; i < HASHED_AT_ONCE; i++) {
        const struct stack_entry *entry = &stack->entries[first + i];

        if (first + i >= stack->count)
            break;
        id ^= entry->address + ((const __u64 *)entry)[1] * 0xff51afd7ed558ccdULL;
        id *= 0x9e3779b97f4a7c15ULL;
        id ^= id >> 32;
        kinds |= 1ULL << entry->kind % 64;
    }
    stack->id = id;
    stack->is_own |= kinds >> STACK_JIT & 1;
    return 0;
}

/* By the regions that walks in this process have met lately. */
static __always_inline bool is_in_plain_program(const struct stack_walker *walker)
{
    __u64 roles = 0;

    /* Without branches, so that the verifier sees one path. */
#pragma unroll
    for (unsigned i = 0; i < REMEMBERED_REGIONS; i++) {
        __u64 is_used = -walker->regions[i].size;

        __asm__ volatile("" : "+r"(is_used));
        roles |= is_used >> 63 << walker->regions[i].file.role % 64;
    }
    return stack_roles_are_plain(roles);
}

/*
 * Waking sonde is a large part of what a sample costs, and it soon looks anyway. What can't wait is
 * a program that it may not know, frames that only the process can name, and a flood.
 */
static __always_inline __u64 wakeup_for(struct stack_walker *walker)
{
    __u64 pid = walker->walk.stack.pid;
    __u64 program = is_in_plain_program(walker) ? 0 : walker->walk.stack.run;
    bool is_urgent =
        pid != 0 && ((program != 0 && program != walker->last_sender) || walker->walk.is_urgent);

    if (pid != 0 && program != 0)
        walker->last_sender = program;
    if (is_urgent || bpf_ringbuf_query(&stack_messages, BPF_RB_AVAIL_DATA) > RING_BYTES / 32)
        return BPF_RB_FORCE_WAKEUP;
    return BPF_RB_NO_WAKEUP;
}

ROUTINE stack_intern(struct workspace *space)
{
    struct stack_walker *walker = stack_walker_of(space);

    if (!walker || walker->walk.stack.count == 0)
        return 0;

    struct stack_message *stack = &walker->walk.stack;
    struct loop loop = {stack};

    stack->kind = STACK_MESSAGE_STACK;
    stack->run = stack->pid ? stack->run : 0;
    stack->is_own = stack->pid && walker->walk.is_urgent;
    stack->id = stack_mix(stack->count, (__u64)stack->is_cut_short << 32);
    bpf_loop((stack->count + HASHED_AT_ONCE - 1) / HASHED_AT_ONCE, hash_entries, &loop, 0);
    /* Even ids are given out in user space. */
    stack->id = stack_mix(stack->id, stack->is_own ? stack->run : 0) | 1;

    __u64 mark = stack->id + stack->run;

    if (stack_was_sent(mark))
        return stack->id;

    __u64 size = offsetof(struct stack_message, entries) +
                 at_most(stack->count, STACK_MAX_DEPTH) * sizeof(struct stack_entry);

    /* In this order, so that an id is never used before its frames are on their way. */
    if (bpf_ringbuf_output(&stack_messages, stack, size, wakeup_for(walker)) != 0) {
        count_drop(space, DROP_STACK);
        return 0;
    }
    stack_note_sent(mark);
    return stack->id;
}

static long copy_kernel_entry(__u32 index, struct loop *loop)
{
    __u64 address = kernel_word((__u64)(loop->addresses + index));

    loop->stack->entries[at_most(index, STACK_MAX_DEPTH - 1)] =
        (struct stack_entry){address, 0, index == 0 ? STACK_ENTRY_EXACT : 0, STACK_KERNEL};
    return 0;
}

ROUTINE stack_intern_kernel(struct workspace *space, __u64 offset, __u64 bytes)
{
    struct stack_walker *walker = stack_walker_of(space);

    if (!walker || (__s64)bytes <= 0)
        return 0;

    struct stack_message *stack = &walker->walk.stack;
    struct loop loop = {stack, (const __u64 *)(space->address + offset)};

    stack->pid = 0;
    stack->is_cut_short = false;
    stack->count = at_most(bytes / sizeof(__u64), STACK_MAX_DEPTH);
    bpf_loop(stack->count, copy_kernel_entry, &loop, 0);
    return stack_intern(space);
}

#define PUSH_CLASS(name, NAME) name##_push_class(space, class);

/* 0 if the thread waits for no lock. */
ROUTINE stack_intern_with_lock(struct workspace *space, __u64 has_walked)
{
    return stack_push_lock(space, has_walked) ? stack_intern(space) : 0;
}

ROUTINE stack_intern_with_class(struct workspace *space, __u64 has_walked, __u64 class)
{
    if (!has_walked)
        return 0;
    FOR_EACH_LANGUAGE_WITH_OBJECTS(PUSH_CLASS)
    return stack_intern(space);
}
