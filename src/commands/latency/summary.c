/* Works out the figures of a report from the rows. */
#include "commands/latency/summary.h"

#include <string.h>

#include "base/clock.h"
#include "process/children.h"
#include "process/follower.h"
#include "providers/uprobe/measure.h"
#include "providers/uprobe/uprobe.h"

enum {
    MOST_ASKED_FOR_OVERRIDES = 32,
};

static uint64_t in_ns(const struct row *row, uint64_t time)
{
    return (uint64_t)((double)time * row->ns_per_unit);
}

static int compare_shares(const void *left, const void *right)
{
    const struct share *a = left;
    const struct share *b = right;

    return ORDER(b->ns, a->ns);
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

    if (summary.calls)
        summary.floor_ns = MIN(summary.floor_ns, MAX(summary.min_ns, 1));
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

/*
 * Between the two readings of the clock lie the end of one hit and the start of another. There is
 * less if one instruction has both probes, or if hits run in batches; and no call shows under it.
 */
static uint64_t uprobe_floor_ns(struct latency *latency, const struct summary *summary)
{
    struct host *host = session_host(latency->session);
    const struct row *row = summary->row;
    bool is_at_nop = row->language != &native_language;
    bool is_emulated = row->entry->cost_ns <= uprobe_cost_ns(true);
    uint64_t *floor_ns = &latency->uprobe_floors_ns[is_at_nop ? 2 : is_emulated];

    if (!*floor_ns)
        *floor_ns = is_at_nop ? uprobe_measure_nop_ns(host) : uprobe_measure_ns(host, is_emulated);
    return summary->calls ? MIN(*floor_ns, summary->min_ns) : *floor_ns;
}

/* A native probe that the engine has skipped, and said so, has no cost. */
static bool is_watched(const struct row *row)
{
    return !row->is_skipped && (row->language != &native_language || !row->entry || row->floor_ns ||
                                row->entry->cost_ns);
}

/* The stacks of a process that was running before sonde. */
struct sleepers {
    struct stack_frames frames;
    bool is_read;
    bool is_everything; /* every thread is asleep, and its stack is whole */
};

static void read_sleepers(struct latency *latency, struct sleepers *sleepers)
{
    struct host *host = session_host(latency->session);
    struct error ignored;

    sleepers->is_read = true;
    if (!latency->views.stand_in && !thread_views_open(&latency->views, host, &ignored))
        return;
    sleepers->is_everything = true;
    vector_for_each(followed, &host->follower->all) {
        struct process *process = (*followed)->process;
        struct process_ids all = {0};

        if (!process || !process_is_alive(process))
            continue;
        process_list_threads(process, &all);
        thread_views_add_sleepers(&latency->views, process);
        vector_for_each(tid, &all) {
            struct thread_view view = {0};

            sleepers->is_everything &= thread_views_take(&latency->views, *tid, &view);
            stacks_name(host->stacks, view.stack, STACK_SYMBOLS, &sleepers->frames);
            sleepers->is_everything &=
                view.state != THREAD_RUNNABLE && !sleepers->frames.is_cut_short;
        }
        vector_close(&all);
    }
}

static uint64_t count_earlier_calls(struct latency *latency, const struct row *row,
                                    struct sleepers *sleepers)
{
    struct host *host = session_host(latency->session);
    uint64_t count = 0;

    if (!row->entry || row->is_skipped || row->language != &native_language)
        return 0;
    if (!sleepers->is_read)
        read_sleepers(latency, sleepers);

    const struct process *process = processes_find(host->processes, row->entry->pid);
    const struct module *module = process ? process_find_module(process, row->entry->module) : NULL;
    const struct symbol *own = module ? elf_find_symbol(module->elf, row->entry->function) : NULL;
    size_t length = strlen(row->entry->function);

    /* A frame may have the name of an alias or of a clone, or have parameters. */
    vector_for_each(frame, &sleepers->frames) {
        const char *name = frame->function;

        count += name && frame->module && string_equals(frame->module, row->entry->module) &&
                 ((own && own->address == frame->address - frame->offset) ||
                  (strncmp(name, row->entry->function, length) == 0 && strchr(".(", name[length])));
    }
    return count;
}

static enum coverage coverage_of(const struct latency *latency, const struct row *row)
{
    const struct provider *provider = row->entry ? row->entry->provider : NULL;

    return provider && provider->coverage && !latency->is_answering
               ? provider->coverage(session_provider_self(latency->session, provider), row->entry)
               : COVERAGE_WHOLE;
}

static enum idle_verdict judge_idle(enum coverage coverage, bool may_be_running)
{
    if (coverage == COVERAGE_PARTIAL)
        return IDLE_BUT_FOR_INLINED_CALLS;
    if (may_be_running)
        return IDLE_BUT_FOR_EARLIER_CALLS;
    return coverage == COVERAGE_UNKNOWN ? IDLE_UNLESS_INLINED : IDLE_NOT_CALLED;
}

/* Each function costs a pass over all classes, and a wide glob has most overrides in it anyway. */
static void find_overrides(struct latency *latency, struct arena *arena, struct report *out)
{
    size_t asked = 0;

    vector_for_each(row, &latency->rows) {
        struct overridden function = {(*row)->label};

        if (!(*row)->entry || (*row)->uri || (*row)->key || asked++ >= MOST_ASKED_FOR_OVERRIDES)
            continue;
        session_list_overrides(latency->session, (*row)->entry, arena, &function.by);
        if (function.by.count > 0)
            vector_push_in(arena, &out->overridden, function);
    }
}

void summary_make(struct latency *latency, bool is_final, struct arena *arena, struct report *out)
{
    struct host *host = session_host(latency->session);
    struct sleepers sleepers = {0};
    bool came_late = false;
    uint64_t since_ns = is_final ? latency->start_ns : latency->last_report_ns;

    *out = (struct report){latency, is_final, !host->selection, clock_now_ns() - since_ns};
    vector_for_each(target, &host->targets) {
        out->targets_have_exited &= target->has_exited;
        came_late |= !target->is_command && !latency->is_answering;
    }
    vector_for_each(each, &latency->rows) {
        const struct row *row = *each;
        const struct account *account = is_final ? &row->overall : &row->recent;

        bool is_seen = account->times.calls || account->faster || account->abandoned ||
                       account->untimed || row->running > 0;
        uint64_t earlier =
            came_late && is_final && !is_seen ? count_earlier_calls(latency, row, &sleepers) : 0;

        if (is_seen || earlier) {
            struct summary summary = summarize(row, account);

            summary.running += earlier;
            summary.began_earlier = earlier > 0;
            summary.misses_calls = coverage_of(latency, row) == COVERAGE_PARTIAL;
            if (!summary.floor_ns && row->entry && !latency->is_answering)
                summary.floor_ns = uprobe_floor_ns(latency, &summary);
            split_time(arena, &summary);
            summary_make_callees(latency, arena, &summary);
            vector_push_in(arena, &out->called, summary);
        } else if (is_watched(row) && !row->uri && !row->key && latency->question == QUESTIONS) {
            bool may_be_running = came_late && is_final &&
                                  (row->language != &native_language || !sleepers.is_everything ||
                                   out->targets_have_exited);

            vector_push_in(arena, &out->idle, row->label);
            vector_push_in(arena, &out->verdicts,
                           judge_idle(coverage_of(latency, row), may_be_running));
            if (vector_last(&out->verdicts) != IDLE_NOT_CALLED)
                vector_push_in(arena, &out->doubtful, row->label);
        }
    }
    vector_close(&sleepers.frames);
    if (is_final && !latency->settings->overrides && latency->question == QUESTIONS)
        find_overrides(latency, arena, out);
    vector_sort(&out->called, compare_summaries);
    vector_for_each(subject, &latency->subjects)
        if (!subject->has_matched && !subject->is_alternative)
            vector_push_in(arena, &out->missing, subject->name);
}
