/* What the pid provider tells its BPF routines. Compiled both for the host and for BPF. */
#pragma once

#include <linux/types.h>

enum {
    PID_MAX_EXIT_PLANS = 1 << 16,
    PID_CHAIN_LENGTH = 4, /* how many returns can wait for the end of one run of tail calls */
    PID_NO_REGISTER = 0xff,
    PID_STACK_ARGUMENT = 15, /* arg15 is the stack pointer as it was at the function's entry */

    /* The data of a site at an entry or an offset: the frame's size there, and a condition. */
    PID_DATA_FRAME_MASK = (1 << 24) - 1,
    PID_DATA_CONDITION_SHIFT = 24,
    /*
     * That of a site at an exit is the index of its exit plan. Either may be a copy (placement.c).
     */
    PID_DATA_COPY = 1 << 30,
};

/* base + index * scale + displacement, or what is there, from the registers at a site. */
struct pid_value {
    __s64 displacement;
    __u8 base;
    __u8 index;
    __u8 scale;
    __u8 is_loaded;
    __u8 size; /* 8, or 4 for the low half; 0 if the value can't be had */
    __u8 padding[3];
};

enum pid_action {
    PID_RETURN,       /* fires the function's own probe */
    PID_TAIL_CALL,    /* makes it wait in the chain */
    PID_RETURN_CHAIN, /* fires the newest probe that waits for this function */
    PID_PASS_CHAIN,   /* makes those wait for the function that this one jumps to */
};

struct pid_exit_plan {
    struct pid_value value; /* what is returned, or where a tail call goes */
    __s32 stack_offset;     /* from stack_base to the stack pointer at the entry */
    __u8 stack_base;
    __u8 action;
    __u8 condition;
    __u8 is_last; /* no other PID_PASS_CHAIN runs after it at this site */
    __s32 offset; /* of the exit in its function: arg0 */
    __u32 function;
    __u32 program;
    /* A computed jump to between these distances from the site is no tail call. */
    __s32 inside_from;
    __s32 inside_to;
    __u8 call_bytes;    /* if a PID_TAIL_CALL is at a call, after which the function only returns */
    __u8 serves_chains; /* after its own action, as PID_RETURN_CHAIN or PID_PASS_CHAIN would */
    __u8 padding[2];
};

struct pid_place {
    __u64 address;
    __u64 pid;
};

/* The value of pid_followed, for an address that tail calls go to. */
struct pid_followed {
    __u32 function; /* 0 if its exits can't be probed */
    __u32 levels;   /* how long a chain its exits can fire */
    __u64 programs; /* whose probes they can fire: pid_program_bit() of each */
};

/* The only value of pid_control, which sonde maps. */
struct pid_control {
    __u64 token_count;    /* of copies that have acted, and whose site is yet to run */
    __u64 early_returns;  /* fired at a tail call that could not be followed */
    __u64 missed_returns; /* not even that */
    __u64 early_probe_id; /* of one of the first kind */
};

static inline __attribute__((always_inline)) __u64 pid_program_bit(__u32 program)
{
    return 1ULL << (program & 63);
}
