/* Pointers into the middle of a block that are the usual way to hold it. */
#pragma once

#include "providers/heap/blocks/blocks.h"
#include "providers/heap/memory_reader.h"

/* Whether `pointer`, which lies in the block, is as good as one to its start. */
bool interior_holds_block(struct memory_reader *reader, const struct process *process,
                          const struct block *block, uint64_t pointer);
