/*
 * Where threads record probe hits for BPF to replay. It is a BPF array that the process has mapped,
 * so nothing in it can be trusted. Compiled for the agent, the host and BPF.
 */
#pragma once

#include <linux/types.h>

enum {
    RECORDER_RING_BITS = 8,
    RECORDER_RINGS = 1 << RECORDER_RING_BITS,
    RECORDER_RINGS_TRIED = 8,
    RECORDER_HITS_A_RING = 128,
    RECORDER_ARGUMENTS = 6,
    RECORDER_STACK_ARGUMENT = 15, /* in which clauses find a hit's `stack` */
    RECORDER_PROBES = 1 << 18,
    RECORDER_TARGET_BITS = 12,
    RECORDER_SPOT_JUMPS = 1 << 30, /* in a spot's number: it is a tail call through a pointer */
};

struct recorded_hit {
    __u32 spot; /* which instruction, or probe */
    __u16 cpu;
    __u16 flags; /* the processor's */
    __u64 time_ns;
    __u64 logical_thread; /* whose self-> variables it has, or 0 */
    __u64 stack;
    __u64 return_address; /* what the stack pointer points to */
    __u64 result;         /* or where such a tail call goes */
    __u64 arguments[RECORDER_ARGUMENTS];
};

/* One thread's ring. The thread writes `head`, `is_busy` and the hits, and BPF the rest. */
struct recorder_ring {
    __u64 owner; /* the thread pointer or another mark of the thread, or 0 */
    __u64 epoch;
    __u64 head;
    __u64 tail;
    __u64 is_busy; /* a signal handler that finds it set keeps out */
    __u64 padding[3];
    struct recorded_hit hits[RECORDER_HITS_A_RING];
};

struct recorder_rings {
    /*
     * A ring is open only while its epoch is this one. It goes up whenever the process makes a
     * task, which may have the thread pointer of a dead thread, or after vfork of a live one.
     */
    __u64 epoch;
    __u64 padding[7];

    /* Where a tail call can go without waiting for sonde to probe the exits there. */
    __u64 known_targets[1 << RECORDER_TARGET_BITS];

    /* For batch_writer.h. */
    __u64 last_owner;
    __u64 more_padding[7];
    __u16 spots[RECORDER_PROBES]; /* by the agent's number for a probe; 0 if it is not batched */

    struct recorder_ring rings[RECORDER_RINGS];
};

static inline __attribute__((always_inline)) __u32 recorder_scatter(__u64 address, unsigned bits)
{
    return address * 0x9e3779b97f4a7c15ULL >> (64 - bits);
}

static inline __attribute__((always_inline)) __u32 recorder_ring_index(__u64 owner, __u32 attempt)
{
    return (recorder_scatter(owner, RECORDER_RING_BITS) + attempt) % RECORDER_RINGS;
}
