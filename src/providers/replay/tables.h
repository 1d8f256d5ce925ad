/* What sonde tells the routines that replay recorded hits. Compiled for the host and for BPF. */
#pragma once

#include "abi/recorder_rings.h"

enum {
    REPLAY_MAX_STEPS = 1 << 16,
    REPLAY_DATA_DELIVERS = 1, /* the data of the agent's site; the others only flush */
};

/*
 * What runs at one instruction is a list, which sonde may add to at any time. A hit's `spot` is the
 * index of its head, which runs nothing.
 */
struct replay_step {
    __u32 next;     /* 0 at the end */
    __u16 part;     /* of the replaying program, from 1 */
    __u16 is_entry; /* of a function */
    __u64 value;    /* the cookie; in a head, the address that a uprobe there would see */
};

/* The only value of replay_plan, which sonde maps. */
struct replay_plan {
    __u64 tag;                       /* tells our deliveries from those to another sonde */
    __u32 pid;                       /* the only process that may have rings, or 0 */
    __u32 has_shared_thread_pointer; /* so rings can't tell its threads apart */
    struct replay_step steps[REPLAY_MAX_STEPS];
};

#ifdef __bpf__
#include "bpf/routine.h"

struct thread_identity {
    __u64 key; /* its own, never a logical thread's */
    __u32 pid;
    __u32 tid;
    __u64 kernel_pid; /* in the first namespace */
};

/* One run of a replaying program. */
struct replay_work {
    struct recorded_hit hit; /* the one whose steps are running */
    __u64 pc;
    __u32 next_step;
    __u32 ring; /* which this run has locked, or RECORDER_RINGS */
    __u64 next; /* of the ring's hits */
    __u64 end;
    __u64 floor_ns;
    __u64 ceiling_ns; /* a record from the future would never be printed */

    /* The thread whose hits are running. */
    struct thread_identity thread;

    /* The running thread, and the hit that it has delivered, if any. */
    struct thread_identity running;
    __u64 thread_pointer;
    __u64 delivered_address;
    __u64 delivered_ns;
    __u32 cpu;
    __u32 is_delivered; /* `hit` is */
};

extern struct map_definition replay_works;

static __always_inline struct replay_work *replay_work_of(const struct workspace *space)
{
    __u32 slot = space->slot;

    return bpf_map_lookup_elem(&replay_works, &slot);
}
#endif
