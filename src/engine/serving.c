/* See serving.h. */
#include "engine/engine.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/procfs.h"
#include "export/metrics.h"
#include "export/page.h"
#include "report/aggregations.h"

#define LONGEST_REST_NS (5 * NS_PER_SECOND) /* so that a scrape is answered in time */

enum {
    REST_PER_PAGE = 20, /* times what it cost */
    MOST_PROFILES = 4,
    MOST_ROWS_SHOWN = 1000,
};

static const char *const drop_names[DROP_KINDS] = {
    [DROP_RECORD] = "record",
    [DROP_AGGREGATION] = "aggregation",
    [DROP_DYNAMIC_VARIABLE] = "dynamic_variable",
    [DROP_SPECULATION] = "speculation",
    [DROP_SPECULATION_UNAVAILABLE] = "speculation_unavailable",
    [DROP_STACK] = "stack",
    [DROP_STACK_CUT_SHORT] = "stack_cut_short",
    [DROP_FIRING] = "firing",
    [DROP_NESTED_FAULT] = "nested_fault",
    [DROP_SIGNAL] = "signal",
};

bool serving_open(struct session *session, struct error *error)
{
    const struct session_settings *settings = &session->settings;

    return !settings->listen || settings->is_listing ||
           export_listen(&session->serving.listener, settings->listen, error);
}

static void add_losses(struct session *session, struct metrics *metrics)
{
    const struct targets *targets = &session->targets;

    metrics_begin(metrics, "sonde_drops_total", "counter", "What sonde has lost, by kind.");
    for (enum drop kind = 0; kind < DROP_KINDS; kind++) {
        metrics_label(metrics, "kind", drop_names[kind] ?: "other");
        *metrics_series(metrics) += (double)session->host.drops(&session->host, kind);
    }
    metrics_label(metrics, "kind", "firing");
    *metrics_series(metrics) += (double)losses_skipped_firings(session);
    metrics_label(metrics, "kind", "fault");
    *metrics_series(metrics) += (double)session->losses.fault_count;
    metrics_single(metrics, "sonde_late_processes_total", "counter",
                   "Processes that ran before their probes were ready.",
                   (double)targets_late_count(session));
    metrics_single(metrics, "sonde_unobserved_seconds_total", "counter",
                   "How long selected processes ran before their probes were ready.",
                   (double)session->selected.unobserved_ns / NS_PER_SECOND);
    metrics_single(metrics, "sonde_refused_processes_total", "counter",
                   "Processes that could not be traced.",
                   (double)(session->selected.refused_count + targets->unpatched_count));
}

static void add_own_metrics(struct session *session, struct metrics *metrics)
{
    add_losses(session, metrics);
    metrics_single(metrics, "sonde_targets", "gauge", "Targets and their workers that run now.",
                   (double)selected_count(session));
    metrics_single(metrics, "process_cpu_seconds_total", "counter",
                   "Processor time of sonde itself, without that of its probes in targets.",
                   (double)clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) / NS_PER_SECOND);
    metrics_single(metrics, "process_resident_memory_bytes", "gauge",
                   "Resident memory of sonde itself.",
                   1024.0 * (double)procfs_number("\nVmRSS:", 0, "/proc/self/status"));
}

/* Into `metrics` if there are any, and else as text. */
static bool add_aggregations(struct session *session, struct metrics *metrics, struct text *out,
                             struct error *error)
{
    struct printer printer = session->consumer.printer;

    if (session->aggregator.tallies.count > 0 && !aggregator_drain(&session->aggregator, error))
        return false;
    printer.out = out;
    printer.is_terminal = false;
    printer.pause = NULL;
    vector_for_each(tally, &session->aggregator.tallies) {
        struct arena arena = {0};
        struct totals totals = tally_totals(tally, &arena);

        if (metrics) {
            metrics_add_totals(metrics, &printer.namer, &totals);
        } else {
            text_printf(out, "@%s%s\n", totals.name,
                        totals.count > MOST_ROWS_SHOWN ? ", only its first 1000 keys" : "");
            totals.count = MIN(totals.count, (size_t)MOST_ROWS_SHOWN);
            print_totals(&printer, &totals, 1);
        }
        arena_close(&arena);
    }
    return true;
}

static bool write_metrics(struct session *session, struct text *out, struct error *error)
{
    const struct session_hooks *hooks = &session->hooks;
    struct metrics metrics = {0};

    add_own_metrics(session, &metrics);

    bool ok = hooks->pages ? hooks->pages->metrics(hooks->context, &metrics, error)
                           : add_aggregations(session, &metrics, NULL, error);

    metrics_finish(&metrics, out);
    return ok;
}

static bool write_report(struct session *session, struct text *out, struct error *error)
{
    const struct session_pages *pages = session->hooks.pages;
    const char *links[] = {"metrics",
                           pages && pages->heap            ? "debug/pprof/heap"
                           : pages && pages->begin_profile ? "debug/pprof/profile?seconds=10"
                                                           : NULL,
                           NULL};
    struct text report = {0};
    bool ok = pages ? pages->report(session->hooks.context, &report, error)
                    : add_aggregations(session, NULL, &report, error);

    page_write(text_string(&report), links, pages && pages->flame_graph, out);
    text_close(&report);
    return ok;
}

static bool has_page(const struct session_pages *pages, enum export_page page)
{
    return page == PAGE_REPORT || page == PAGE_METRICS ||
           (pages &&
            ((page == PAGE_FLAME_GRAPH && pages->flame_graph) ||
             (page == PAGE_HEAP && pages->heap) || (page == PAGE_PROFILE && pages->begin_profile)));
}

static bool write_page(struct session *session, enum export_page page, struct text *out,
                       struct error *error)
{
    const struct session_hooks *hooks = &session->hooks;

    if (page == PAGE_REPORT || page == PAGE_METRICS)
        return (page == PAGE_REPORT ? write_report : write_metrics)(session, out, error);
    return (page == PAGE_HEAP ? hooks->pages->heap : hooks->pages->flame_graph)(hooks->context, out,
                                                                                error);
}

static void answer_all(struct serving *serving, enum export_page page, enum export_outcome outcome,
                       int fd)
{
    size_t kept = 0;

    vector_for_each(request, &serving->waiting) {
        if (request->page == page)
            export_answer(&serving->listener, request, outcome, fd);
        else
            serving->waiting.items[kept++] = *request;
    }
    serving->waiting.count = kept;
}

static bool begin_profiles(struct session *session, struct error *error)
{
    struct serving *serving = &session->serving;
    size_t kept = 0;
    bool ok = true;

    vector_for_each(request, &serving->waiting) {
        if (!ok || request->page != PAGE_PROFILE || serving->profiles.count == MOST_PROFILES) {
            serving->waiting.items[kept++] = *request;
            continue;
        }

        void *profile = session->hooks.pages->begin_profile(session->hooks.context, error);

        if ((ok = profile != NULL))
            vector_push(&serving->profiles,
                        {*request, clock_now_ns() + request->seconds * NS_PER_SECOND, profile});
    }
    serving->waiting.count = kept;
    answer_all(serving, PAGE_PROFILE, EXPORT_BUSY, -1);
    return ok;
}

static bool answer_oldest(struct session *session, struct error *error)
{
    struct serving *serving = &session->serving;
    enum export_page page = serving->waiting.items[0].page;
    struct text text = {0};

    if (!has_page(session->hooks.pages, page)) {
        answer_all(serving, page, EXPORT_ABSENT, -1);
        return true;
    }
    if (page == PAGE_PROFILE)
        return begin_profiles(session, error);

    bool ok = write_page(session, page, &text, error);
    int fd = ok ? export_store(&text) : -1;

    answer_all(serving, page, fd >= 0 ? EXPORT_DONE : EXPORT_BUSY, fd);
    file_close(&fd);
    text_close(&text);
    return ok;
}

static bool end_profile(struct session *session, size_t index, struct error *error)
{
    struct serving *serving = &session->serving;
    struct timed_profile timed = serving->profiles.items[index];
    struct text text = {0};
    bool ok =
        session->hooks.pages->end_profile(session->hooks.context, timed.profile, &text, error);
    int fd = ok ? export_store(&text) : -1;

    serving->profiles.items[index] = serving->profiles.items[--serving->profiles.count];
    export_answer(&serving->listener, &timed.request, fd >= 0 ? EXPORT_DONE : EXPORT_BUSY, fd);
    file_close(&fd);
    text_close(&text);
    return ok;
}

bool serving_turn(struct session *session, struct error *error)
{
    struct serving *serving = &session->serving;
    uint64_t now_ns = clock_now_ns();

    if (serving->listener.channel_fd < 0)
        return true;
    if (serving->has_news && !export_take(&serving->listener, &serving->waiting, error))
        return false;
    serving->has_news = false;
    for (size_t i = serving->profiles.count; i-- > 0;)
        if (now_ns >= serving->profiles.items[i].end_ns && !end_profile(session, i, error))
            return false;
    if (serving->waiting.count == 0 || now_ns < serving->rest_until_ns)
        return true;

    uint64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    bool ok = answer_oldest(session, error);
    uint64_t cost_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;

    serving->rest_until_ns = clock_now_ns() + MIN(cost_ns * REST_PER_PAGE, LONGEST_REST_NS);
    return ok;
}

uint64_t serving_due_ns(const struct session *session)
{
    const struct serving *serving = &session->serving;
    uint64_t due_ns = serving->waiting.count > 0 ? serving->rest_until_ns : UINT64_MAX;

    vector_for_each(timed, &serving->profiles)
        due_ns = MIN(due_ns, timed->end_ns);
    return due_ns;
}

void serving_close(struct session *session)
{
    struct serving *serving = &session->serving;
    struct error ignored;

    while (serving->profiles.count > 0)
        end_profile(session, 0, &ignored);
    file_close(&serving->listener.channel_fd);
    vector_close(&serving->waiting);
    vector_close(&serving->profiles);
}
