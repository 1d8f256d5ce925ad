/* The report as stacks that are weighted by their bytes. */
#include "heap/report/reports.h"
#include "report/stack_report.h"

static void weigh(const struct report *report, struct weighted_stacks *out)
{
    struct stack_frames frames = {0};

    out->unit = report_unit(report);
    out->title = report->options->shows_peak           ? "Memory at its peak"
                 : report->options->tracks_descriptors ? "Open descriptors"
                                                       : "Outstanding memory";
    out->duration_ns = report->elapsed_ns;
    report_for_each(heap, report) {
        const char *root =
            arena_format(&out->arena, MANAGED_HEAP_FRAME, heap->history->tracker->name);

        vector_for_each(finding, &heap->findings) {
            origin_list_frames((*finding)->origin, &frames);
            stack_report_add(out, &frames, &(struct strings){&root, heap->is_managed},
                             amount_rounded((*finding)->total.bytes));
        }
    }
    vector_close(&frames);
}

void report_as_folded(const struct report *report, struct text *out)
{
    struct weighted_stacks stacks = {0};

    weigh(report, &stacks);
    folded_write(&stacks, out);
    weighted_stacks_close(&stacks);
}

void report_as_flame_graph(const struct report *report, struct text *out)
{
    struct weighted_stacks stacks = {.shows_lines = true};

    weigh(report, &stacks);
    flame_graph_write(&stacks, NULL, out);
    weighted_stacks_close(&stacks);
}
