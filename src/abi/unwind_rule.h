/* One step from a frame to its caller. Compiled for the host, for BPF and for agents. */
#pragma once

#include <stdbool.h>

#include <linux/types.h>

/* How to find the canonical frame address (CFA), which is the caller's stack pointer. */
enum unwind_kind {
    UNWIND_UNKNOWN,     /* no information: try the frame pointer */
    UNWIND_END,         /* the outermost frame */
    UNWIND_UNSUPPORTED, /* information that no rule can express */
    UNWIND_SP,          /* sp + offset */
    UNWIND_FP,          /* fp + offset */
    UNWIND_ANCHOR,      /* anchor + offset */
    UNWIND_AT_SP,       /* the word at sp + offset, plus `extra` */
    UNWIND_AT_FP,       /* the word at fp + offset, plus `extra`; fp is saved where it points */
    UNWIND_PLT,         /* sp + offset, and a word more from byte `extra` of each entry */
    UNWIND_SIGNAL,      /* the interrupted registers are in a ucontext at sp */
    UNWIND_REGISTER,    /* register number `extra` + offset: only in a frame that was interrupted */
    UNWIND_LINKED,      /* sp + offset, with the return address in register number `extra` */
    UNWIND_SWITCH,      /* fp + offset, which may be on another stack */
};

struct unwind_rule {
    __s32 offset;
    __u8 kind;
    __u8 extra;
    __u8 fp_slot; /* the caller's fp is this many words below the CFA; 0 if it is unchanged */
    __u8 anchor_slot;
};

/* The anchor is the one register beside the stack and frame pointers that frames are built on. */
struct unwind_cursor {
    __u64 pc;
    __u64 sp;
    __u64 fp;
    __u64 anchor;
};
