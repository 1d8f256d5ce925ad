/* What sonde profile serves under --listen. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/memory.h"
#include "commands/profile/private.h"
#include "export/metrics.h"
#include "report/stack_tables.h"

enum {
    ROWS_SHOWN = 20,
};

static bool write_metrics(void *context, struct metrics *metrics, struct error *error)
{
    struct sampler *sampler = context;

    if (!sampler_collect(sampler, error))
        return false;
    if (sampler->sampling->is_off_cpu)
        metrics_single(metrics, "sonde_profile_wait_seconds_total", "counter",
                       "The waits that have ended.",
                       (double)sampler->report->total * NS_PER_US / NS_PER_SECOND);
    else
        metrics_single(metrics, "sonde_profile_samples_total", "counter",
                       "Samples that found a target on a CPU.", (double)sampler->report->total);
    return true;
}

/* A view of the profile so far, which borrows its stacks and the title. */
static struct weighted_stacks so_far(const struct sampler *sampler, struct text *title)
{
    struct weighted_stacks view = *sampler->report;
    bool is_off_cpu = sampler->sampling->is_off_cpu;

    view.duration_ns = clock_now_ns() - sampler->started_at_ns;
    text_printf(title, "%s profile: %s %s in %s", is_off_cpu ? "Off-CPU" : "CPU",
                weight_format(view.unit, view.total).string, is_off_cpu ? "of waiting" : "samples",
                units_format_duration(view.duration_ns).string);
    view.title = title->bytes;
    return view;
}

static bool write_report(void *context, struct text *out, struct error *error)
{
    struct text title = {0};

    if (!sampler_collect(context, error))
        return false;

    struct weighted_stacks view = so_far(context, &title);

    text_printf(out, "%s\n\n", view.title);
    if (view.total > 0) {
        stack_table_write_groups(&view, ROWS_SHOWN, out);
        stack_table_write(&view, ROWS_SHOWN, out);
    }
    text_close(&title);
    return true;
}

static bool write_flame_graph(void *context, struct text *out, struct error *error)
{
    struct text title = {0};

    if (!sampler_collect(context, error))
        return false;

    struct weighted_stacks view = so_far(context, &title);

    flame_graph_write(&view, NULL, out);
    text_close(&title);
    return true;
}

static void *begin_profile(void *context, struct error *error)
{
    struct sampler *sampler = context;

    if (!sampler_collect(sampler, error))
        return NULL;

    struct window *window = memory_alloc(sizeof(*window));

    *window = (struct window){
        clock_now_ns(), {.unit = sampler->report->unit, .period_ns = sampler->report->period_ns}};
    vector_push(&sampler->windows, window);
    return window;
}

static bool end_profile(void *context, void *profile, struct text *out, struct error *error)
{
    struct sampler *sampler = context;
    struct window *window = profile;
    bool ok = sampler_collect(sampler, error);

    window->stacks.duration_ns = clock_now_ns() - window->began_ns;
    window->stacks.began_wall_ns = clock_read_ns(CLOCK_REALTIME) - window->stacks.duration_ns;
    pprof_write(&window->stacks, out);
    vector_remove(&sampler->windows, window);
    weighted_stacks_close(&window->stacks);
    vector_close(&window->copies);
    free(window);
    return ok;
}

const struct session_pages profile_pages = {
    .metrics = write_metrics,
    .report = write_report,
    .flame_graph = write_flame_graph,
    .begin_profile = begin_profile,
    .end_profile = end_profile,
};
