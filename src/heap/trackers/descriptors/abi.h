/* What the descriptor tracker's routines and sonde both read. Compiled for the host and for BPF. */
#pragma once

#include <linux/types.h>

enum {
    MOST_OPENINGS = 1 << 17,
};

struct opening_key {
    __u32 pid;
    __u32 descriptor;
};

/* How a process last came by a descriptor of this number. */
struct opening {
    __u64 time_ns; /* 0 once it has been closed */
    __u64 stack;
    __u64 inode;
    __u64 is_doubtful; /* a call returned the number, and may have meant something else by it */
};
