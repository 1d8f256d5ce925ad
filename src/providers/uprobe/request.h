/*
 * How a thread of the target asks sonde for probes, and waits for them (watch.h). Compiled both for
 * the host and for BPF.
 */
#pragma once

#include <linux/types.h>

enum request_kind {
    REQUEST_PROBES,    /* libraries have changed, or a function pointer has been set */
    REQUEST_TAIL_CALL, /* to `address`, with `count` returns of the programs in `detail` */
};

/* The value of uprobe_requests. The key is the thread, and sonde answers by deleting it. */
struct request {
    __u32 kind;
    __u32 pid;
    __u64 address;
    __u64 detail;
    __u32 count;
    __u32 has_given_up; /* the thread has gone on */
};

/* The only value of uprobe_listener: what tells a thread that no answer will come. */
struct request_listener {
    __u64 state_address; /* these are in the task_struct of sonde's thread; 0 if it is not known */
    __u64 flags_address;
    __u64 tid_address;
    __u32 tid;
    __u32 has_left;
};

/* A hold point's site data. A word at no distance reads as 0. */
static inline __u32 hold_point_data(__s64 distance_to_word, int holds_if_set)
{
    return (__u32)distance_to_word << 1 | (holds_if_set != 0);
}

#ifdef __bpf__
#include "bpf/routine.h"

ROUTINE uprobe_ask(struct workspace *space, __u64 kind, __u64 address, __u64 detail, __u64 count);

/* The current thread's struct pt_regs as a number, since BPF pointers allow no variable offset. */
static __always_inline __u64 uprobe_registers_address(void)
{
    return bpf_task_pt_regs(bpf_get_current_task_btf());
}
#endif
