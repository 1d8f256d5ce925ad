/* What the routines behind the D library share. BPF only. */
#pragma once

#include "bpf/routine.h"

#define KERNEL_WORD(address, structure, member) \
    kernel_word((address) + KERNEL_OFFSET(structure, member))
#define KERNEL_INT(address, structure, member) ((__u32)KERNEL_WORD(address, structure, member))
#define KERNEL_SHORT(address, structure, member) ((__u16)KERNEL_WORD(address, structure, member))
#define KERNEL_BYTE(address, structure, member) ((__u8)KERNEL_WORD(address, structure, member))

/*
 * Memory of a map as D sees it: a kernel address. A routine may not return a pointer, but the
 * verifier takes what is read back from a map for a number.
 */
static __always_inline __u64 as_number(struct workspace *space, const void *pointer)
{
    volatile __u64 *spare = &space->fault_value;

    *spare = (__u64)pointer;
    return *spare;
}

/* This firing's value of a map that has ONE_FOR_EACH_WORKSPACE. */
static __always_inline void *workspace_scratch(struct workspace *space, struct map_definition *map)
{
    if (!space)
        return NULL;

    __u32 slot = space->slot;

    return bpf_map_lookup_elem(map, &slot);
}

/* The struct folio that a struct page is part of. */
static __always_inline __u64 folio_of_page(__u64 page)
{
    __u64 link = KERNEL_HAS(page, compound_head) ? KERNEL_WORD(page, page, compound_head)
                                                 : KERNEL_WORD(page, page, compound_info);

    if (!(link & 1))
        return page;
    /* It is the head's address, or in later kernels a mask that gives it. */
    return (__s64)link >> 32 == -1 && (__s64)page >> 32 != -1 ? page & link : link - 1;
}
