/* Whether a stack's objects pile up, told by when those that still live were allocated. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "providers/heap/snapshot.h"

struct cohort {
    double bytes;
    double variance;
    size_t samples;
};

/* Set the times, and then add each sample that lives. */
struct cohorts {
    uint64_t start_ns; /* when the stack was first sampled */
    uint64_t end_ns;   /* of the collection that they have survived */
    struct cohort thirds[3];
};

void cohorts_add(struct cohorts *cohorts, uint64_t born_ns, double size, double weight);

/*
 * `marked` have survived a collection of the whole heap, and `all` any collection. `deaths` counts
 * the stack's samples that have not.
 */
struct trend growth_judge(const struct cohorts *marked, const struct cohorts *all, uint64_t deaths);
