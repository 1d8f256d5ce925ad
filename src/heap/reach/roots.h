/* The memory and the registers from which a process could still reach its blocks. */
#pragma once

#include "heap/trackers/native/allocators.h"
#include "process/follower.h"
#include "providers/heap/blocks/live_heap.h"

struct span {
    uint64_t start;
    uint64_t end;
    union {
        struct block *block;
        bool is_allocators; /* of a root: it holds pointers to the headers of free chunks */
    };
};

struct spans {
    VECTOR_OF(struct span);
};

struct words {
    VECTOR_OF(uint64_t);
};

struct roots {
    struct spans memory; /* may still cover blocks */
    struct spans stacks; /* count even where they lie in a tracked mapping */
    struct words words;
};

enum mapping_use {
    MAPPING_PROGRAMS,
    MAPPING_THREAD_STACK,
    MAPPING_ALLOCATORS,
    MAPPING_LANGUAGES, /* never lost, and it may hold pointers */
};

struct searched_process {
    const struct process *process;
    struct live_heap *live_heap;
    const struct last_threads *threads;
    struct allocators *allocators;

    /* If not, blocks that were never recorded may hold pointers, so the whole heap is a root. */
    bool live_heap_is_whole;

    bool is_running;         /* or it is a copy of one that is */
    struct words more_roots; /* pointers from memory that a copy lacks */

    struct holders *holders;    /* or NULL */
    struct older_blocks *older; /* to which those that were not tracked are added; or NULL */
    const struct leaks_options *options;
    uint64_t now_ns;
    uint64_t stack_base;
    void (*name_site)(void *context, uint32_t stack, struct text *out);

    enum mapping_use (*use_of)(void *context, const struct block *mapping);
    void *context;
};

void roots_find(const struct searched_process *searched, struct roots *out);

/* Takes these, which it sorts, out of the roots' memory. */
void roots_leave_out(struct roots *roots, struct spans *gaps);
void roots_close(struct roots *roots);

void spans_sort(struct spans *spans);

/* The first of these sorted spans that ends after `address`, or their end. */
const struct span *spans_after(const struct spans *spans, uint64_t address);
