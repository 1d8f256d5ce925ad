/* The key under which BPF code finds what sonde knows of a running program. */
#pragma once

#include <linux/types.h>

/*
 * Where exec put a program and its stack. Children of fork have the same, so a pool's new worker is
 * known from its first instruction.
 */
struct process_image {
    __u64 start_code;
    __u64 start_stack;
};
