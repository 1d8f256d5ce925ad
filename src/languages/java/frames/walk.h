/* For BPF code: what the walkers of Java frames on the stack and in the heap share. */
#pragma once

#include "abi/arch/frames.h"
#include "languages/java/abi/stack.h"
#include "languages/java/arch/frames.h"
#include "stacks/walk.h"

enum {
    LARGEST_METHOD = 1 << 16,
};

extern struct map_definition java_processes;

/* Kept in the walk's words. */
struct java_walk {
    __u64 blob;
    __u64 scopes;
    __u64 metadata;
    __u64 next_scope; /* not 0 while the methods inlined at this pc are being pushed */
    __u64 entry_pc;   /* stands in for the pc of the frame that a site was called from */
    __u64 probed;     /* the method that called it, in that frame */

    /* For a virtual thread's frames in the heap. */
    __u64 continuation_entry;
    __u64 chunk;
    __u64 chunk_end;

    /* For a search in a loop. */
    __u64 table;
    __u64 low;
    __u64 high;
    __u64 wanted;
};

/* What each routine starts from. */
struct context {
    struct stack_walk *walk;
    struct java_walk *state;
    const struct java_process *jvm;
};

static __always_inline bool find_context(struct workspace *space, struct context *out)
{
    out->walk = space ? stack_walk_of(space) : NULL;
    if (!out->walk)
        return false;
    out->state = (struct java_walk *)out->walk->java.words;
    out->jvm = bpf_map_lookup_elem(&java_processes, &out->walk->stack.pid);
    out->walk->java.is_absent = !out->jvm;
    return out->jvm != NULL;
}

/* Only the JVM can name it. The stacks of its compilers and collectors have none, and can wait. */
static __always_inline void push_entry(struct stack_walk *walk, __u64 address, __u32 mark,
                                       __u16 extra)
{
    walk->is_urgent = true;
    stack_push(walk, STACK_JAVA, address, mark, extra);
}

/* 0 if it can't be read. */
static __always_inline __u64 read_number(__u64 address, __u32 size)
{
    __u64 value = 0;

    user_read(&value, size, address);
    return value;
}

static __attribute__((noinline, unused)) __u64 read_word(__u64 address)
{
    return read_number(address, sizeof(__u64));
}

static __attribute__((noinline, unused)) __s64 read_int(__u64 address)
{
    return (__s32)read_number(address, sizeof(__s32));
}

static __always_inline __u64 read_slot(__u64 frame_pointer, enum java_frame_slot slot)
{
    return read_word(frame_pointer + (__s64)slot * ARCH_WORD_BYTES);
}

static __always_inline __u64 read_reference(const struct java_objects *objects, __u64 address)
{
    __u64 word = read_word(address);

    if (objects->references == JAVA_REFERENCES_COLOURED)
        return java_uncolour(word);
    if (objects->references == JAVA_REFERENCES_PLAIN)
        return word;
    return (__u32)word ? objects->heap_base + ((__u64)(__u32)word << (objects->heap_shift & 63))
                       : 0;
}

static __always_inline bool is_in(struct java_range range, __u64 address)
{
    return address - range.start < range.end - range.start;
}

/* Where a method's bytecodes start, or 0 if it is no method. */
static __always_inline __u64 bytecodes_of(const struct java_process *jvm, __u64 method)
{
    __u64 constants = read_word(method + jvm->layout.method_constants);

    return constants ? constants + jvm->layout.constants_bytes : 0;
}

ROUTINE java_push_method(struct workspace *space, __u64 method, __u64 index);

/* At the return barrier: goes to the first frame of the next chunk, or else to the carrier's. */
ROUTINE java_enter_chunk(struct workspace *space);

/* Leaves a frame in a chunk. An interpreted one is pushed first. */
ROUTINE java_leave_frozen(struct workspace *space, __u64 is_interpreted);
