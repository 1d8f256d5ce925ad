/*
 * What each stack held when a heap was at its highest. A new high costs nothing: a stack's amount
 * is put aside only at its first change after one.
 */
#pragma once

#include "providers/heap/snapshot.h"

/* A zeroed one is empty. */
struct peak {
    double bytes;
    double highest_bytes;
    uint64_t highs; /* how many there have been */
    struct table stacks;
    struct arena arena;
};

/* The change is negative for a release. */
void peak_change(struct peak *peak, uint32_t stack, struct amount change);

void peak_count(const struct peak *peak, pid_t pid, uint64_t stack_base, struct snapshot *snapshot);
void peak_close(struct peak *peak);
