/* `sonde leaks`: its options, and the snapshots and reports that it has the session time. */
#include "commands/command.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/interrupts.h"
#include "heap/heaps.h"
#include "heap/report/baseline.h"
#include "heap/report/reports.h"
#include "heap/report/suppressions.h"
#include "heap/trackers/trackers.h"
#include "process/follower.h"
#include "report/stack_report.h"

#define USUAL_SAMPLE_BYTES (UINT64_C(512) << 10)
#define LARGEST_SAMPLE_BYTES (UINT64_C(1) << 32)
#define LARGEST_BUFFER_BYTES (UINT64_C(1) << 32)
#define OPTION(field) offsetof(struct settings, options.field)

enum {
    LARGEST_STATUS = 255,
    STATUS_FOR_SIGNALS = 128,
    MOST_BACKLOG_BYTES = 1 << 20,
};

struct settings {
    struct leaks_options options;
    const char *heap;
    bool samples;
};

struct run {
    struct session *session;
    const struct leaks_options *options;
    struct heaps heaps;
    struct suppressions suppressions;
    struct baseline baseline;
    uint64_t skipped_reports;
    bool judges_managed;
    bool found_leaks;
    int status;
};

static const struct command_option command_options[] = {
    {"heap", 0, OPTION_STRING, offsetof(struct settings, heap), "WHICH",
     "native, managed (a runtime's own) or all, the default"},
    {"fds", 0, OPTION_FLAG, OPTION(tracks_descriptors), NULL,
     "track descriptors that are not closed, in place of memory"},
    {"interval", 0, OPTION_INTERVAL, OPTION(interval_ns), "TIME",
     "report this often, as well as at the end"},
    {"older-than", 0, OPTION_DURATION, OPTION(older_than_ns), "TIME",
     "count only blocks that have lived this long"},
    {"min-size", 0, OPTION_SIZE, OPTION(min_size), "SIZE",
     "count only blocks of this size or more"},
    {"top", 0, OPTION_NUMBER, OPTION(top), "N", "show N stacks (default 10; 0 for all)"},
    {"show-runtime", 0, OPTION_FLAG, OPTION(shows_runtime), NULL,
     "also count what the runtime libraries keep"},
    {"peak", 0, OPTION_FLAG, OPTION(shows_peak), NULL, "show the heap as it was at its highest"},
    {"holders", 0, OPTION_FLAG, OPTION(finds_holders), NULL,
     "at the end, find what is lost and what holds the rest"},
    {"allow-pause", 0, OPTION_FLAG, OPTION(allows_pause), NULL,
     "stop a process for all of that, if it can't be copied"},
    {"json", 0, OPTION_FLAG, OPTION(as_json), NULL, "write each report as a line of JSON"},
    {"folded", 0, OPTION_FLAG, OPTION(as_folded), NULL, "write folded stacks, with their bytes"},
    {"flamegraph", 0, OPTION_STRING, OPTION(flamegraph_path), "FILE",
     "also write a flame graph page"},
    {"pprof", 0, OPTION_STRING, OPTION(pprof_path), "FILE", "also write a pprof profile"},
    {"all-frames", 0, OPTION_FLAG, OPTION(shows_all_frames), NULL,
     "do not fold the frames of standard libraries"},
    {"suppress", 0, OPTION_STRINGS, OPTION(suppression_paths), "FILE",
     "leave out these leaks (also LSan's, valgrind's)"},
    {"baseline", 0, OPTION_STRING, OPTION(baseline_path), "REPORT",
     "fail only on leaks that this JSON report lacks"},
    {"error-exitcode", 0, OPTION_NUMBER, OPTION(error_exitcode), "N",
     "exit with N if anything leaked"},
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
    if (options->in_kernel && selection_is_given(&session->selection))
        return "--kernel takes -p, and no --name, --unit, --cgroup or --container";
    if (!options->in_kernel && !options->command && !options->pid &&
        !selection_is_given(&session->selection))
        return "say what to track: -c COMMAND, -p PID or --kernel";
    if (options->in_kernel && is_for_programs)
        return "--no-agent, --sample, --alloc and --free are for programs, not for --kernel";
    if ((options->pins || options->unpins) && session->listen)
        return "--pin and --unpin exit at once, so they take no --listen";
    if (options->tracks_descriptors &&
        (options->in_kernel || options->sample_bytes || options->pool_allocators.count ||
         options->pool_releasers.count || options->finds_holders || options->shows_peak ||
         options->min_size || options->buffer_bytes))
        return "--fds takes none of the options for memory: --kernel, --sample, --alloc, --free, "
               "--holders, --peak, --min-size and --buffer-size";
    if (!options->tracks_native && !options->tracks_managed)
        return "--heap takes native, managed or all";
    if (!options->tracks_native &&
        (options->in_kernel || options->without_agent || options->pool_allocators.count ||
         options->pool_releasers.count))
        return "--heap managed takes no --kernel, --no-agent, --alloc or --free";
    if (options->finds_holders && options->in_kernel)
        return "--holders is for programs, not for --kernel";
    if (options->shows_peak &&
        (options->in_kernel || options->finds_holders || options->older_than_ns ||
         options->min_size || options->error_exitcode))
        return "--peak has only totals for a program's stacks, so it takes no --kernel, --holders, "
               "--older-than, --min-size, --baseline or --error-exitcode";
    if (options->allows_pause && !options->finds_holders)
        return "--allow-pause is for --holders";
    if ((options->pins || options->unpins) &&
        (options->pprof_path || options->suppression_paths.count || options->baseline_path ||
         options->shows_all_frames))
        return "--pin and --unpin make no report, so they take no --pprof, --suppress, --baseline "
               "or --all-frames";
    if (options->shows_all_frames && (options->as_json || options->as_folded))
        return "--all-frames is for the text report: --json and --folded have every frame";
    if (options->pins && options->unpins)
        return "give --pin or --unpin, not both";
    if (options->as_json && options->as_folded)
        return "--json and --folded both want standard output; give one";
    if (options->sample_bytes && options->without_agent)
        return "--sample needs the agent: a uprobe costs as much whether it samples or not";
    if (options->sample_bytes > LARGEST_SAMPLE_BYTES)
        return "--sample-bytes can be at most 4g";
    if (options->buffer_bytes > LARGEST_BUFFER_BYTES)
        return "--buffer-size can be at most 4g";
    if (options->error_exitcode > LARGEST_STATUS)
        return "--error-exitcode must be from 0 to 255";
    if (session->max_overhead_percent > 0)
        return "leaks has no --max-overhead, as it can't skip a free; use --sample";
    if (options->pid == getpid())
        return "sonde can't track itself";
    return NULL;
}

/* These would be errors, but scripts may have them from release 0.1.0. */
static void tell_of_idle_options(const struct leaks_options *options,
                                 const struct notifier *notifier)
{
    if ((options->pins || options->unpins) &&
        (options->interval_ns || options->older_than_ns || options->top != LEAKS_TOP_NOT_GIVEN ||
         options->as_json || options->as_folded || options->flamegraph_path ||
         options->error_exitcode))
        notice(notifier, "--pin and --unpin make no report, so its options have no effect");
    else if (options->as_folded && options->top != LEAKS_TOP_NOT_GIVEN)
        notice(notifier, "--top has no effect: --folded has every stack");
    if (options->in_kernel && options->shows_runtime)
        notice(notifier, "--show-runtime has no effect: the kernel has no runtime libraries");
}

static bool complete_options(struct invocation *invocation, struct error *error)
{
    struct settings *settings = invocation->settings;
    struct leaks_options *options = &settings->options;
    struct session_settings *session = &invocation->session;

    options->command = session->commands.count ? session->commands.items[0] : NULL;
    options->pid = session->pids.count ? session->pids.items[0] : 0;
    options->in_kernel |= options->pins || options->unpins;
    session->owns_output = (options->as_json || options->as_folded) && !session->output_path;
    session->following = options->in_kernel ? FOLLOWING_TARGETS : FOLLOWING_HELD;
    if (options->baseline_path && !options->error_exitcode)
        options->error_exitcode = STATUS_FAILURE;
    if (settings->samples && !options->sample_bytes)
        options->sample_bytes = USUAL_SAMPLE_BYTES;

    bool tracks_all = !settings->heap || string_equals(settings->heap, "all");

    options->tracks_native = tracks_all || string_equals(settings->heap, "native");
    options->tracks_managed =
        tracks_all ? !options->in_kernel && !options->shows_peak && !options->tracks_descriptors
                   : string_equals(settings->heap, "managed");

    const char *misuse = find_misuse(options, session);

    if (options->tracks_descriptors && settings->heap)
        misuse = "--fds tracks no memory, so it takes no --heap";
    if (misuse)
        return command_misused(invocation, error, "%s", misuse);
    if (options->in_kernel && options->command) {
        error_set(error, "--kernel does not start commands");
        return error_fix(error, "Start it yourself, and give its process id with -p.");
    }
    if (options->pid && !options->unpins && kill(options->pid, 0) != 0 && errno == ESRCH)
        return error_set(error, "there is no process %d", options->pid);
    tell_of_idle_options(options, session->notifier);
    if (options->in_kernel)
        session->pids.count = 0;
    return true;
}

static bool save(const char *path, void (*write_as)(const struct report *, struct text *),
                 const struct report *report, struct error *error)
{
    struct text contents = {0};

    if (!path)
        return true;
    write_as(report, &contents);

    bool ok = stack_report_save(path, &contents, error);

    text_close(&contents);
    return ok;
}

/* Folded stacks from several moments would add up to nonsense, so they are written once. */
static void write_output(const struct run *run, const struct report *report)
{
    struct text output = {0};

    if (run->options->as_json)
        report_as_json(report, &output);
    else if (!run->options->as_folded)
        report_as_text(report, &output);
    else if (report->is_final)
        report_as_folded(report, &output);
    report_for_each(heap, report)
        vector_for_each(drop, &heap->snapshot->drops)
            if (drop->count && report->is_final &&
                (run->options->as_json || run->options->as_folded))
                notice(session_host(run->session)->notifier, "%" PRIu64 " %s", drop->count,
                       drop->what);
    session_write(run->session, text_string(&output), output.length);
    text_close(&output);
}

static bool build_reports(struct run *run, bool is_final, struct heap_reports *out,
                          struct error *error)
{
    struct report model = {run->options, .is_final = is_final, .suppressions = &run->suppressions,
                           .baseline = run->options->baseline_path ? &run->baseline : NULL};

    return heaps_report(&run->heaps, &model, out, error);
}

static bool has_new_leaks(const struct run *run, const struct report *report)
{
    bool found = false;

    report_for_each(heap, report) {
        if (report_count_new_leaks(heap) == 0)
            continue;
        if (!heap->is_managed || run->judges_managed)
            found = true;
        else if (run->options->error_exitcode)
            notice(session_host(run->session)->notifier,
                   "the %s grew; add --heap all for that to set the exit status",
                   heap->history->tracker->title);
    }
    return found;
}

static bool write_report(struct run *run, bool is_final, struct error *error)
{
    struct heap_reports reports;
    const struct report *report = reports.items;
    bool ok = build_reports(run, is_final, &reports, error);

    if (ok) {
        run->found_leaks = is_final && has_new_leaks(run, report);
        ok = save(run->options->flamegraph_path, report_as_flame_graph, report, error) &&
             save(run->options->pprof_path, report_as_pprof, report, error);
        write_output(run, report);
    }
    heap_reports_close(&reports);
    return ok;
}

static bool on_turn(void *context, struct error *error)
{
    struct run *run = context;
    bool ok = heaps_turn(&run->heaps, error);

    if (heaps_have_ended(&run->heaps))
        session_stop(run->session);
    return ok;
}

static bool on_ending(void *context, struct error *error)
{
    (void)error;
    heaps_end(&((struct run *)context)->heaps);
    return true;
}

/* Each report holds all that is outstanding, so a reader who has fallen behind can do without. */
static bool on_interval(void *context, struct error *error)
{
    struct run *run = context;
    bool is_behind = session_backlog(run->session) > MOST_BACKLOG_BYTES;

    run->skipped_reports += is_behind;
    return is_behind || write_report(run, false, error);
}

/* As text by `write`, or else as metrics. */
static bool serve(struct run *run, void (*write)(const struct report *, struct text *), void *out,
                  struct error *error)
{
    struct heap_reports reports;
    bool ok = build_reports(run, false, &reports, error);

    if (ok && write)
        write(reports.items, out);
    else if (ok)
        report_as_metrics(reports.items, out);
    heap_reports_close(&reports);
    return ok;
}

static bool serve_metrics(void *context, struct metrics *metrics, struct error *error)
{
    return serve(context, NULL, metrics, error);
}

static bool serve_report(void *context, struct text *out, struct error *error)
{
    return serve(context, report_as_text, out, error);
}

static bool serve_flame_graph(void *context, struct text *out, struct error *error)
{
    return serve(context, report_as_flame_graph, out, error);
}

static bool serve_heap(void *context, struct text *out, struct error *error)
{
    return serve(context, report_as_pprof, out, error);
}

static const struct session_pages pages = {serve_metrics, serve_report, serve_flame_graph,
                                           serve_heap};

/* Ctrl-C reaches the command too, which is no failure of its. */
static int status_of_command(const struct follower *follower)
{
    const struct followed *command = follower->targets.count ? follower->targets.items[0] : NULL;

    if (!command || !command->is_command || !command->has_exited || interrupts_count())
        return 0;
    return WIFSIGNALED(command->wait_status) ? STATUS_FOR_SIGNALS + WTERMSIG(command->wait_status)
                                             : WEXITSTATUS(command->wait_status);
}

static void explain_missing_holders(const struct run *run)
{
    const struct host *host = session_host(run->session);

    if (run->options->finds_holders && run->options->pid &&
        host->follower->targets.items[0]->has_exited)
        notice(host->notifier,
               "process %d exited before it could be searched for holders. End the run sooner, "
               "with Ctrl-C or --duration.",
               run->options->pid);
}

static bool track(struct run *run, struct error *error)
{
    const struct notifier *notifier = session_host(run->session)->notifier;
    struct session_hooks hooks = {run,
                                  .turn = on_turn,
                                  .interval_ns = run->options->interval_ns,
                                  .interval = on_interval,
                                  .ending = on_ending,
                                  .pages = &pages};
    struct error later;

    run->heaps = (struct heaps){session_host(run->session), run->options};
    if ((run->options->tracks_descriptors && !descriptor_tracker_compile(run->session, error)) ||
        !heaps_start(&run->heaps, error) || !session_start(run->session, &hooks, error))
        return false;
    heaps_begin(&run->heaps);
    if (run->options->in_kernel)
        notice(notifier, "tracking the kernel's allocations; Ctrl-C to report");
    else if (run->options->pid)
        notice(notifier, "tracking process %d; Ctrl-C to report", run->options->pid);
    else if (!run->options->command)
        notice(notifier, "tracking the selected processes; Ctrl-C to report");

    bool ok = session_run(run->session, error);

    run->status = status_of_command(session_host(run->session)->follower);
    explain_missing_holders(run);
    heaps_stop(&run->heaps);
    if (run->skipped_reports)
        notice(notifier, "%" PRIu64 " reports were left out, as the output was not being read",
               run->skipped_reports);
    session_await_debug_files(run->session);
    /* What has been gathered is worth having, whatever went wrong. */
    return write_report(run, true, ok ? error : &later) && ok;
}

static bool read_accepted(struct run *run, const struct notifier *notifier, struct error *error)
{
    vector_for_each(path, &run->options->suppression_paths)
        if (!suppressions_read(&run->suppressions, *path, notifier, error))
            return false;
    return !run->options->baseline_path || baseline_read(&run->baseline, run->options, error);
}

static void close_run(struct run *run)
{
    heaps_close(&run->heaps);
    if (run->session)
        session_close(run->session);
    suppressions_close(&run->suppressions);
    baseline_close(&run->baseline);
}

static bool run_leaks(struct invocation *invocation, struct error *error)
{
    const struct settings *settings = invocation->settings;
    const struct leaks_options *options = &settings->options;
    const struct notifier *notifier = invocation->session.notifier;

    if (!complete_options(invocation, error))
        return false;
    if (options->pins || options->unpins)
        return options->pins ? kernel_tracker_pin(options, notifier, error)
                             : kernel_tracker_unpin(notifier, error);
    if (!stack_report_check_path(options->flamegraph_path, error) ||
        !stack_report_check_path(options->pprof_path, error))
        return false;

    /* A command that builds up its result grows too, and loses nothing. */
    struct run run = {NULL, options,
                      .judges_managed =
                          !options->command || settings->heap || options->baseline_path};

    if (read_accepted(&run, notifier, error))
        run.session = session_open(&invocation->session, error);

    bool ok = run.session && track(&run, error);

    if (ok)
        invocation->status =
            run.found_leaks && options->error_exitcode ? (int)options->error_exitcode : run.status;
    close_run(&run);
    return ok;
}

const struct command leaks_command = {
    .name = "leaks",
    .summary = "find the line that leaks memory, in a program or in the kernel",
    .details = "Examples:\n"
               "  sonde leaks -c './server --port 0'        what is lost when it exits\n"
               "  sonde leaks -p 1234 --interval 5          what keeps growing\n"
               "  sonde leaks -p 1234 --sample --older-than 1m\n"
               "  sonde leaks -p 1234 --holders             and what keeps it alive\n"
               "  sonde leaks -p 1234 --fds                 files and sockets left open\n"
               "  sonde leaks --kernel\n",
    .traces = true,
    .options = command_options,
    .settings_size = sizeof(struct settings),
    .defaults = &(const struct settings){.options.top = LEAKS_TOP_NOT_GIVEN},
    .run = run_leaks,
};
