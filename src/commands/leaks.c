/* `sonde leaks`: its options, and the loop that takes snapshots and writes reports. */
#include "commands/command.h"

#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "engine/interrupts.h"
#include "heap/report/reports.h"
#include "report/stack_report.h"

#define LONGEST_POLL_NS (50 * NS_PER_MS)
#define USUAL_SAMPLE_BYTES (UINT64_C(512) << 10)
#define LARGEST_SAMPLE_BYTES (UINT64_C(1) << 32)
#define OPTION(field) offsetof(struct settings, options.field)

enum {
    LARGEST_STATUS = 255,
    REST_PER_SNAPSHOT = 50, /* times what the last one cost, before another for the history alone */
};

struct settings {
    struct leaks_options options;
    bool samples;
};

struct run {
    struct invocation *invocation;
    const struct leaks_options *options;
    const struct tracker *tracker;
    void *tracking;
    struct history history;
    uint64_t rest_until_ns;
    bool found_leaks;
};

static const struct command_option command_options[] = {
    {"interval", 0, OPTION_DURATION, OPTION(interval_ns), "TIME",
     "report this often, as well as at the end"},
    {"older-than", 0, OPTION_DURATION, OPTION(older_than_ns), "TIME",
     "count only blocks that have lived this long"},
    {"min-size", 0, OPTION_SIZE, OPTION(min_size), "SIZE",
     "count only blocks of this size or more"},
    {"top", 0, OPTION_NUMBER, OPTION(top), "N", "show N stacks (default 10; 0 for all)"},
    {"show-runtime", 0, OPTION_FLAG, OPTION(shows_runtime), NULL,
     "also count what the C and C++ libraries keep"},
    {"json", 0, OPTION_FLAG, OPTION(as_json), NULL, "write each report as a line of JSON"},
    {"folded", 0, OPTION_FLAG, OPTION(as_folded), NULL, "write folded stacks, with their bytes"},
    {"flamegraph", 0, OPTION_STRING, OPTION(flamegraph_path), "FILE",
     "also write a flame graph page"},
    {"error-exitcode", 0, OPTION_NUMBER, OPTION(error_exitcode), "N",
     "exit with N if memory leaked"},
    {"sample", 0, OPTION_FLAG, offsetof(struct settings, samples), NULL,
     "estimate from samples, for production"},
    {"sample-bytes", 0, OPTION_SIZE, OPTION(sample_bytes), "SIZE",
     "sample once in so many bytes (default 512k)"},
    {"alloc", 0, OPTION_STRINGS, OPTION(pool_allocators), "NAME[:N]",
     "track a pool's function; argument N is the size"},
    {"free", 0, OPTION_STRINGS, OPTION(pool_releasers), "NAME[:N]",
     "and its opposite; argument N is the block"},
    {"no-agent", 0, OPTION_FLAG, OPTION(without_agent), NULL,
     "use eBPF alone, and load nothing into the target"},
    {"buffer-size", 0, OPTION_SIZE, OPTION(buffer_bytes), "SIZE",
     "of the buffer for events (default 32m)"},
    {"kernel", 0, OPTION_FLAG, OPTION(in_kernel), NULL, "track the kernel's memory"},
    {"pin", 0, OPTION_FLAG, OPTION(pins), NULL, "leave the kernel tracker running, and exit"},
    {"unpin", 0, OPTION_FLAG, OPTION(unpins), NULL, "remove the tracker that --pin left"},
    {0},
};

static const char *find_misuse(const struct leaks_options *options,
                               const struct session_settings *session)
{
    bool is_for_programs = options->without_agent || options->sample_bytes ||
                           options->pool_allocators.count || options->pool_releasers.count;

    if (session->commands.count + session->pids.count > 1)
        return "give one -c or one -p; its children are followed";
    if (!options->in_kernel && !options->command && !options->pid)
        return "say what to track: -c COMMAND, -p PID or --kernel";
    if (options->in_kernel && is_for_programs)
        return "--no-agent, --sample, --alloc and --free are for programs, not for --kernel";
    if (options->pins && options->unpins)
        return "give --pin or --unpin, not both";
    if (options->as_json && options->as_folded)
        return "--json and --folded both want standard output; give one";
    if (options->sample_bytes && options->without_agent)
        return "--sample needs the agent: a uprobe costs as much whether it samples or not";
    if (options->sample_bytes > LARGEST_SAMPLE_BYTES)
        return "--sample-bytes can be at most 4g";
    if (options->error_exitcode > LARGEST_STATUS)
        return "--error-exitcode must be from 0 to 255";
    if (session->max_overhead_percent > 0)
        return "leaks has no --max-overhead, as it can't skip a free; use --sample";
    if (options->pid == getpid())
        return "sonde can't track itself";
    return NULL;
}

static bool complete_options(struct invocation *invocation, struct error *error)
{
    struct settings *settings = invocation->settings;
    struct leaks_options *options = &settings->options;
    const struct session_settings *session = &invocation->session;

    options->command = session->commands.count ? session->commands.items[0] : NULL;
    options->pid = session->pids.count ? session->pids.items[0] : 0;
    options->duration_ns = session->duration_ns;
    options->in_kernel |= options->pins || options->unpins;
    options->owns_output = (options->as_json || options->as_folded) && !session->output_path;
    if (settings->samples && !options->sample_bytes)
        options->sample_bytes = USUAL_SAMPLE_BYTES;

    const char *misuse = find_misuse(options, session);

    return !misuse || command_misused(invocation, error, "%s", misuse);
}

static bool take_snapshot(struct run *run, struct snapshot *snapshot, struct error *error)
{
    *snapshot =
        (struct snapshot){clock_now_ns(), run->options->older_than_ns, run->options->min_size};
    return run->tracker->count(run->tracking, snapshot, error);
}

static bool extend_history(struct run *run, struct error *error)
{
    uint64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    struct snapshot snapshot;
    bool ok = take_snapshot(run, &snapshot, error);

    if (ok)
        history_add(&run->history, &snapshot);
    snapshot_close(&snapshot);
    run->rest_until_ns =
        clock_now_ns() + (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) * REST_PER_SNAPSHOT;
    return ok;
}

static bool write_flame_graph(const struct run *run, const struct report *report,
                              struct error *error)
{
    struct text page = {0};

    report_as_flame_graph(report, &page);

    bool ok = stack_report_save(run->options->flamegraph_path, &page, error);

    text_close(&page);
    return ok;
}

/* Folded stacks from several moments would add up to nonsense, so they are written once. */
static bool write_output(const struct run *run, const struct report *report, struct error *error)
{
    struct text output = {0};

    if (run->options->as_json)
        report_as_json(report, &output);
    else if (!run->options->as_folded)
        report_as_text(report, &output);
    else if (report->is_final)
        report_as_folded(report, &output);
    vector_for_each(drop, &report->snapshot->drops)
        if (drop->count && report->is_final && (run->options->as_json || run->options->as_folded))
            notice(run->invocation->session.notifier, "%" PRIu64 " %s", drop->count, drop->what);

    bool ok = command_write(run->invocation, &output, error);

    text_close(&output);
    return ok;
}

static bool write_report(struct run *run, bool is_final, struct error *error)
{
    struct snapshot snapshot;
    struct report report = {run->options, &snapshot, .is_final = is_final};
    bool ok = take_snapshot(run, &snapshot, error);

    if (ok) {
        report_build(&report, &run->history);
        run->found_leaks = report_has_leaks(&report);
        ok = (!run->options->flamegraph_path || write_flame_graph(run, &report, error)) &&
             write_output(run, &report, error);
    }
    report_close(&report);
    snapshot_close(&snapshot);
    return ok;
}

static uint64_t time_after(uint64_t start_ns, uint64_t duration_ns)
{
    return duration_ns && start_ns + duration_ns > start_ns ? start_ns + duration_ns : UINT64_MAX;
}

static bool track(struct run *run, struct error *error)
{
    uint64_t end_ns = time_after(run->history.start_ns, run->options->duration_ns);
    uint64_t report_ns = time_after(run->history.start_ns, run->options->interval_ns);
    bool is_over = false;
    bool ok = true;

    for (uint64_t now_ns;
         ok && !is_over && !interrupts_count() && (now_ns = clock_now_ns()) < end_ns;) {
        uint64_t sample_ns = MAX(history_next_sample_ns(&run->history), run->rest_until_ns);
        uint64_t next_ns = MIN(MIN(sample_ns, report_ns), end_ns);

        if (now_ns >= report_ns) {
            ok = write_report(run, false, error);
            while (report_ns <= clock_now_ns())
                report_ns = time_after(report_ns, run->options->interval_ns);
        } else if (now_ns >= sample_ns) {
            ok = extend_history(run, error);
        }
        ok = ok &&
             run->tracker->poll(run->tracking, MIN(next_ns - MIN(now_ns, next_ns), LONGEST_POLL_NS),
                                &is_over, error);
    }
    return ok;
}

static void announce(const struct run *run)
{
    const struct notifier *notifier = run->invocation->session.notifier;

    if (run->options->in_kernel)
        notice(notifier, "tracking the kernel's allocations; Ctrl-C to report");
    else if (run->options->pid)
        notice(notifier, "tracking process %d; Ctrl-C to report", run->options->pid);
}

static bool track_and_report(struct run *run, struct error *error)
{
    if (!run->tracker->start(run->tracking, error))
        return false;
    history_open(&run->history, run->tracker, run->tracking);
    announce(run);
    if (!track(run, error))
        return false;

    int status = run->tracker->finish ? run->tracker->finish(run->tracking) : 0;

    if (!write_report(run, true, error))
        return false;
    /* Ctrl-C reaches the command too, which is no failure of its. */
    run->invocation->status = interrupts_count() ? 0 : status;
    if (run->found_leaks && run->options->error_exitcode)
        run->invocation->status = (int)run->options->error_exitcode;
    return true;
}

static bool run_leaks(struct invocation *invocation, struct error *error)
{
    const struct leaks_options *options = &((struct settings *)invocation->settings)->options;
    const struct notifier *notifier = invocation->session.notifier;
    struct run run = {invocation, options};
    sigset_t wakers;

    if (!complete_options(invocation, error))
        return false;
    if (options->pins || options->unpins)
        return options->pins ? kernel_tracker_pin(options, notifier, error)
                             : kernel_tracker_unpin(notifier, error);
    if (!stack_report_check_path(options->flamegraph_path, error))
        return false;

    /* A tracker waits for SIGCHLD, so no thread that it starts may take it. */
    interrupts_open();
    sigemptyset(&wakers);
    sigaddset(&wakers, SIGCHLD);
    sigprocmask(SIG_BLOCK, &wakers, NULL);

    run.tracker = options->in_kernel ? &kernel_tracker : &process_tracker;
    run.tracking = run.tracker->open(options, notifier);

    bool ok = track_and_report(&run, error);

    run.tracker->close(run.tracking);
    history_close(&run.history);
    interrupts_close();
    return ok;
}

const struct command leaks_command = {
    .name = "leaks",
    .summary = "find the line that leaks memory, in a program or in the kernel",
    .details = "Examples:\n"
               "  sonde leaks -c './server --port 0'        what is lost when it exits\n"
               "  sonde leaks -p 1234 --interval 5          what keeps growing\n"
               "  sonde leaks -p 1234 --sample --older-than 1m\n"
               "  sonde leaks --kernel\n",
    .traces = true,
    .options = command_options,
    .settings_size = sizeof(struct settings),
    .defaults = &(const struct settings){.options.top = LEAKS_TOP_NOT_GIVEN},
    .run = run_leaks,
};
