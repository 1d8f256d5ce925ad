/* What an allocator's functions do, and the events that report it. Also compiled for BPF. */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

#define HEAP_INLINE static inline __attribute__((always_inline))
#define HEAP_ADDRESS_MASK ((1ULL << HEAP_ADDRESS_BITS) - 1)

enum {
    HEAP_ADDRESS_BITS = 48,
    HEAP_PAGE_BYTES = 4096,
    HEAP_ARGUMENT_COUNT = 6,
    HEAP_NO_ARGUMENT = 7,
    HEAP_LARGE_BLOCK_BYTES = 16 << 10, /* see is_small_block in stacks/walk.h */
};

enum heap_role {
    ROLE_ALLOCATE,
    ROLE_ALLOCATE_INTO, /* stores the block through its first argument, and returns 0 */
    ROLE_REALLOCATE,    /* the old block is the first argument */
    ROLE_MAP,
    ROLE_REMAP,
    /* Nothing that the following return matters. */
    ROLE_RELEASE,
    ROLE_UNMAP,
    ROLE_EXIT,   /* exit(), from where on the stack and the registers hold only leftovers */
    ROLE_LOADER, /* what the dynamic linker calls for debuggers when its list changes */
};

struct heap_function {
    __u8 role;
    __u8 size_argument : 4;  /* or HEAP_NO_ARGUMENT */
    __u8 count_argument : 4; /* multiplies the size; or HEAP_NO_ARGUMENT */
    __u8 block_argument;     /* of a release */
    __u8 is_pool : 1;        /* named by the user: its blocks may lie inside others */
    __u8 may_throw : 1;
};

/*
 * A block is reported after it is allocated and before it is released, so an address that passes
 * from one thread to another is seen in the right order. A resize is both, and can fail.
 */
enum heap_event_kind {
    EVENT_NONE,
    EVENT_ALLOCATE,
    EVENT_RELEASE,
    EVENT_POOL_ALLOCATE,
    EVENT_POOL_RELEASE,
    EVENT_RESIZE, /* a release that EVENT_RESIZE_FAILED takes back */
    EVENT_RESIZE_FAILED,
    EVENT_MAP, /* sizes of mappings count pages. Without a stack it is the allocator's own */
    EVENT_UNMAP,
    EVENT_REMAP, /* an unmap that EVENT_REMAP_FAILED takes back */
    EVENT_REMAP_FAILED,
    EVENT_EXIT,     /* the address is the stack pointer of the caller of exit() */
    EVENT_ROOT,     /* the address was in one of that caller's registers */
    EVENT_LOADER,   /* the list of libraries has changed; the size counts such events */
    EVENT_ANNOUNCE, /* the address is the pid, as the sender sees it, that its tag now stands for */
    EVENT_STACK_WORD, /* of a new stack: its index as the stack, and its top bits as the size */
};

HEAP_INLINE bool heap_role_returns_block(enum heap_role role)
{
    return role < ROLE_RELEASE;
}

HEAP_INLINE __u64 heap_pages(__u64 bytes)
{
    return bytes / HEAP_PAGE_BYTES + (bytes % HEAP_PAGE_BYTES != 0);
}

HEAP_INLINE __u64 heap_mix(__u64 value)
{
    return value * 0x9e3779b97f4a7c15ULL;
}

HEAP_INLINE __u64 heap_hash_add(__u64 hash, __u64 word)
{
    return heap_mix((hash << 23 | hash >> 41) ^ word);
}

/* An unmap is reported before it is done, so one that the kernel will refuse must not be. */
HEAP_INLINE bool heap_can_unmap(__u64 address, __u64 size)
{
    return address % HEAP_PAGE_BYTES == 0 && size && (address | size) <= HEAP_ADDRESS_MASK;
}
