/* What sonde writes into the heap agent's own memory, and what its stubs rely on. */
#pragma once

#include <stdint.h>

#include "abi/heap/channel.h"
#include "abi/unwind_rule.h"

enum {
    HEAP_OBJECTS = 2048,
    HEAP_ALLOCATOR_RANGES = 256,
    HEAP_UNWINDERS = 8,

    /* Threads count down to their next sample in stripes that their stack pointers choose. */
    HEAP_STRIPE_BITS = 12,
    HEAP_STRIPE_SHIFT = 18,
    HEAP_FILTER_SHIFT = 7,
    HEAP_FILTER_BYTES = 1 << 16,
};

/* Lies beside the stub that leads from a patched function to the agent. */
struct heap_hook {
    uint64_t original; /* runs the function as it was */
    struct heap_function function;
};

/* A row of the search table that sonde makes for a file without .eh_frame_hdr. */
struct heap_index_row {
    uint32_t start;        /* from the object's start */
    uint32_t entry_offset; /* in its region */
};

/* A row of the table that sonde makes from .debug_frame, which is not loaded. */
struct heap_rule_row {
    uint64_t start;
    struct unwind_rule rule;
};

/* A loaded file, as far as unwinding needs to know it. */
struct heap_object {
    uint64_t start;
    uint64_t end;    /* 0 if this row is unused */
    uint64_t region; /* holds .eh_frame */
    uint64_t region_size;
    uint64_t header; /* .eh_frame_hdr, or else */
    uint64_t index;
    uint64_t shift; /* of a second mapping of some code, from the load that has the tables */
    uint64_t rules;
    uint64_t rule_rows;
    uint32_t index_rows;
    uint16_t file;       /* its number in the channel's `files`, from 1 */
    uint16_t is_lasting; /* the dynamic linker's list does not tell whether it is there */
};

/* Code from which a call is the allocator's own, and the functions that register unwind tables. */
struct heap_allocators {
    uint64_t range_count;
    struct {
        uint64_t start;
        uint64_t end;
    } ranges[HEAP_ALLOCATOR_RANGES];
    uint64_t unwinders[HEAP_UNWINDERS];
};

/* How the agent calls a function. */
enum heap_way {
    WAY_JUMP, /* it leaves no frame, and does not see the result */
    WAY_CALL,
    WAY_CALL_WITH_STACK_ARGUMENTS,
    WAY_BORROWED, /* and up, one for each order of saved registers: see arch/borrowed_frame.h */
};

struct heap_borrowed_frame {
    uint64_t return_address; /* 0 if there is none */
    uint32_t bytes;
    uint32_t way;
};

struct heap_setup {
    struct heap_channel *channel;
    uint64_t ring_bits;
    struct heap_borrowed_frame borrowed;
    struct heap_answers *answers; /* or NULL, and the agent makes system calls */
    uint64_t sample_bytes;
    uint64_t seed;
    uint64_t loader_wait_ns; /* how long dlopen may wait for sonde to patch a new allocator */
    uint64_t debug_record;   /* the dynamic linker's struct r_debug, or 0 */
    uint64_t own_frames;     /* the agent's .eh_frame */
    struct heap_allocators allocators;
    uint64_t unloaded_start; /* what lies around all the files that have gone */
    uint64_t unloaded_end;
    uint64_t object_count;
    struct heap_object objects[HEAP_OBJECTS];
};

struct heap_stripe {
    _Alignas(64) uint64_t bytes_left;
};

static inline uint32_t heap_stripe_of(uint64_t stack_pointer)
{
    return (stack_pointer >> HEAP_STRIPE_SHIFT) % (1 << HEAP_STRIPE_BITS);
}

/* Neighbours share a byte, so that the filter takes little of the cache from a compact heap. */
static inline uint16_t heap_filter_index(uint64_t address)
{
    return address >> HEAP_FILTER_SHIFT;
}
