/* What the eBPF tracker's routines and sonde both read. Compiled for the host and for BPF. */
#pragma once

#include "abi/heap/drops.h"

enum {
    HEAP_SITE_TAGS = 1 << 16,
    HEAP_RECORD_RING_BYTES = 16 << 20,
};

/* The data of a site. */
union heap_site {
    __u32 data;
    struct {
        __u32 tag : 16; /* which member of the family */
        __u32 role : 4;
        __u32 size_argument : 3;
        __u32 count_argument : 3;
        __u32 block_argument : 3;
        __u32 is_pool : 1;
        __u32 may_throw : 1;    /* so the return address is left alone, and the exits are probed */
        __u32 has_returned : 1; /* a uretprobe, and not an exit */
    };
};

struct heap_record {
    __u32 tag;
    __u32 kind;
    __u64 address;
    __u64 size;
    __u64 stack; /* the walker's id */
};

#define HEAP_RECORD_NESTED (~0ULL) /* in place of a stack */
