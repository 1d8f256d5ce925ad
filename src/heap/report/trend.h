/* Whether a stack's outstanding bytes keep rising, or only come and go. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "providers/heap/snapshot.h"

enum {
    TREND_SAMPLES = 32,
};

/* The samples are oldest first, and about evenly spaced. */
struct trend trend_judge(const uint64_t *times_ns, const double *bytes, size_t count);

const char *verdict_name(enum trend_verdict verdict); /* NULL if it is unknown */
