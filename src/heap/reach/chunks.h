/* The blocks that glibc's malloc has given out, found by its own records. */
#pragma once

#include "heap/reach/roots.h"
#include "providers/heap/memory_reader.h"

struct chunks {
    struct spans in_use;     /* sorted: what the program may use of each */
    struct spans walked;     /* memory that has nothing else but free space and headers */
    uint64_t unwalked_bytes; /* of heaps whose chunks did not lead to their end */
};

/* False if the module's variables have no arena that is in use. The caller closes both lists. */
bool chunks_find(struct chunks *chunks, struct memory_reader *reader, const struct module *module);
