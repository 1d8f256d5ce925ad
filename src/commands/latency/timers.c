/* Takes the times that agents have gathered out of their shared mappings. */
#include "base/procfs.h"

#include "base/clock.h"
#include "commands/latency/latency.h"
#include <string.h>
#include <unistd.h>

#define CLOCK_SOURCES "/sys/devices/system/clocksource/clocksource0/available_clocksource"

enum {
    FLOOR_TRIES = 200,
};

/* A shard's sums when they were last read. */
struct seen_shard {
    uint64_t entered, faster, slow;
    uint64_t total_ticks;
    uint64_t buckets[TIMING_BUCKETS];
};

/* The kernel offers the ticks as a clock only while they are steady across CPUs. */
bool timers_are_usable(void)
{
    return procfs_has(TICKS_CLOCK_SOURCE " ", CLOCK_SOURCES) || access(CLOCK_SOURCES, R_OK) != 0;
}

static struct row *row_of_key(struct latency *latency, const struct probe *entry, const char *key)
{
    return rows_find(latency, entry->module, entry->function, "", key);
}

void timers_add_new_keys(struct latency *latency)
{
    struct timed_key key;

    vector_for_each(subject, &latency->subjects) {
        const struct provider *provider = subject->language->provider;

        while (subject->key &&
               provider->next_key(session_provider_self(latency->session, provider), &key)) {
            const struct row *other = table_get(&latency->known_timers, &key.whole, sizeof(void *));

            if (other)
                vector_push_in(
                    &latency->arena, &latency->timers,
                    (struct timer){key.function, row_of_key(latency, other->entry, key.text)});
        }
    }
}

bool timers_add(struct latency *latency, const struct subject *subject, struct probe *entry,
                struct row *row, struct error *error)
{
    const struct provider *provider = entry->provider;
    const struct key_rule *key = subject->key;
    void *self = session_provider_self(latency->session, provider);

    /* Of a method's overloads, only some may have the argument. */
    if (key && !subject->asked &&
        provider->value_root(self, entry, key->value->path->root, error) == ROOT_ABSENT &&
        !strchr(entry->function, '('))
        return false;

    struct timing_function *function = session_time_probe(latency->session, entry, error);

    if (!function ||
        (key && !provider->time_by(self, entry, key, latency->settings->most_rows, error)))
        return false;
    deferral_set_mode(latency, function);
    if (key)
        row = row_of_key(latency, entry, LATENCY_OTHER_ROW);

    void **is_known = table_put(&latency->known_timers, &function, sizeof(function));

    if (!*is_known)
        vector_push_in(&latency->arena, &latency->timers, (struct timer){function, row});
    *is_known = row;
    return true;
}

void timers_drop(struct latency *latency, const struct row *row)
{
    for (size_t i = latency->timers.count; i-- > 0;)
        if (latency->timers.items[i].row == row)
            latency->timers.items[i] = latency->timers.items[--latency->timers.count];
}

/* Reads a counter and resets it. A clean page stays clean. */
static uint64_t take(uint64_t *counter)
{
    if (__atomic_load_n(counter, __ATOMIC_RELAXED) == 0)
        return 0;
    return __atomic_exchange_n(counter, 0, __ATOMIC_RELAXED);
}

/* A thread that owns its shard adds without atomics, and would undo a reset. */
static uint64_t take_growth(const uint64_t *counter, uint64_t *seen)
{
    uint64_t before = *seen;

    *seen = __atomic_load_n(counter, __ATOMIC_RELAXED);
    return *seen - before;
}

static void take_shard(struct row *row, struct timing_shard *shard, struct seen_shard *seen)
{
    struct distribution *times = &row->recent.times;

    /* Entries first: calls that go by meanwhile then can't pass for calls that are running. */
    row->running += (int64_t)take_growth(&shard->entered, &seen->entered);

    uint64_t faster = take_growth(&shard->faster, &seen->faster);

    row->recent.faster += faster;
    row->running -= (int64_t)(faster + take_growth(&shard->slow, &seen->slow));
    for (unsigned bucket = 0; bucket < TIMING_BUCKETS; bucket++) {
        uint64_t calls = take_growth(&shard->buckets[bucket], &seen->buckets[bucket]);

        if (calls)
            distribution_add(times, bucket, calls);
        row->running -= (int64_t)calls;
    }
    times->total += take_growth(&shard->total_ticks, &seen->total_ticks);
    row->recent.unwound += take(&shard->unwound);

    uint64_t inverted_min = take(&shard->inverted_min_ticks);

    distribution_widen(times, inverted_min ? MAX(~inverted_min, 1) : 0, take(&shard->max_ticks));
}

/* What an empty function would show: the time between two readings of the clock. */
static double floor_ticks(void)
{
    uint64_t least = UINT64_MAX;

    for (int i = 0; i < FLOOR_TRIES; i++) {
        uint64_t start = timing_ticks();
        uint64_t ticks = timing_ticks() - start;

        least = MIN(least, ticks);
    }
    return (double)least;
}

void timers_collect(struct latency *latency)
{
    uint64_t ticks = timing_ticks() - latency->start_ticks;
    double ns_per_tick = (double)(clock_now_ns() - latency->start_ns) / (double)ticks;
    uint64_t floor_ns = (uint64_t)(floor_ticks() * ns_per_tick) + 1;

    timers_add_new_keys(latency);
    vector_for_each(timer, &latency->timers) {
        struct row *row = timer->row;
        uint64_t used_shards = __atomic_load_n(&timer->function->used_shards, __ATOMIC_RELAXED);
        uint64_t abandoned = take(&timer->function->abandoned);

        if (latency->timing_mode == TIMING_TOTALS) /* else its times are the script's */
            row->ns_per_unit = ns_per_tick;
        if (latency->timing_mode == TIMING_TOTALS || used_shards) /* else it has had probes */
            row->floor_ns = floor_ns;
        row->running -= (int64_t)abandoned;
        row->recent.abandoned += abandoned;
        row->recent.untimed += take(&timer->function->untimed);
        for (unsigned i = 0; i < TIMING_SHARDS; i++) {
            if (!(used_shards >> i & 1))
                continue;
            if (!timer->seen[i])
                timer->seen[i] = ARENA_NEW(&latency->arena, struct seen_shard);
            take_shard(row, &timer->function->shards[i], timer->seen[i]);
        }
    }
}
