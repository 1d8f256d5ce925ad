/*
 * For BPF code: the state of a walk up a user stack, and the hooks through which a language adds
 * its frames. The walker (unwind.bpf.c) offers each machine frame to each language's hook,
 * innermost first, and handles it itself if none takes it.
 *
 * A hook does one small step and asks to be called again, so that it needs no loop of its own. The
 * whole chain of calls shares 512 bytes of BPF stack and 8 levels: a hook may use 128 bytes and two
 * levels below itself. Larger state belongs in a map with ONE_FOR_EACH_WORKSPACE entries.
 */
#pragma once

#include "abi/image.h"
#include "abi/stacks.h"
#include "bpf/routine.h"

enum stack_step {
    STACK_STEP_PASS,    /* go on as usual. The hook may have pushed entries first */
    STACK_STEP_AGAIN,   /* call the hook again for the same machine frame */
    STACK_STEP_UNWOUND, /* the hook named the frame, and set pc, sp and fp to its caller's */
    STACK_STEP_END,     /* this was the outermost frame */
    STACK_STEP_LOST,    /* the stack can't be walked further */
};

struct stack_code {
    __u64 start;
    __u64 size;
};

/* A language's own words, zero when a walk starts. */
struct stack_language {
    __u64 is_absent;           /* set this, and the hook is not called again in this walk */
    struct stack_code code[2]; /* set these, and it is not called for other code of a file */
    __u64 words[15];
};

#define STACK_LANGUAGE_MEMBER(name, NAME) struct stack_language name;

struct stack_walk {
    __u64 pc;
    __u64 sp;
    __u64 fp;
    __u64 is_exact;   /* pc was interrupted or probed, and is not a return address */
    __u64 is_in_file; /* pc is in a mapped file or the vDSO, so not in generated code */
    __u64 level;      /* how many machine frames have been left behind */
    __u64 is_over;    /* set for one last round of calls, in which to push what is left */
    __u64 registers;  /* the kernel address of the struct pt_regs of level 0 */
    __u64 depth;      /* how many entries are wanted */
    __u64 is_urgent;  /* set by a hook whose entries can only be named while the process lasts */
    __u64 varies;     /* the return addresses alone do not settle what the entries are */

    /*
     * The walk is for a small block, and starts at the allocator's caller. A language that takes
     * every object of its own from there may stay out, which spares later blocks the walk.
     */
    __u64 is_small_block;

    struct process_image image;

    FOR_EACH_LANGUAGE(STACK_LANGUAGE_MEMBER)
    struct stack_message stack; /* its pid and run are set */
};

extern struct map_definition stack_walks, stack_messages, stacks_sent;

static __always_inline struct stack_walk *stack_walk_of(struct workspace *space)
{
    __u32 slot = space->slot;

    return bpf_map_lookup_elem(&stack_walks, &slot);
}

static __always_inline void stack_push(struct stack_walk *walk, enum stack_kind kind, __u64 address,
                                       __u32 detail, __u16 extra)
{
    __u64 count = walk->stack.count;

    if (kind != STACK_NATIVE)
        walk->varies = true;
    if (count >= walk->depth)
        return;
    walk->stack.entries[at_most(count, STACK_MAX_DEPTH - 1)] =
        (struct stack_entry){address, detail, extra, kind};
    walk->stack.count = count + 1;
}

static __always_inline volatile struct stack_sent_set *stack_sent_set_of(__u64 mark)
{
    __u32 set = (mark >> 32) % STACK_SENT_SETS;

    return bpf_map_lookup_elem(&stacks_sent, &set);
}

/* Whether the message with this hash has been put in stack_messages. It may have been forgotten. */
static __always_inline bool stack_was_sent(__u64 mark)
{
    const volatile struct stack_sent_set *sent = stack_sent_set_of(mark);

    for (unsigned way = 0; sent && way < STACK_SENT_WAYS; way++)
        if (sent->marks[way] == mark)
            return true;
    return false;
}

static __always_inline void stack_note_sent(__u64 mark)
{
    volatile struct stack_sent_set *sent = stack_sent_set_of(mark);

    if (!sent)
        return;
    for (unsigned way = STACK_SENT_WAYS - 1; way > 0; way--)
        sent->marks[way] = sent->marks[way - 1];
    sent->marks[0] = mark;
}

static __always_inline bool stack_is_in_code(const struct stack_walk *walk,
                                             const struct stack_language *language)
{
    const struct stack_code *code = language->code;
    __u64 pc = walk->pc - 1 + walk->is_exact;

    return pc - code[0].start < code[0].size || pc - code[1].start < code[1].size;
}

/* The hooks. They return an enum stack_step. */
#define STACK_DECLARE_HOOK(name, NAME) ROUTINE name##_stack_step(struct workspace *space);
FOR_EACH_LANGUAGE(STACK_DECLARE_HOOK)

/* These return a stack's id, or 0 for an empty or a dropped one. A depth of 0 means the most. */
ROUTINE stack_user(struct workspace *space, __u64 depth);
ROUTINE stack_intern_kernel(struct workspace *space, __u64 offset, __u64 bytes);

/*
 * For a function that has just been called: walks from its caller, whose registers these are, and
 * returns whether the stack `varies`. stack_intern then gives its id, and sends it if it is new.
 */
ROUTINE stack_walk_caller(struct workspace *space, __u64 sp, __u64 fp, __u64 anchor,
                          __u64 is_small_block);
ROUTINE stack_intern(struct workspace *space);

/* Walks as stack_user does, but leaves it to stack_intern. False if there is no user stack. */
ROUTINE stack_walk_whole(struct workspace *space);

/* The struct unwind_rule of the frame that a return address leads to, or 0 if it has none yet. */
ROUTINE stack_rule_for_return(struct workspace *space, __u64 pc);

ROUTINE stack_user_depth(struct workspace *space);
ROUTINE stack_user_caller(struct workspace *space);

/*
 * After a walk, these push an entry whose frames are of the kind STACK_GROUP: for the lock that the
 * thread waits for, if they return true, and for the class of an object.
 */
#define STACK_DECLARE_OBJECT_HOOKS(name, NAME)         \
    ROUTINE name##_push_lock(struct workspace *space); \
    ROUTINE name##_push_class(struct workspace *space, __u64 class);
FOR_EACH_LANGUAGE_WITH_OBJECTS(STACK_DECLARE_OBJECT_HOOKS)

#define STACK_PUSH_LOCK(name, NAME) \
    if (name##_push_lock(space))    \
        return true;

/* These call them, and take what stack_walk_whole returned. 6.1 has no level of calls to spare. */
static __always_inline bool stack_push_lock(struct workspace *space, __u64 has_walked)
{
    if (has_walked) {
        FOR_EACH_LANGUAGE_WITH_OBJECTS(STACK_PUSH_LOCK)
    }
    return false;
}

ROUTINE stack_intern_with_class(struct workspace *space, __u64 has_walked, __u64 class);
ROUTINE stack_intern_with_lock(struct workspace *space, __u64 has_walked);
