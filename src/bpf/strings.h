/* The part of a workspace in which string routines work. Compiled for the host and for BPF. */
#pragma once

#include "abi/folding.h"
#include <linux/types.h>

/*
 * What a loop changes is kept here and not on the stack: Linux 6.1 assumes that a bpf_loop
 * callback runs once, and later kernels follow each value that it may have.
 */
struct string_work {
    __u64 first_length;
    __u64 second_length;
    __u64 at;
    __u64 end;
    __s64 result;
    __u64 detail;
    union {
        __u8 bytes[80]; /* for a number or an address, whatever strsize is */
        struct folding folding;
    };
};

/* After the header come three buffers: two operands, and what strtok() has yet to split. */
#define STRING_BUFFER_BYTES(string_bytes) (((string_bytes) + 15) & ~7ULL)
#define STRING_WORK_BYTES(string_bytes) \
    (sizeof(struct string_work) + 3 * STRING_BUFFER_BYTES(string_bytes))

/* Reads within this distance of scratch memory, but outside what was allocated, fault. */
#define SCRATCH_GUARD_BYTES 64ULL
