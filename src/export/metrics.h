/*
 * Writes Prometheus's text format, one family at a time:
 *
 *     metrics_begin(metrics, "sonde_drops_total", "counter", "What was lost.");
 *     metrics_label(metrics, "kind", "record");
 *     *metrics_series(metrics) += 3;
 *
 * Series with the same labels are one. Those past a family's limit are summed under
 * overflow="true", so give them in an order that lasts, and counters never fall.
 */
#pragma once

#include "base/table.h"
#include "base/text.h"
#include "base/vector.h"
#include "report/printer.h"

struct series {
    const char *labels;
    double *values;
};

/* A zeroed one is empty. */
struct metrics {
    struct text text;
    struct table families;
    size_t overflow_count;

    /* Of the family that is being written. */
    struct arena arena;
    const char *name; /* NULL if an earlier family has it */
    const double *bounds;
    size_t bound_count;
    bool is_histogram;
    struct text labels;
    VECTOR(struct series) series;
    struct table series_by_labels;
};

void metrics_begin(struct metrics *metrics, const char *name, const char *type, const char *help);

/* The upper bounds rise, and are copied. +Inf is not among them. */
void metrics_begin_histogram(struct metrics *metrics, const char *name, const char *help,
                             const double *bounds, size_t count);

/* For the next series. Both may be untrusted. */
void metrics_label(struct metrics *metrics, const char *name, const char *value);

/* Its value. A histogram's are the count in each bucket alone, then in +Inf, and then the sum. */
double *metrics_series(struct metrics *metrics);

/* A family of one series without labels. */
void metrics_single(struct metrics *metrics, const char *name, const char *type, const char *help,
                    double value);

/* A D aggregation, under its own name. */
void metrics_add_totals(struct metrics *metrics, const struct namer *namer,
                        const struct totals *totals);

/* Moves the text to `out`, and frees the rest. */
void metrics_finish(struct metrics *metrics, struct text *out);
