/*
 * Where the members of the kernel's structs are. Its BTF is read in place, and only as far as the
 * struct in question: libbpf would first copy and index megabytes, for longer than a start takes.
 */
#pragma once

#include <stdint.h>

#include "base/table.h"
#include "base/vector.h"

struct passed_struct {
    uint32_t id;
    uint32_t initials; /* of its tag */
};

/* A zeroed one knows nothing yet. It keeps no pointer, so the BTF may move between questions. */
struct kernel_layout {
    VECTOR(uint32_t) marks; /* the offsets of some types, at even steps of their ids */
    struct table structs;   /* ids, by tag */
    uint32_t task_offset;   /* of task_struct among the types, once it has been sought */

    /* How far the search for structs has come, so that no type is passed twice. */
    VECTOR(struct passed_struct) passed;
    uint32_t passed_types;
    uint32_t passed_bytes;
};

/* In bytes; -1 if there is no such struct or member. `btf` is the kernel's own, so it is trusted.
 */
int64_t kernel_layout_size(struct kernel_layout *layout, const void *btf, const char *tag);
int64_t kernel_layout_offset(struct kernel_layout *layout, const void *btf, const char *tag,
                             const char *member);

void kernel_layout_close(struct kernel_layout *layout);
