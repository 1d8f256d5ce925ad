/* A D aggregation as a family of metrics. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "export/metrics.h"

enum {
    MOST_BOUNDS = 256,
};

static void describe_key(const struct namer *namer, const struct value *key, struct text *out)
{
    if (key->kind == VALUE_INTEGER) {
        print_decimal(out, key->number, key->is_signed, 0);
    } else if (key->kind == VALUE_STACK) {
        namer->stack(namer->context, key->number, out);
        if (out->length > 0)
            text_truncate(out, out->length - 1);
        for (size_t i = 0; i < out->length; i++)
            if (out->bytes[i] == '\n')
                out->bytes[i] = ';';
    } else if (key->kind == VALUE_BYTES) {
        for (size_t i = 0; i < key->size; i++)
            text_printf(out, "%02x", (unsigned char)key->bytes[i]);
    } else {
        text_append_string(out, key->bytes);
    }
}

static double *series_of(struct metrics *metrics, const struct namer *namer,
                         const struct totals *totals, const struct total *row)
{
    struct text value = {0};
    char name[32];

    for (size_t i = 0; i < totals->key_count; i++) {
        snprintf(name, sizeof(name), "key%zu", i);
        text_truncate(&value, 0);
        describe_key(namer, &row->keys[i], &value);
        metrics_label(metrics, name, text_string(&value));
    }
    text_close(&value);
    return metrics_series(metrics);
}

static double largest_in(const struct scale *scale, size_t bucket)
{
    bool is_mirrored = scale->kind != SCALE_LINEAR && scale->labels[bucket] < 0;

    return (double)(is_mirrored ? scale->labels[bucket] : scale->labels[bucket + 1] - 1);
}

/* Every machine must give the same bounds, but those below zero are left out until they are used.
 */
static size_t first_bucket(const struct totals *totals)
{
    size_t zero = 0;

    while (totals->scale.kind != SCALE_LINEAR && totals->scale.labels[zero] < 0)
        zero++;
    for (size_t i = 0; i < totals->count; i++)
        if (totals->rows[i].bucket_count > 0 && totals->rows[i].buckets[0].index < zero)
            return 0;
    return zero;
}

static void add_histogram(struct metrics *metrics, const struct namer *namer,
                          const struct totals *totals, const char *name, const char *help)
{
    const struct scale *scale = &totals->scale;
    size_t first = first_bucket(totals);
    size_t merged = (scale->count - first + MOST_BOUNDS - 1) / MOST_BOUNDS; /* into each bucket */
    double bounds[MOST_BOUNDS];
    size_t count = 0;

    for (size_t last = first + merged - 1; last + 1 < scale->count; last += merged)
        bounds[count++] = largest_in(scale, last);
    metrics_begin_histogram(metrics, name, help, bounds, count);
    for (const struct total *row = totals->rows; row < totals->rows + totals->count; row++) {
        double *values = series_of(metrics, namer, totals, row);

        for (const struct bucket *at = row->buckets; at < row->buckets + row->bucket_count; at++) {
            values[MIN((at->index - first) / merged, count)] += (double)at->count;
            values[count + 1] += (double)at->count * (double)scale->labels[at->index];
        }
    }
}

void metrics_add_totals(struct metrics *metrics, const struct namer *namer,
                        const struct totals *totals)
{
    const char *name = totals->name[0] ? totals->name : "sonde_aggregation";
    bool is_histogram = totals->scale.kind != SCALE_NONE;
    struct text help = {0};

    text_printf(&help, "The script's @%s, of %s().%s", totals->name, totals->function,
                is_histogram ? " The sum counts each value as its bucket's label." : "");
    if (is_histogram) {
        add_histogram(metrics, namer, totals, name, help.bytes);
    } else {
        /* Prometheus reserves this ending for counters, and wants it on each. */
        metrics_begin(metrics, name, string_ends_with(name, "_total") ? "counter" : "untyped",
                      help.bytes);
        for (const struct total *row = totals->rows; row < totals->rows + totals->count; row++)
            *series_of(metrics, namer, totals, row) += (double)row->value / (double)totals->normal;
    }
    text_close(&help);
}
