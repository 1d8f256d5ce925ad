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

/* A stack's samples that have been collected. */
struct deaths {
    uint64_t count;
    uint64_t late; /* of those, after they had survived a collection */
};

void cohorts_add(struct cohorts *cohorts, uint64_t born_ns, double size, double weight);

/* `marked` have survived a collection of the whole heap, and `all` any collection. */
struct trend growth_judge(const struct cohorts *marked, const struct cohorts *all,
                          struct deaths deaths);
