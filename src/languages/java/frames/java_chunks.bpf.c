/*
 * A virtual thread that has parked gets its frames back a few at a time. The rest wait in the heap,
 * in a list of chunks, laid out as on the stack but with pointers into them made relative. They are
 * reached from the ContinuationEntry, which lies on the carrier's stack just above the last frame.
 */
#include "languages/java/frames/walk.h"

enum {
    MOST_ENTRY_STEPS = 128, /* past the last frame's arguments and locals */
    ENTRY_ALIGNMENT = 16,
    ENTRY_PARENT = 8,
    ENTRY_CONTINUATION = 16,
    LINK_BYTES = 2 * ARCH_WORD_BYTES,
};

/* `low` and `high` are the code's bounds, and `table` is where an entry's return address is. */
static long try_entry(__u32 turn, struct java_walk **context)
{
    struct java_walk *state = *context;
    __u64 entry = state->wanted + (__u64)turn * ENTRY_ALIGNMENT;
    __u64 return_pc = read_number(entry + state->table, ARCH_WORD_BYTES);

    if (return_pc < state->low || return_pc >= state->high ||
        read_number(entry + ENTRY_PARENT, ARCH_WORD_BYTES) != 0 ||
        read_number(entry + ENTRY_CONTINUATION, ARCH_WORD_BYTES) == 0)
        return 0;
    state->continuation_entry = entry;
    return 1;
}

static __always_inline __u64 first_chunk(const struct context *at)
{
    const struct java_chunks *chunks = &at->jvm->chunks;
    struct java_walk *state = at->state;

    state->wanted = at->walk->sp & -ENTRY_ALIGNMENT;
    state->table =
        (read_int(read_word(chunks->entry_blob) + at->jvm->layout.blob_frame_words) - 1) *
        ARCH_WORD_BYTES;
    state->low = at->jvm->code.start;
    state->high = at->jvm->code.end;
    bpf_loop(MOST_ENTRY_STEPS, try_entry, (void *)&state, 0);
    return read_reference(&at->jvm->objects,
                          read_word(at->state->continuation_entry + ENTRY_CONTINUATION) +
                              chunks->tail);
}

static __always_inline __u64 relative_to(__u64 base, __u64 words)
{
    return base + words * ARCH_WORD_BYTES;
}

/* `link` is where the frame's fp is saved, below its pc. The collector may have moved the chunk. */
static __always_inline __u64 go_to_frozen(const struct context *at, __u64 link, __u64 sp)
{
    at->walk->pc = read_slot(link, JAVA_FRAME_RETURN_PC);
    at->walk->fp = relative_to(link, read_word(link));
    at->walk->sp = sp;
    return is_in(at->jvm->code, at->walk->pc) ? STACK_STEP_UNWOUND : STACK_STEP_LOST;
}

ROUTINE java_enter_chunk(struct workspace *space)
{
    struct context at;

    if (!find_context(space, &at) || at.jvm->chunks.entry_blob == 0)
        return STACK_STEP_LOST;

    const struct java_chunks *chunks = &at.jvm->chunks;
    struct java_walk *state = at.state;

    if (state->chunk)
        state->chunk = read_reference(&at.jvm->objects, state->chunk + chunks->parent);
    else if (!(state->chunk = first_chunk(&at)))
        return STACK_STEP_LOST;
    if (!state->chunk) {
        at.walk->pc = read_word(chunks->entry_pc);
        at.walk->sp = state->continuation_entry;
        return STACK_STEP_UNWOUND;
    }

    __u64 start = state->chunk + chunks->stack;
    __u64 sp = relative_to(start, read_int(state->chunk + chunks->top));

    state->chunk_end = relative_to(start, read_int(state->chunk + chunks->bottom));
    return sp >= state->chunk_end ? STACK_STEP_AGAIN : go_to_frozen(&at, sp - LINK_BYTES, sp);
}

ROUTINE java_leave_frozen(struct workspace *space, __u64 is_interpreted)
{
    struct context at;

    if (!find_context(space, &at))
        return STACK_STEP_LOST;

    __u64 link = at.walk->fp;
    __u64 sp;
    __u64 end;

    if (is_interpreted) {
        __u64 method = read_slot(link, JAVA_FRAME_METHOD);

        java_push_method(space, method,
                         read_slot(link, JAVA_FRAME_BYTECODE) - bytecodes_of(at.jvm, method));
        sp = relative_to(link, read_slot(link, JAVA_FRAME_CALLER_SP));
        end = relative_to(link, read_slot(link, JAVA_FRAME_LOCALS) + 1);
    } else {
        sp = relative_to(at.walk->sp, read_int(at.state->blob + at.jvm->layout.blob_frame_words));
        link = sp - LINK_BYTES;
        end = sp + LINK_BYTES;
    }
    if (end < at.state->chunk_end)
        return go_to_frozen(&at, link, sp);
    at.walk->pc = at.jvm->return_barrier;
    return STACK_STEP_UNWOUND;
}
