/* Works out the figures of a report from the rows. */
#include "commands/latency/summary.h"

#include <string.h>

#include "base/clock.h"
#include "providers/uprobe/measure.h"
#include "providers/uprobe/uprobe.h"

static uint64_t in_ns(const struct row *row, uint64_t time)
{
    return (uint64_t)((double)time * row->ns_per_unit);
}

static int compare_shares(const void *left, const void *right)
{
    const struct share *a = left;
    const struct share *b = right;

    return (a->ns < b->ns) - (a->ns > b->ns);
}

static void split_time(struct arena *arena, struct summary *summary)
{
    uint64_t off_cpu_ns = summary->account->waiting_ns;

    table_for_each(entry, &summary->account->blocked) {
        const struct amount *amount = entry->value;

        vector_push_in(arena, &summary->blocked, (struct share){entry->key, amount->off_cpu_ns});
        off_cpu_ns += amount->off_cpu_ns;
    }
    vector_sort(&summary->blocked, compare_shares);
    summary->on_cpu_ns = summary->total_ns - MIN(off_cpu_ns, summary->total_ns);
}

static struct summary summarize(const struct row *row, const struct account *account)
{
    const struct distribution *times = &account->times;
    struct summary summary = {
        row,
        account,
        .calls = times->calls,
        .total_ns = in_ns(row, times->total),
        .min_ns = in_ns(row, times->min ? times->min : distribution_percentile(times, 0)),
        .p50_ns = in_ns(row, distribution_percentile(times, 50)),
        .p90_ns = in_ns(row, distribution_percentile(times, 90)),
        .p99_ns = in_ns(row, distribution_percentile(times, 99)),
        .max_ns = in_ns(row, times->max ? times->max : distribution_percentile(times, 100)),
        .running = MAX(row->running, 0),
        .floor_ns = row->floor_ns,
    };

    for (unsigned bucket = 0; times->buckets && bucket < TIMING_BUCKETS; bucket++) {
        uint64_t ns = in_ns(row, distribution_bucket_middle(times, bucket));

        summary.powers[63 - __builtin_clzll(ns | 1)] += times->buckets[bucket];
    }
    return summary;
}

static int compare_summaries(const void *left, const void *right)
{
    const struct summary *a = left;
    const struct summary *b = right;

    return ORDER(b->total_ns, a->total_ns) ?: strcmp(a->row->label, b->row->label);
}

/* Between the two readings of the clock lie the end of one hit and the start of another. */
static uint64_t uprobe_floor_ns(struct latency *latency, const struct probe *entry)
{
    bool is_emulated = entry->cost_ns <= uprobe_cost_ns(true);
    uint64_t *floor_ns = &latency->uprobe_floors_ns[is_emulated];

    if (!*floor_ns)
        *floor_ns = uprobe_measure_ns(session_host(latency->session), is_emulated);
    return *floor_ns;
}

void summary_make(struct latency *latency, bool is_final, struct arena *arena, struct report *out)
{
    uint64_t since_ns = is_final ? latency->start_ns : latency->last_report_ns;

    *out = (struct report){latency, is_final, true, clock_now_ns() - since_ns};
    vector_for_each(target, &session_host(latency->session)->targets)
        out->targets_have_exited &= target->has_exited;
    vector_for_each(each, &latency->rows) {
        const struct row *row = *each;
        const struct account *account = is_final ? &row->overall : &row->recent;

        if (account->times.calls || account->faster || account->abandoned || account->untimed ||
            row->running > 0) {
            struct summary summary = summarize(row, account);

            if (!summary.floor_ns && row->entry)
                summary.floor_ns = uprobe_floor_ns(latency, row->entry);
            split_time(arena, &summary);
            summary_make_callees(latency, arena, &summary);
            vector_push_in(arena, &out->called, summary);
        } else if (!row->is_skipped && !row->uri && !row->key && latency->question == QUESTIONS) {
            vector_push_in(arena, &out->idle, row->label);
        }
    }
    vector_sort(&out->called, compare_summaries);
    vector_for_each(subject, &latency->subjects)
        if (!subject->has_matched)
            vector_push_in(arena, &out->missing, subject->name);
}
