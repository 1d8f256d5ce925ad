/* The report as metrics, and as a heap profile with labels. */
#include "export/metrics.h"
#include "heap/report/frames.h"
#include "heap/report/reports.h"
#include "process/containers.h"
#include "report/stack_report.h"

enum {
    SITE_FRAMES = 3, /* the innermost is often a wrapper of the allocator */
};

/* A descriptor's stack starts deep in the C library, and in a runtime. */
static size_t first_callers_frame(const struct origin *origin)
{
    size_t first = 0;

    for (size_t i = 0; i < origin->frame_count; i++)
        if (stack_kind_is_language(origin->frames[i]->kind))
            return i;
    while (first + 1 < origin->frame_count && frame_is_standard(origin->frames[first]))
        first++;
    return first;
}

/* Without lines, so that a site is the same in the next build. */
static double *series_of(const struct report *heap, const struct finding *finding,
                         struct metrics *metrics)
{
    const struct origin *origin = finding->origin;
    size_t first = heap->options->tracks_descriptors ? first_callers_frame(origin) : 0;
    struct text site = {0};

    for (size_t i = first; i < MIN(origin->frame_count, first + SITE_FRAMES); i++) {
        text_append_string(&site, i > first ? " < " : "");
        stack_frame_label(origin->frames[i], &site);
    }
    if (heap->is_managed)
        metrics_label(metrics, "heap", heap->history->tracker->name);
    if (origin->type)
        metrics_label(metrics, "type", origin->type);
    metrics_label(metrics, "site", site.length > 0 ? site.bytes : "[no stack]");
    text_close(&site);
    return metrics_series(metrics);
}

/* They have families of their own, so that a sum over the native ones means what it did. */
static void add_managed(const struct report *first, struct metrics *metrics)
{
    metrics_begin(metrics, "sonde_managed_heap_outstanding_bytes", "gauge",
                  "What has been allocated in a runtime's own heap since sonde came, and lives.");
    report_for_each(heap, first)
        vector_for_each(finding, &heap->findings)
            *series_of(heap, *finding, metrics) += (double)amount_rounded((*finding)->total.bytes);
    metrics_begin(metrics, "sonde_managed_heap_outstanding_blocks", "gauge",
                  "The objects or blocks of that memory.");
    report_for_each(heap, first)
        vector_for_each(finding, &heap->findings)
            *series_of(heap, *finding, metrics) += (double)amount_rounded((*finding)->total.blocks);
    metrics_begin(metrics, "sonde_managed_heap_used_bytes", "gauge",
                  "What the runtime says is in use, of any age.");
    report_for_each(heap, first) {
        metrics_label(metrics, "heap", heap->history->tracker->name);
        *metrics_series(metrics) += (double)heap->snapshot->figures.used;
    }
}

static void add_descriptors(const struct report *report, struct metrics *metrics)
{
    metrics_begin(metrics, "sonde_open_descriptors", "gauge",
                  "Descriptors that have been opened since sonde came, and not closed.");
    vector_for_each(finding, &report->findings)
        *series_of(report, *finding, metrics) += (*finding)->total.blocks;
}

static void add_native(const struct report *report, struct metrics *metrics)
{
    metrics_begin(metrics, "sonde_heap_outstanding_bytes", "gauge",
                  "Memory that has been allocated since sonde came, and not freed.");
    vector_for_each(finding, &report->findings)
        *series_of(report, *finding, metrics) += (double)amount_rounded((*finding)->total.bytes);
    metrics_begin(metrics, "sonde_heap_outstanding_blocks", "gauge", "The blocks of that memory.");
    vector_for_each(finding, &report->findings)
        *series_of(report, *finding, metrics) += (double)amount_rounded((*finding)->total.blocks);
}

void report_as_metrics(const struct report *report, struct metrics *metrics)
{
    if (report->options->tracks_descriptors)
        add_descriptors(report, metrics);
    else
        add_native(report, metrics);
    if (report->next)
        add_managed(report->next, metrics);
    metrics_begin(metrics, "sonde_heap_drops_total", "counter", "What the tracker has missed.");
    report_for_each(heap, report) {
        vector_for_each(drop, &heap->snapshot->drops) {
            if (heap->is_managed)
                metrics_label(metrics, "heap", heap->history->tracker->name);
            metrics_label(metrics, "kind", drop->key);
            *metrics_series(metrics) += (double)drop->count;
        }
    }
}

static struct table label_processes(const struct report *report, struct arena *arena)
{
    struct containers containers = {0};
    struct table labels = {0};

    vector_for_each(process, &report->processes) {
        struct stack_labels *found = ARENA_NEW(arena, struct stack_labels);
        struct container container;

        found->process = (*process)->name;
        if (report->is_managed || report->next)
            found->heap = report->is_managed ? report->history->tracker->name : "native";
        if (container_find(&containers, (*process)->pid, &container))
            found->container = string_escaped(arena, container_label(&container));
        *table_put(&labels, &(*process)->pid, sizeof(pid_t)) = found;
    }
    containers_close(&containers);
    return labels;
}

static void add_labelled(const struct report *report, struct weighted_stacks *stacks)
{
    struct table labels = label_processes(report, &stacks->arena);
    struct stack_frames frames = {0};

    vector_for_each(each, &report->findings) {
        const struct finding *finding = *each;

        origin_list_frames(finding->origin, &frames);
        for (size_t i = 0; i < finding->pids.count; i++) {
            struct frame_indexes indexes = {0};

            stack_report_index(stacks, &frames, &indexes);
            stack_report_add_labelled(stacks, &indexes,
                                      table_get(&labels, &finding->pids.items[i], sizeof(pid_t))
                                          ?: &(struct stack_labels){0},
                                      amount_rounded(finding->bytes_by_pid.items[i]));
        }
    }
    vector_close(&frames);
    table_close(&labels);
}

void report_as_pprof(const struct report *report, struct text *out)
{
    struct weighted_stacks stacks = {.unit = report_unit(report)};

    report_for_each(heap, report)
        add_labelled(heap, &stacks);
    pprof_write(&stacks, out);
    weighted_stacks_close(&stacks);
}
