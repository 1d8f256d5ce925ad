/*
 * How the heap agent asks the kernel something without a system call, which a seccomp filter could
 * forbid at any time. It runs a nop that sonde has a uprobe on, whose program (query.bpf.c) leaves
 * the answer in a BPF array that the process has mapped. Once sonde has gone, no answer comes.
 */
#pragma once

#include <linux/types.h>

enum {
    HEAP_ANSWER_SLOTS = 2046,
};

union heap_answer {
    __u64 word;
    struct {
        __u32 ticket;
        __u32 pid : 29; /* as the process sees itself */
        __u32 is_readable : 1;
        __u32 has_seccomp : 1;
        __u32 is_given : 1; /* as the top bit, it also keeps a search for pointers away */
    };
};

struct heap_answers {
    __u64 key; /* several sondes may be probing one agent's file, each for its own processes */
    __u64 tickets;
    union heap_answer slots[HEAP_ANSWER_SLOTS];
};

/* On the asking thread's stack. */
struct heap_query {
    __u64 key;
    __u64 ticket;
    __u64 address; /* to be tried for reading */
};
