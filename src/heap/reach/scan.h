/* What the two searches of a process share: the one for classes, and the one for holders. */
#pragma once

#include "heap/reach/roots.h"
#include "providers/heap/memory_reader.h"

/* Innermost first. */
enum layer {
    LAYER_POOL,
    LAYER_HEAP,
    LAYER_MAPPING,
    LAYER_COUNT,
};

struct scan {
    const struct process *process;
    struct memory_reader reader;
    struct spans layers[LAYER_COUNT];
    VECTOR(struct block) older; /* in LAYER_HEAP too. The `stack` of each is its group */
    memory_visitor *visit;
    void *context;
    bool skips_shared; /* reading would fill its holes, at a running process's expense */

    VECTOR(struct block *) pending; /* marked, but not yet looked into */
    enum reach source;              /* of the memory that is being read */
    bool in_allocator;              /* it is the allocator's own data */
    struct block *leader;           /* the lost block from which this search set out, or NULL */
};

/* Visits a range, but for the blocks of the layers below `layers`. */
void scan_range(struct scan *scan, uint64_t start, uint64_t end, size_t layers);

/* Before anything is marked. It gives the memory of which every block is now known. */
void scan_add_older(struct scan *scan, const struct searched_process *searched,
                    struct spans *walked);
void scan_count_older(const struct scan *scan, const struct searched_process *searched);

/* Once every block has its class. */
void scan_for_holders(struct scan *scan, const struct searched_process *searched,
                      const struct roots *roots);
