/* Whether a stack's outstanding bytes keep rising, or only come and go. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    TREND_SAMPLES = 32,
};

enum verdict {
    VERDICT_UNKNOWN, /* it is too early to say */
    VERDICT_STEADY,
    VERDICT_GROWING,
};

struct trend {
    enum verdict verdict;
    double bytes_per_second;
};

/* The samples are oldest first, and about evenly spaced. */
struct trend trend_judge(const uint64_t *times_ns, const double *bytes, size_t count);

const char *verdict_name(enum verdict verdict); /* NULL if it is unknown */
