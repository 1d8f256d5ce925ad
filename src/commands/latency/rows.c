/* The rows of the report, and the distributions of times in them. */
#include <string.h>

#include "base/memory.h"
#include "commands/latency/latency.h"

void distribution_add(struct distribution *times, unsigned bucket, uint64_t calls)
{
    if (!times->buckets)
        times->buckets = memory_alloc(TIMING_BUCKETS * sizeof(*times->buckets));
    times->buckets[bucket] += calls;
    times->calls += calls;
}

/* 0 stands for "none yet" at both ends: no probe measures 0. */
void distribution_widen(struct distribution *times, uint64_t min, uint64_t max)
{
    if (min && (!times->min || min < times->min))
        times->min = min;
    times->max = MAX(times->max, max);
}

uint64_t distribution_bucket_middle(const struct distribution *times, unsigned bucket)
{
    uint64_t middle = (timing_bucket_start(bucket) + timing_bucket_start(bucket + 1) - 1) / 2;

    return times->max ? MAX(MIN(middle, times->max), times->min) : middle;
}

uint64_t distribution_percentile(const struct distribution *times, unsigned percent)
{
    uint64_t rank = MAX((times->calls * percent + 99) / 100, 1);
    uint64_t seen = 0;

    for (unsigned bucket = 0; times->buckets && bucket < TIMING_BUCKETS; bucket++) {
        seen += times->buckets[bucket];
        if (seen >= rank)
            return distribution_bucket_middle(times, bucket);
    }
    return 0;
}

struct amount *rows_amount(struct table *amounts, const void *key, size_t key_size)
{
    void **slot = table_put(amounts, key, key_size);

    if (!*slot)
        *slot = memory_alloc(sizeof(struct amount));
    return *slot;
}

static struct row *find_row(struct latency *latency, const char *module, const char *function,
                            const char *uri, const char *by, bool *is_new)
{
    size_t size = latency->has_long_names ? LATENCY_LONG_STRING_BYTES : LATENCY_STRING_BYTES;
    struct text key = {0};

    text_append(&key, module, strlen(module) + 1);
    text_append(&key, function, strnlen(function, size - 1)); /* as much as the script keeps */
    text_append_char(&key, '\0');
    if (uri)
        text_append(&key, uri, strlen(uri) + 1);
    if (by)
        text_append(&key, by, strlen(by) + 1);

    void **slot = table_put(&latency->rows_by_name, key.bytes, key.length);

    text_close(&key);
    *is_new = !*slot;
    if (*is_new) {
        *slot = ARENA_NEW(&latency->arena, struct row);
        vector_push_in(&latency->arena, &latency->rows, *slot);
    }
    return *slot;
}

struct row *rows_find_function(struct latency *latency, const char *module, const char *function)
{
    bool is_new;
    struct row *row = find_row(latency, module, function, NULL, NULL, &is_new);

    if (is_new)
        *row = (struct row){string_escaped(&latency->arena, function), .language = &native_language,
                            .ns_per_unit = 1};
    return row;
}

struct row *rows_find(struct latency *latency, const char *module, const char *function,
                      const char *uri, const char *key)
{
    const struct latency_settings *settings = latency->settings;
    struct row *whole = rows_find_function(latency, module, function);
    bool is_new;

    if (whole->is_unwanted || (settings->uri && !glob_matches(settings->uri, uri)))
        return NULL;
    uri = settings->by_uri ? uri : NULL;
    key = latency_has_keys(latency) ? keys_admit(latency, key) : NULL;
    if (!uri && !key)
        return whole;

    /* A query is the same, whichever function runs it. */
    bool asks = latency->question != QUESTIONS;
    struct row *row =
        find_row(latency, asks ? "" : module, asks ? "" : function, uri, key, &is_new);

    if (is_new)
        *row = (struct row){
            whole->label, uri ? string_escaped(&latency->arena, uri) : NULL, whole->language,
            whole->entry, key ? string_escaped(&latency->arena, key) : NULL, .ns_per_unit = 1};
    whole->is_skipped = true; /* its calls are in the rows of the URIs and keys */
    return row;
}

static void merge_amounts(struct table *into, const struct table *from)
{
    table_for_each(entry, from) {
        const struct amount *more = entry->value;
        struct amount *sum = rows_amount(into, entry->key, entry->key_size);

        sum->on_cpu_ns += more->on_cpu_ns;
        sum->off_cpu_ns += more->off_cpu_ns;
    }
}

static void merge(struct account *into, const struct account *from)
{
    for (unsigned bucket = 0; from->times.buckets && bucket < TIMING_BUCKETS; bucket++)
        distribution_add(&into->times, bucket, from->times.buckets[bucket]);
    distribution_widen(&into->times, from->times.min, from->times.max);
    into->times.total += from->times.total;
    into->faster += from->faster;
    into->unwound += from->unwound;
    into->abandoned += from->abandoned;
    into->untimed += from->untimed;
    into->waiting_ns += from->waiting_ns;
    merge_amounts(&into->blocked, &from->blocked);
    merge_amounts(&into->callees, &from->callees);
}

static void close_amounts(struct table *amounts)
{
    table_for_each(entry, amounts)
        free(entry->value);
    table_close(amounts);
}

static void close_account(struct account *account)
{
    free(account->times.buckets);
    close_amounts(&account->blocked);
    close_amounts(&account->callees);
    *account = (struct account){0};
}

void rows_end_interval(struct latency *latency)
{
    vector_for_each(row, &latency->rows) {
        merge(&(*row)->overall, &(*row)->recent);
        close_account(&(*row)->recent);
    }
}

void rows_close(struct latency *latency)
{
    vector_for_each(row, &latency->rows) {
        close_account(&(*row)->recent);
        close_account(&(*row)->overall);
    }
    table_close(&latency->rows_by_name);
}
