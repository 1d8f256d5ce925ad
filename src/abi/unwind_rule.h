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
    UNWIND_BP,          /* bp + offset */
    UNWIND_BX,          /* bx + offset */
    UNWIND_AT_SP,       /* the word at sp + offset, plus `extra` */
    UNWIND_AT_BP,       /* the word at bp + offset, plus `extra`; bp is saved where it points */
    UNWIND_PLT,         /* sp + offset, and a word more from byte `extra` of each entry */
    UNWIND_SIGNAL,      /* the interrupted registers are in a ucontext at sp */
    UNWIND_REGISTER,    /* register number `extra` + offset: only in a frame that was interrupted */
    UNWIND_LINKED,      /* sp + offset, with the return address in register number `extra` */
    UNWIND_SWITCH,      /* bp + offset, which may be on another stack */
};

struct unwind_rule {
    __s32 offset;
    __u8 kind;
    __u8 extra;
    __u8 bp_slot; /* the caller's bp is this many words below the CFA; 0 if it is unchanged */
    __u8 bx_slot;
};

/* The stack pointer, the frame pointer, and the one other register that frames are built on. */
struct unwind_cursor {
    __u64 pc;
    __u64 sp;
    __u64 bp;
    __u64 bx;
};
