/* See heaps.h. */
#include "heap/heaps.h"

#include <inttypes.h>

#include "base/clock.h"
#include "heap/trackers/trackers.h"
#include "languages/language.h"
#include "process/follower.h"
#include "providers/heap/pause.h"

enum {
    REST_PER_SNAPSHOT = 50, /* times what the last one cost, before another for the history alone */
};

static const struct tracker no_tracker = {NO_TRACKER};

static bool start_heap(struct heaps *heaps, struct heap *heap, const struct tracker *tracker,
                       struct error *error)
{
    *heap = (struct heap){tracker, tracker->open(heaps->host, heaps->options)};
    if (tracker->start(heap->tracking, error)) {
        history_open(&heap->history, tracker, heap->tracking);
        return true;
    }
    follower_unlisten(heaps->host->follower, heap->tracking);
    tracker->close(heap->tracking);
    heap->tracking = NULL;
    return false;
}

static void start_managed(struct heaps *heaps, const struct tracker *tracker)
{
    struct error error;

    if (heaps->options->without_agent) {
        error_set(&error, "it takes an agent, and --no-agent was given");
    } else if (heaps->options->shows_peak && !tracker->keeps_peak) {
        error_set(&error, "--peak needs each free as it happens, which it does not report");
    } else if (start_heap(heaps, &heaps->items[heaps->count], tracker, &error)) {
        heaps->count++;
        return;
    }
    error_prefix(&error, "the %s is not tracked", tracker->title);
    if (heaps->options->tracks_native && !error_has_tag(&error, PAUSE_NOT_ALLOWED))
        notice(heaps->host->notifier, "%s", error.message);
    else
        heaps->refusal = error;
}

static void look_for_runtimes(void *context, struct followed *followed)
{
    struct heaps *heaps = context;

    /* The native tracker keeps up with a process's libraries by itself. */
    followed->watches_modules |= !heaps->options->tracks_native;
    for_each_language(language) {
        if (language->heap && !heaps->was_tried[language->kind] && followed->process &&
            followed->process->executable && language->recognize(followed->process)) {
            heaps->was_tried[language->kind] = true;
            start_managed(heaps, language->heap);
        }
    }
}

static void on_executed(void *context, struct followed *followed, const struct error *failure)
{
    (void)failure;
    look_for_runtimes(context, followed);
}

static bool refuse(struct error *error)
{
    error_set(error, "no process has a managed heap that sonde can track");
    return error_fix(error, "Leave out --heap managed, to track malloc and mmap.");
}

static bool check_managed(const struct heaps *heaps, bool may_yet_come, struct error *error)
{
    if (heaps->refusal.message[0]) {
        *error = heaps->refusal;
        return false;
    }
    return heaps->items[0].tracker != &no_tracker || heaps->count > 1 || may_yet_come ||
           refuse(error);
}

/* Managed heaps go first, so that what their agents allocate is older than native tracking. */
bool heaps_start(struct heaps *heaps, struct error *error)
{
    const struct leaks_options *options = heaps->options;
    struct follower *follower = heaps->host->follower;
    const struct tracker *first = options->in_kernel            ? &kernel_tracker
                                  : options->tracks_descriptors ? &descriptor_tracker
                                  : options->tracks_native      ? &native_tracker
                                                                : &no_tracker;

    heaps->items[heaps->count++].tracker = first;
    if (options->pid && !options->in_kernel)
        follower_widen(follower, FOLLOW_WORKERS);
    if (options->tracks_managed) {
        for (size_t i = 0; i < follower->all.count; i++)
            look_for_runtimes(heaps, follower->all.items[i]);
        follower_listen(follower, &(struct follower_listener){heaps, .executed = on_executed,
                                                              .remapped = look_for_runtimes});
    }
    if (first != &no_tracker)
        return check_managed(heaps, true, error) && start_heap(heaps, heaps->items, first, error);
    history_open(&heaps->items[0].history, first, NULL);
    return check_managed(heaps, !options->pid, error);
}

void heaps_begin(struct heaps *heaps)
{
    struct heap *first = heaps->items;

    if (first->tracker->begin) {
        first->tracker->begin(first->tracking);
        history_open(&first->history, first->tracker, first->tracking);
    }
}

/* The native tracker still has its probes while managed heaps take their time. */
void heaps_end(struct heaps *heaps)
{
    if (heaps->end_ns)
        return;
    heaps->end_ns = clock_now_ns();
    follower_unlisten(heaps->host->follower, heaps);
    for (size_t i = heaps->count; i-- > 1;)
        heaps->items[i].tracker->stop(heaps->items[i].tracking);
    if (heaps->items[0].tracker->end)
        heaps->items[0].tracker->end(heaps->items[0].tracking);
}

static bool is_managed(void *context, pid_t pid, uint64_t address, uint64_t size)
{
    const struct heaps *heaps = context;

    vector_for_each(heap, heaps)
        if (heap->tracker->owns_mapping &&
            heap->tracker->owns_mapping(heap->tracking, pid, address, size))
            return true;
    return false;
}

static bool take_snapshot(struct heaps *heaps, const struct heap *heap, bool is_for_history,
                          struct snapshot *snapshot, struct error *error)
{
    const struct leaks_options *options = heaps->options;

    *snapshot = (struct snapshot){clock_now_ns(), options->older_than_ns,   options->min_size,
                                  is_for_history, .is_managed = is_managed, .context = heaps};
    /* The time of a search is no part of the run. */
    if (heap != heaps->items && heaps->end_ns)
        snapshot->now_ns = heaps->end_ns;
    return !heap->tracking || heap->tracker->count(heap->tracking, snapshot, error);
}

static bool extend_history(struct heaps *heaps, struct heap *heap, struct error *error)
{
    uint64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    struct snapshot snapshot;
    bool ok = take_snapshot(heaps, heap, true, &snapshot, error);

    if (ok)
        history_add(&heap->history, &snapshot);
    snapshot_close(&snapshot);
    heap->rest_until_ns =
        clock_now_ns() + (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) * REST_PER_SNAPSHOT;
    return ok;
}

bool heaps_turn(struct heaps *heaps, struct error *error)
{
    for (size_t i = heaps->count; i-- > 0;) {
        struct heap *heap = &heaps->items[i];

        if (heap->tracker->turn)
            heap->tracker->turn(heap->tracking);
        if (clock_now_ns() >= MAX(history_next_sample_ns(&heap->history), heap->rest_until_ns) &&
            !extend_history(heaps, heap, error))
            return false;
    }
    return check_managed(heaps, true, error);
}

bool heaps_have_ended(const struct heaps *heaps)
{
    const struct heap *first = heaps->items;

    return first->tracker->has_ended && first->tracker->has_ended(first->tracking);
}

void heaps_stop(struct heaps *heaps)
{
    heaps_end(heaps);
    if (heaps->items[0].tracking)
        heaps->items[0].tracker->stop(heaps->items[0].tracking);
}

void heaps_close(struct heaps *heaps)
{
    if (!heaps->host)
        return;
    follower_unlisten(heaps->host->follower, heaps);
    vector_for_each(heap, heaps) {
        if (heap->tracking) {
            follower_unlisten(heaps->host->follower, heap->tracking);
            heap->tracker->close(heap->tracking);
        }
        history_close(&heap->history);
    }
}

/* A tracker may find only after its start that it can take none of its processes. */
static const struct snapshot_drop *find_failure(const struct snapshot *snapshot)
{
    if (snapshot->rows.count > 0 || snapshot->figures.committed ||
        (snapshot->holders && snapshot->holders->all.count > 0))
        return NULL;
    vector_for_each(drop, &snapshot->drops)
        if (drop->count)
            return drop;
    return NULL;
}

/* The first comes last, as it leaves out what the others have. */
bool heaps_report(struct heaps *heaps, const struct report *model, struct heap_reports *out,
                  struct error *error)
{
    const struct report *next = NULL;

    *out = (struct heap_reports){0};
    for (size_t i = heaps->count; i-- > 0;) {
        struct heap *heap = &heaps->items[i];
        struct report *report = &out->items[i];

        if (!take_snapshot(heaps, heap, false, &out->snapshots[i], error))
            return false;

        const struct snapshot_drop *failure = i > 0 ? find_failure(&out->snapshots[i]) : NULL;

        if (failure && model->is_final)
            notice(heaps->host->notifier, "no report of the %s: %" PRIu64 " %s",
                   heap->tracker->title, failure->count, failure->what);
        if (failure)
            continue;
        *report = *model;
        report->snapshot = &out->snapshots[i];
        report->is_managed = i > 0;
        report->is_absent = !heap->tracking;
        report->next = next;
        report_build(report, &heap->history);
        next = report;
    }
    return !model->is_final || !out->items[0].is_absent || out->items[0].next || refuse(error);
}

void heap_reports_close(struct heap_reports *reports)
{
    for (size_t i = 0; i < MOST_HEAPS; i++) {
        report_close(&reports->items[i]);
        snapshot_close(&reports->snapshots[i]);
    }
}
