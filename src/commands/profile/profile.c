/* sonde profile: its options, and the reports that it writes. */
#include <inttypes.h>
#include <string.h>

#include "commands/command.h"
#include "commands/profile/sampler.h"
#include "process/process.h"
#include "report/stack_report.h"
#include "report/stack_tables.h"

enum {
    DEFAULT_HZ = 99,
    DEFAULT_TOP = 10,
    MAX_HZ = 5000,
};

struct settings {
    struct sampling sampling;
    struct strings groups;
    const char *flame_graph_path;
    const char *pprof_path;
    uint64_t top;
    bool as_folded;
    bool as_json;
    bool shows_lines;
};

static bool read_groups(struct invocation *invocation, struct error *error)
{
    struct settings *settings = invocation->settings;
    struct sampling *sampling = &settings->sampling;

    vector_for_each(group, &settings->groups) {
        if (string_equals(*group, "uri"))
            sampling->is_grouped_by_uri = true;
        else if (string_equals(*group, "process"))
            sampling->grouped_by_name = NAME_PROCESS;
        else if (string_equals(*group, "thread"))
            sampling->grouped_by_name = NAME_THREAD;
        else
            return command_misused(invocation, error, "--by takes process, thread or uri, not '%s'",
                                   *group);
    }
    if (settings->groups.count + invocation->session.pids.count +
            invocation->session.commands.count ==
        0)
        sampling->grouped_by_name = NAME_PROCESS;
    return true;
}

static bool check_settings(struct invocation *invocation, struct error *error)
{
    struct settings *settings = invocation->settings;
    struct sampling *sampling = &settings->sampling;

    if (sampling->is_off_cpu + sampling->is_of_locks + sampling->is_of_allocations > 1)
        return command_misused(invocation, error, "choose one of --off-cpu, --locks and --alloc");
    if (sampling->is_of_allocations && sampling->hz != DEFAULT_HZ)
        notice(invocation->session.notifier, "--hz has no effect: the runtime samples allocations");
    sampling->is_off_cpu |= sampling->is_of_locks;
    if (sampling->is_exact && (sampling->is_off_cpu || sampling->is_of_allocations))
        return command_misused(invocation, error,
                               "--exact is for CPU profiles: the others are exact without it");
    if (sampling->hz == 0 || sampling->hz > MAX_HZ)
        return command_misused(invocation, error, "--hz must be from 1 to %d", MAX_HZ);
    if (sampling->is_off_cpu && sampling->hz != DEFAULT_HZ)
        notice(invocation->session.notifier, "--hz has no effect: --off-cpu times every wait");
    if (settings->as_folded && settings->as_json)
        return command_misused(invocation, error, "choose one of --folded and --json");
    if ((settings->as_folded || settings->as_json) && settings->top != DEFAULT_TOP)
        notice(invocation->session.notifier, "--top has no effect: it is for the table");
    return read_groups(invocation, error) &&
           stack_report_check_path(settings->flame_graph_path, error) &&
           stack_report_check_path(settings->pprof_path, error);
}

static void describe_targets(struct host *host, struct text *out)
{
    for (size_t i = 0; i < host->targets.count; i++) {
        const struct process *process = processes_find(host->processes, host->targets.items[i].pid);

        text_append_string(out, i > 0 ? ", " : "");
        text_append_escaped(out, process->name, strlen(process->name));
        text_printf(out, " (%d)", process->pid);
    }
    if (host->selection)
        selection_describe(host->selection, out);
    else if (host->targets.count == 0)
        text_append_string(out, "all processes");
}

static void set_title(struct host *host, const struct sampling *sampling,
                      struct weighted_stacks *profile)
{
    struct text title = {0};

    text_printf(&title, "%s profile of ",
                sampling->is_of_locks         ? "Lock"
                : sampling->is_of_allocations ? "Allocation"
                : sampling->is_off_cpu        ? "Off-CPU"
                                              : "CPU");
    describe_targets(host, &title);
    if (sampling->uri)
        text_printf(&title, " serving %s", sampling->uri);
    text_printf(&title, ": %s ", weight_format(profile->unit, profile->total).string);
    if (sampling->is_off_cpu)
        text_append_string(&title, "of waiting");
    else if (sampling->is_of_allocations)
        text_append_string(&title, "allocated");
    else
        text_printf(&title, "sample%s at %" PRIu64 " Hz", plural(profile->total), sampling->hz);
    text_printf(&title, " in %s", units_format_duration(profile->duration_ns).string);
    profile->title = arena_string(&profile->arena, title.bytes);
    text_close(&title);
}

static void write_table(const struct settings *settings, const struct weighted_stacks *profile,
                        struct text *out)
{
    text_printf(out, "%s\n", profile->title);
    if (profile->total == 0)
        return;
    text_append_char(out, '\n');
    stack_table_write_groups(profile, settings->top, out);

    /* Every wait ends in the scheduler, so whole stacks say more than the innermost functions. */
    if (settings->sampling.is_off_cpu)
        stack_table_write_stacks(profile, settings->top, out);
    else
        stack_table_write(profile, settings->top, out);
    if (profile->doubt)
        text_printf(out, "\n%s\n", profile->doubt);
}

static bool save_files(const struct settings *settings, const struct weighted_stacks *profile,
                       struct error *error)
{
    struct text text = {0};
    bool was_saved = true;

    if (settings->flame_graph_path) {
        flame_graph_write(profile, NULL, &text);
        was_saved = stack_report_save(settings->flame_graph_path, &text, error);
    }
    if (was_saved && settings->pprof_path) {
        text_truncate(&text, 0);
        pprof_write(profile, &text);
        was_saved = stack_report_save(settings->pprof_path, &text, error);
    }
    text_close(&text);
    return was_saved;
}

static bool report(struct invocation *invocation, struct session *session,
                   struct weighted_stacks *profile, struct error *error)
{
    const struct settings *settings = invocation->settings;
    struct text text = {0};

    set_title(session_host(session), &settings->sampling, profile);
    if (profile->total == 0 && profile->unit == WEIGHT_SAMPLES && !settings->sampling.uri)
        notice(invocation->session.notifier,
               "no sample found the target on a CPU; --off-cpu shows where it waits");
    if (profile->doubt && (settings->as_folded || settings->as_json))
        notice(invocation->session.notifier, "%s", profile->doubt);
    if (!save_files(settings, profile, error))
        return false;
    if (settings->as_folded)
        folded_write(profile, &text);
    else if (settings->as_json)
        stacks_json_write(profile, &text);
    else
        write_table(settings, profile, &text);
    session_write(session, text_string(&text), text.length);
    text_close(&text);
    return true;
}

/* Only with workers does a description of $target reach a selection, or what a launcher started. */
static enum session_following following_for(const struct sampling *sampling,
                                            const struct session_settings *session)
{
    bool wants_uri = sampling->uri || sampling->is_grouped_by_uri;

    if (selection_is_given(&session->selection)
            ? wants_uri || sampling->is_exact || sampling->is_of_allocations
            : wants_uri && session->pids.count + session->commands.count > 0)
        return FOLLOWING_WORKERS;
    return FOLLOWING_FAMILY;
}

static bool run(struct invocation *invocation, struct error *error)
{
    struct settings *settings = invocation->settings;
    struct weighted_stacks profile = {.shows_lines = settings->shows_lines};

    if (!check_settings(invocation, error))
        return false;
    settings->sampling.is_served = invocation->session.listen != NULL;
    invocation->session.following = following_for(&settings->sampling, &invocation->session);

    struct session *session = session_open(&invocation->session, error);
    bool succeeded = session && sampler_run(session, &settings->sampling, &profile, error);
    struct error later;

    if (profile.duration_ns > 0)
        succeeded &= report(invocation, session, &profile, succeeded ? error : &later);
    weighted_stacks_close(&profile);
    session_close(session);
    return succeeded;
}

#define FIELD(name) offsetof(struct settings, name)

static const struct command_option options[] = {
    {"off-cpu", 0, OPTION_FLAG, FIELD(sampling.is_off_cpu), NULL,
     "show where threads wait, in place of where they run"},
    {"locks", 0, OPTION_FLAG, FIELD(sampling.is_of_locks), NULL,
     "Java: show waits for locks, by class and owner"},
    {"alloc", 0, OPTION_FLAG, FIELD(sampling.is_of_allocations), NULL,
     "Java: show the bytes that are allocated, by class"},
    {"exact", 0, OPTION_FLAG, FIELD(sampling.is_exact), NULL,
     "Java: first recompile hot code, so that self times are right"},
    {"hz", 0, OPTION_NUMBER, FIELD(sampling.hz), "N", "take N samples a second (default 99)"},
    {"by", 0, OPTION_STRINGS, FIELD(groups), "WHAT", "group by process, thread or a request's uri"},
    {"uri", 0, OPTION_STRING, FIELD(sampling.uri), "GLOB", "count only requests with such a path"},
    {"folded", 0, OPTION_FLAG, FIELD(as_folded), NULL, "print folded stacks in place of the table"},
    {"json", 0, OPTION_FLAG, FIELD(as_json), NULL, "print JSON in place of the table"},
    {"flamegraph", 0, OPTION_STRING, FIELD(flame_graph_path), "FILE",
     "also write a flame graph, as one HTML page"},
    {"pprof", 0, OPTION_STRING, FIELD(pprof_path), "FILE", "also write a profile for pprof"},
    {"lines", 0, OPTION_FLAG, FIELD(shows_lines), NULL, "tell the lines of a function apart"},
    {"top", 0, OPTION_NUMBER, FIELD(top), "N", "show N functions or waits (default 10)"},
    {0},
};

const struct command profile_command = {
    .name = "profile",
    .summary = "show where a program runs or waits: in any language, and in the kernel",
    .details = "A target's descendants are profiled with it. Without a target, every process is.\n"
               "\n"
               "Examples:\n"
               "  sonde profile -p PID --duration 10s --flamegraph cpu.html\n"
               "  sonde profile -c 'php report.php' --folded > report.folded\n"
               "  sonde profile -p PID --off-cpu --by thread\n"
               "  sonde profile -p FPM_MASTER --uri '/cart/*'\n",
    .traces = true,
    .options = options,
    .settings_size = sizeof(struct settings),
    .defaults = &(const struct settings){.sampling.hz = DEFAULT_HZ, .top = DEFAULT_TOP},
    .run = run,
};
