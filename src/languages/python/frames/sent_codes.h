/* Receives the code objects that python_code.bpf.c sends, and keeps the more recent ones. */
#pragma once

#include "languages/python/cpython/code.h"
#include "stacks/stacks.h"

/* A zeroed one is closed, and all of these do nothing with it. */
struct sent_codes {
    struct ring_buffer *pieces;
    int sent_fd;
    struct table recent; /* by key */
    struct table older;  /* those that the kernel would send again */
    size_t recent_bytes;
};

/* May be called again. */
bool sent_codes_open(struct sent_codes *codes, const struct stack_maps *maps, struct error *error);
void sent_codes_close(struct sent_codes *codes);

/* Call on each turn of the loop. */
void sent_codes_refresh(struct sent_codes *codes);

/* NULL if it is unknown. It lasts until the next refresh. */
const struct python_code *sent_codes_find(struct sent_codes *codes, uint64_t key);
