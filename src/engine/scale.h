/* The rows of a histogram, and which of them each of the kernel's bucket numbers stands for. */
#pragma once

#include "base/arena.h"
#include "dlang/tree.h"
#include "report/value.h"

/* Its kind is SCALE_NONE unless the aggregation quantizes. */
struct scale scale_of_aggregation(struct arena *arena, const struct aggregation *aggregation);

uint32_t scale_index(const struct scale *scale, const struct aggregation *aggregation,
                     uint32_t bucket);
