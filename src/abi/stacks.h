/* What the BPF stack walker sends to user space. Compiled both for the host and for BPF. */
#pragma once

#include <linux/types.h>

#include "abi/languages.h"
#include "abi/unwind_rule.h"

enum {
    STACK_MAX_DEPTH = 256,
    STACK_PATH_BYTES = 1024,
    STACK_SENT_SETS = 1 << 13,
    STACK_SENT_WAYS = 8,
    STACK_VDSO_KEY = 1,
    UNWIND_LEAF_ROWS = 1024,
    UNWIND_LEAF_RULES = 118, /* so that a chunk and the kernel's header just fit a page */
    UNWIND_LEAF_REACH = 0xfffe,
    UNWIND_BRANCH_CHILDREN = 512,
    UNWIND_MAX_LEVELS = 3,
};

#define STACK_KIND_OF(name, NAME) STACK_##NAME,

enum stack_kind {
    STACK_NATIVE,
    STACK_KERNEL,
    STACK_JIT,   /* code in no file, which a perf map may name */
    STACK_GROUP, /* in a report: not code, but what stacks are grouped by, such as a process */
    FOR_EACH_LANGUAGE(STACK_KIND_OF) STACK_KINDS,
};

static inline __attribute__((always_inline)) int stack_kind_is_language(enum stack_kind kind)
{
    return kind > STACK_GROUP;
}

enum stack_entry_flag {
    /* The address is of the next instruction to run, and not one that a call returns to. */
    STACK_ENTRY_EXACT = 1,
    /* An address as linked stands in for the offset, as .bss has none. */
    STACK_ENTRY_LINKED = 2,
};

/* One frame before it is named. A language's walker and its namer agree on their own meaning. */
struct stack_entry {
    __u64 address; /* native: the file's key */
    __u32 detail;  /* native: the offset in the file */
    __u16 extra;   /* native: enum stack_entry_flag */
    __u16 kind;    /* enum stack_kind */
};

enum stack_message_kind {
    STACK_MESSAGE_STACK,
    STACK_MESSAGE_FILE,
    STACK_MESSAGE_LANGUAGE, /* plus a language's enum stack_kind: for its frame_namer */
};

/* Sent once for each distinct stack of a process, without the unused entries. */
struct stack_message {
    __u16 kind;
    __u8 is_cut_short;
    __u8 is_own; /* only its process can name it; else all that have these frames share the id */
    __u32 pid;   /* 0 for a kernel stack */
    __u64 run;   /* changes when the pid is reused, and at an exec */
    __u64 id;
    __u64 count;
    struct stack_entry entries[STACK_MAX_DEPTH];
};

/* The values of the map `stacks_sent`: a cache line of messages' hashes, the latest first. */
struct stack_sent_set {
    __u64 marks[STACK_SENT_WAYS];
};

/*
 * What the kernel's inode and stat() agree on of a struct file_identity. They differ in the device
 * on btrfs and overlayfs, and in the top of the inode number on overlayfs.
 */
struct stack_inode {
    __u64 number;
    __u64 size;
    __u64 modified_ns;
    __u64 changed_ns;
};

/* Asks for the unwind table of a file that the walker has not met. */
struct stack_file_message {
    __u16 kind;
    __u16 path_size;
    __u32 pid;
    __u64 key;
    struct stack_inode inode;
    __u64 address;               /* where the process has it mapped */
    char path[STACK_PATH_BYTES]; /* its parts, last first, each ending in a NUL */
};

enum stack_file_state {
    STACK_FILE_WANTED,
    STACK_FILE_LOADED,
    STACK_FILE_AGENT,     /* loaded, and sonde's own: its frames are left out */
    STACK_FILE_GENERATED, /* not a program, but memory that a JIT compiler writes */
};

/* What the processes that had a file say of the next one. A higher value overrides a lower. */
enum stack_file_role {
    STACK_ROLE_UNKNOWN,
    STACK_ROLE_PLAIN_LIBRARY, /* of a process that had no language's runtime */
    STACK_ROLE_PLAIN_PROGRAM,
    STACK_ROLE_RUNTIME_PROGRAM,
};

/* Whether a process whose files have these roles, a bit for each, need not be read. */
static inline __attribute__((always_inline)) int stack_roles_are_plain(__u64 roles)
{
    return (roles & ~(1ULL << STACK_ROLE_PLAIN_LIBRARY)) == 1ULL << STACK_ROLE_PLAIN_PROGRAM;
}

/* The values of the map `stack_files`, by key and by hint. */
struct stack_file {
    __u32 root; /* the top chunk of its table */
    __u8 levels;
    __u8 role; /* unknown unless sonde has the file open */
    __u16 state;

    /* For code that a process has moved out of the file. */
    __u32 code_offset;
    __u32 code_size;
    __u32 code_shift; /* how much further it is from the segment before in memory than on disk */
};

/* In both kinds of chunk, `starts` are offsets in the file. They rise; unused ones are all ones. */
struct unwind_leaf {
    __u32 base; /* is added to each start */
    __u16 starts[UNWIND_LEAF_ROWS];
    __u8 rule_numbers[UNWIND_LEAF_ROWS];
    struct unwind_rule rules[UNWIND_LEAF_RULES];
};

struct unwind_branch {
    __u32 first_child; /* the others have the next numbers */
    __u32 starts[UNWIND_BRANCH_CHILDREN];
};

/*
 * The values of the map `unwind_chunks`, by number. A file's table is a tree of them, so that it
 * takes only the memory that it needs.
 */
union unwind_chunk {
    struct unwind_leaf leaf;
    struct unwind_branch branch;
};

static inline __attribute__((always_inline)) __u64 stack_mix(__u64 hash, __u64 word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
    hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93ULL;
    return hash ^ hash >> 29;
}

/* Outlasts a rename or a chmod. It finds a table to go on with until the new key is known. */
static inline __attribute__((always_inline)) __u64 stack_file_hint(const struct stack_inode *inode)
{
    return stack_mix(stack_mix(stack_mix(0, inode->size), inode->modified_ns),
                     (__u32)inode->number);
}

static inline __attribute__((always_inline)) __u64 stack_file_key(const struct stack_inode *inode)
{
    return stack_mix(stack_file_hint(inode), inode->changed_ns);
}
