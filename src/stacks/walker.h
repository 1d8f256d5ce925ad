/* For BPF code: the part of a walk's state that languages don't see. */
#pragma once

#include "stacks/walk.h"

enum {
    REMEMBERED_REGIONS = 8,
    REMEMBERED_RULE_BITS = 6,
    MAPLE_NODE_WORDS = 32,
    STACK_WINDOW_WORDS = 256,
};

enum region_kind {
    REGION_NOT_CODE,
    REGION_FILE,
    REGION_GENERATED,
    REGION_UPROBES, /* the kernel's page of displaced instructions and its return trampoline */
};

/* One mapping of the current process. */
struct region {
    __u64 start;
    __u64 size;
    __u64 offset; /* of `start` in the file */
    __u64 key;
    __u64 kind;
    struct stack_file file;
};

/* Of a return address. These come up again and again, and are worth having close together. */
struct remembered_rule {
    __u64 place; /* a table's root, and an offset */
    struct unwind_rule rule;
};

/* The values of the map `stack_walks`. */
struct stack_walker {
    struct stack_walk walk;
    __u64 phase;
    __u64 anchor;
    __u64 last_sender;     /* says which run of which program the last new stack came from */
    __u64 memory;          /* the address of the mm_struct */
    __u64 return_instance; /* the next of the thread's return addresses that uretprobes replaced */

    struct region region; /* what stack_find_region found last */
    struct region regions[REMEMBERED_REGIONS];
    __u64 region_count;
    __u64
        layout; /* says which state of which process the regions are of; 0 if they can't be kept */

    struct remembered_rule rules[1 << REMEMBERED_RULE_BITS];

    __u64 window_start; /* a copy of some of the stack, to save a helper call for each word */
    __u64 window_size;
    __u64 window[STACK_WINDOW_WORDS];

    __u64 cursor; /* of the loop that is running: a tree node, or a dentry */
    __u64 mount;
    __u64 origin;
    struct stack_inode inode;
    __u64 node[MAPLE_NODE_WORDS];
    __u64 wanted_file; /* the struct file that `request` is about; 0 if there is nothing to ask */
    struct stack_file_message request;
    char request_overflow[256]; /* lets the verifier see that a part of a path always fits */
};

static __always_inline struct stack_walker *stack_walker_of(struct workspace *space)
{
    return space ? (struct stack_walker *)stack_walk_of(space) : NULL;
}

#define KERNEL_WORD(address, structure, member) \
    kernel_word((address) + KERNEL_OFFSET(structure, member))

/* Sets walker->region to the one around a user address, and returns its kind. */
ROUTINE stack_find_region(struct workspace *space, __u64 address);

/* Asks for the table of walker->wanted_file. It is done after the walk, to keep calls shallow. */
ROUTINE stack_request_file(struct workspace *space);
