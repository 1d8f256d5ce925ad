/* What sonde latency serves under --listen. */
#include <string.h>

#include "base/clock.h"
#include "commands/latency/summary.h"
#include "export/metrics.h"

#define KEY_SEPARATOR ", "

enum {
    MOST_IDLE_ROWS = 100, /* that are shown before their first call, for rate() to start from */
};

static const double bounds[] = {1e-6, 2.5e-6, 5e-6,   1e-5, 2.5e-5, 5e-5,  1e-4, 2.5e-4,
                                5e-4, 1e-3,   2.5e-3, 5e-3, 0.01,   0.025, 0.05, 0.1,
                                0.25, 0.5,    1,      2.5,  5,      10,    25,   60};

static bool has_series(const struct latency *latency, const struct row *row)
{
    if (row->recent.times.calls || row->overall.times.calls || row->recent.untimed ||
        row->overall.untimed)
        return true;
    return latency->rows.count <= MOST_IDLE_ROWS && row->entry && !row->is_skipped &&
           !latency_has_keys(latency) && !latency->settings->by_uri;
}

/* The rate of the clock is measured ever better, and a count must not move to another bucket. */
static void admit_rows(struct latency *latency)
{
    vector_for_each(each, &latency->rows) {
        struct row *row = *each;

        if (!row->is_exported && has_series(latency, row)) {
            row->is_exported = true;
            vector_push_in(&latency->arena, &latency->exported_rows, row);
        }
        if (row->exported_unit_s == 0 && (row->recent.times.calls || row->overall.times.calls))
            row->exported_unit_s = row->ns_per_unit / NS_PER_SECOND;
    }
}

/* In the order of the key's parts: the question, what is known at the entry, and then the rest. */
static struct strings key_names(const struct latency *latency, struct arena *arena)
{
    struct strings names = {0};

    if (latency->question != QUESTIONS)
        vector_push_in(arena, &names, question_kinds[latency->question].noun);
    for (int is_late = 0; is_late <= 1; is_late++)
        vector_for_each(term, &latency->terms)
            if (term->use == TERM_BY && term->is_late == is_late)
                vector_push_in(arena, &names, term->text);
    return names;
}

/* From the right, as a query is the part that is likeliest to hold the separator. */
static void add_key_labels(const struct strings *names, const char *key, struct arena *arena,
                           struct metrics *metrics)
{
    const char **values = ARENA_ARRAY(arena, const char *, names->count);
    char *rest = arena_string(arena, key);

    for (size_t i = names->count; i-- > 0;) {
        char *last = NULL;

        for (char *at = rest; i > 0 && (at = strstr(at, KEY_SEPARATOR)); at++)
            last = at;
        values[i] = last ? last + strlen(KEY_SEPARATOR) : rest;
        if (last)
            *last = '\0';
    }
    for (size_t i = 0; i < names->count; i++)
        metrics_label(metrics, names->items[i], values[i]);
}

static double *series_of(const struct latency *latency, const struct row *row,
                         struct metrics *metrics)
{
    struct arena arena = {0};
    struct strings names = key_names(latency, &arena);

    metrics_label(metrics, "function", row->label);
    if (row->uri)
        metrics_label(metrics, "uri", row->uri);
    if (row->key)
        add_key_labels(&names, row->key, &arena, metrics);
    arena_close(&arena);
    return metrics_series(metrics);
}

static void add_times(const struct distribution *times, double unit_s, double *values)
{
    size_t bound = 0;

    for (unsigned bucket = 0; times->buckets && bucket < TIMING_BUCKETS; bucket++) {
        double middle =
            (double)(timing_bucket_start(bucket) + timing_bucket_start(bucket + 1) - 1) / 2;

        while (bound < COUNT_OF(bounds) && middle * unit_s > bounds[bound])
            bound++;
        values[bound] += (double)times->buckets[bucket];
    }
}

static bool collect(struct latency *latency, struct error *error)
{
    if (!collect_totals(latency, error))
        return false;
    timers_collect(latency);
    return true;
}

static bool write_metrics(void *context, struct metrics *metrics, struct error *error)
{
    struct latency *latency = context;

    if (!collect(latency, error))
        return false;
    admit_rows(latency);
    metrics_begin_histogram(metrics, "sonde_call_duration_seconds",
                            "How long the calls that have returned took.", bounds,
                            COUNT_OF(bounds));
    vector_for_each(each, &latency->exported_rows) {
        const struct row *row = *each;
        double *values = series_of(latency, row, metrics);

        add_times(&row->overall.times, row->exported_unit_s, values);
        add_times(&row->recent.times, row->exported_unit_s, values);
        values[COUNT_OF(bounds) + 1] +=
            (double)(row->overall.times.total + row->recent.times.total) * row->exported_unit_s;
    }
    metrics_begin(metrics, "sonde_call_exceptions_total", "counter",
                  "Those of the timed calls that ended in an exception.");
    vector_for_each(row, &latency->exported_rows)
        *series_of(latency, *row, metrics) +=
            (double)((*row)->overall.unwound + (*row)->recent.unwound);
    metrics_begin(metrics, "sonde_calls_untimed_total", "counter",
                  "Calls that were seen, but could not be timed.");
    vector_for_each(row, &latency->exported_rows)
        *series_of(latency, *row, metrics) +=
            (double)((*row)->overall.untimed + (*row)->recent.untimed);
    return true;
}

/* With --interval it goes up to the last report, whose successor must keep its calls. */
static bool write_report(void *context, struct text *out, struct error *error)
{
    struct latency *latency = context;
    struct arena arena = {0};
    struct report made;

    if (!collect(latency, error))
        return false;
    if (!latency->settings->interval_ns)
        rows_end_interval(latency);
    latency->is_answering = true;
    summary_make(latency, true, &arena, &made);
    latency->is_answering = false;
    latency_text_report(&made, out);
    arena_close(&arena);
    return true;
}

const struct session_pages latency_pages = {.metrics = write_metrics, .report = write_report};
