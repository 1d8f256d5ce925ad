/* What the kernel leak tracker keeps in its maps. Compiled both for the host and for BPF. */
#pragma once

#include <linux/types.h>

enum {
    KERNEL_STACK_FRAMES = 40,
    KERNEL_SLAB_SOURCES = 12,
    KERNEL_NAME_BYTES = 16,
};

struct kernel_settings {
    __u32 only_pid;      /* 0 for all */
    __u32 ignored_pid;   /* sonde's own, or 0 */
    __u64 pid_namespace; /* as base/namespace.h gives it */

    /* The functions by which the slab allocator supplies itself. Its objects count instead. */
    struct {
        __u64 start;
        __u64 size;
    } slab_sources[KERNEL_SLAB_SOURCES];
};

/* In `blocks`, by its address or that of its struct page. */
struct kernel_block {
    __u64 stack; /* 0 if it could not be kept */
    __u64 allocated_ns;
    __u32 size;
    __u32 pid; /* 0 in an interrupt, or outside sonde's namespace */
};

/* In `stacks`, by a hash of its frames. */
struct kernel_stack {
    __u64 frames[KERNEL_STACK_FRAMES]; /* then zeros */

    /* How often the kernel handed out a block from here again, though no free was seen. */
    __u64 unseen_frees;
};

/* In `processes`, by pid. */
struct kernel_process {
    char name[KERNEL_NAME_BYTES];
    __u32 has_exited;
};

/* The only value of `losses`. */
struct kernel_losses {
    __u64 allocations; /* a table was full */
    __u64 stacks;
};
