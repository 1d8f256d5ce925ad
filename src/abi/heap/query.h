/*
 * How the heap agent asks the kernel something without a system call, which a seccomp filter could
 * forbid at any time. It runs a nop that sonde has a uprobe on, whose program (queries.bpf.c)
 * leaves the answer in a BPF array that the process has mapped. Once sonde has gone, no answer
 * comes.
 *
 * At a second nop it has the BPF walker take a stack, which is how it gets every language's frames.
 */
#pragma once

#include "abi/heap/event.h"
#include "abi/unwind_rule.h"

enum {
    HEAP_ANSWER_SLOTS = 1023,
    HEAP_DEPTH_BITS = 9,
};

union heap_answer {
    __u64 word;
    struct {
        __u32 ticket;
        __u32 pid : 29; /* as the process sees itself. For a walk, see heap_seal_of */
        __u32 is_readable : 1;
        __u32 has_seccomp : 1;
        __u32 is_given : 1; /* as the top bit, it also keeps a search for pointers away */
    };
};

struct heap_answer_slot {
    union heap_answer answer;
    __u64 stack; /* the walker's id, or 0 if the return addresses alone say all there is to say */
};

struct heap_answers {
    __u64 key; /* several sondes may be probing one agent's file, each for its own processes */
    __u64 tickets;
    struct heap_answer_slot slots[HEAP_ANSWER_SLOTS];
};

/* On the asking thread's stack. */
struct heap_query {
    __u64 key;
    __u64 ticket;
    __u64 address; /* to be tried for reading */

    /* For a walk. */
    struct unwind_cursor caller;
    __u64 is_small_block;
};

/* Tells that a slot's two words are of one answer. The stack's depth goes in the bits below it. */
HEAP_INLINE __u32 heap_seal_of(__u64 stack)
{
    return stack >> (35 + HEAP_DEPTH_BITS) << HEAP_DEPTH_BITS;
}
