/*
 * The blocks that were never tracked, as they are older than tracking or were not sampled. They
 * have no stack, so they are grouped by their C++ class, or else by their size.
 */
#pragma once

#include "providers/heap/holders.h"

/* In a holding, a group's index is added to this. */
#define OLDER_FIRST_STACK (UINT64_C(1) << 63)

struct older_group {
    const char *name; /* "shop::Cart", "200 bytes" or "4 KiB to 8 KiB" */
    bool is_class;
    uint32_t index;
    struct amount amounts[REACH_KINDS];
};

/* A zeroed one is empty. It may gather the searches of several processes. */
struct older_blocks {
    VECTOR(struct older_group *) groups;
    const char *unread_allocator; /* a file whose blocks are not among them, or NULL */
    uint64_t unread_bytes;        /* of heaps that were caught in a change, or are not contiguous */
    struct table by_name;
    struct arena arena;
};

void older_blocks_close(struct older_blocks *older);
