/* Every block of one of PHP's heaps, numbered, as the allocator's own maps describe them. */
#pragma once

#include "base/vector.h"
#include "providers/heap/memory_reader.h"

/* Blocks of one size, side by side: a bin of small ones, or a single large or huge one. */
struct php_run {
    uint64_t start;
    uint64_t block_bytes;
    uint64_t count;
    uint64_t first; /* the number of its first block */
};

struct php_blocks {
    VECTOR(struct php_run) runs; /* by address, and so by number */
    const struct php_run *latest;
    size_t count; /* free ones too */
    uint64_t bytes;
    uint64_t record;    /* the address of the zend_mm_heap, */
    uint64_t huge_list; /* and of that member of it */
};

struct php_block {
    uint64_t start;
    uint64_t end; /* 0 if there is no such block */
    size_t number;
};

/* Of the heap that has a small or large block at `member`. False if there is no such heap. */
bool php_blocks_open(struct php_blocks *blocks, struct memory_reader *reader, uint64_t member);

/* Sets the flag of each block that is on a free list. */
void php_blocks_mark_free(struct php_blocks *blocks, struct memory_reader *reader, bool *flags);

/* The one that an address lies in. */
struct php_block php_block_at(struct php_blocks *blocks, uint64_t address);
struct php_block php_block_numbered(struct php_blocks *blocks, size_t number);

void php_blocks_close(struct php_blocks *blocks);
