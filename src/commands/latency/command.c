/* sonde latency: its options, and one run of it. */
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "commands/latency/summary.h"
#include "stacks/stacks.h"

#define SETTING(member) offsetof(struct latency_settings, member)

enum {
    USUAL_ROWS = 500,
};

static const struct command_option options[] = {
    {"interval", 0, OPTION_INTERVAL, SETTING(interval_ns), "TIME", "also report this often"},
    {"events", 0, OPTION_FLAG, SETTING(events), NULL,
     "print only a line for each call: comm, pid and nanoseconds"},
    {"slower-than", 0, OPTION_DURATION, SETTING(slower_than_ns), "TIME",
     "show only calls that take this long"},
    {"stack", 0, OPTION_FLAG, SETTING(stack), NULL, "show the callers of each call"},
    {"breakdown", 0, OPTION_FLAG, SETTING(breakdown), NULL,
     "split time into on CPU, waiting for one, and system calls"},
    {"callees", 0, OPTION_FLAG, SETTING(callees), NULL, "show in which functions the time went"},
    {"by", 0, OPTION_STRINGS, SETTING(by), "EXPR", "a row for each value, such as of 'args[0]'"},
    {"show", 0, OPTION_STRINGS, SETTING(show), "EXPR", "list each call, with these values"},
    {"if", 0, OPTION_STRINGS, SETTING(conditions), "EXPR", "only calls for which this holds"},
    {"rows", 0, OPTION_NUMBER, SETTING(most_rows), "N",
     "sum up the values after the first N (500)"},
    {"requests", 0, OPTION_FLAG, SETTING(asks[QUESTION_REQUESTS]), NULL,
     "time a server's requests, by path"},
    {"queries", 0, OPTION_FLAG, SETTING(asks[QUESTION_QUERIES]), NULL, "time SQL, by its text"},
    {"outgoing", 0, OPTION_FLAG, SETTING(asks[QUESTION_OUTGOING]), NULL,
     "time calls to other servers, by host and path"},
    {"param", 0, OPTION_STRINGS, SETTING(parameters), "NAME",
     "keep this query parameter with a request's path"},
    {"questions", 0, OPTION_STRING, SETTING(questions_path), "FILE",
     "more functions that serve requests or run queries"},
    {"native", 0, OPTION_FLAG, SETTING(shows_native), NULL,
     "with --callees, show every native frame of a runtime"},
    {"overrides", 0, OPTION_FLAG, SETTING(overrides), NULL, "Java: also time a method's overrides"},
    {"uri", 0, OPTION_STRING, SETTING(uri), "GLOB", "only in requests with such a path"},
    {"by-uri", 0, OPTION_FLAG, SETTING(by_uri), NULL, "a row for each request path"},
    {"fast", 0, OPTION_FLAG, SETTING(fast), NULL, "patch native functions, which costs far less"},
    {"json", 0, OPTION_FLAG, SETTING(json), NULL, "write JSON, one object on a line"},
    {"print-script", 0, OPTION_FLAG, SETTING(print_script), NULL,
     "print a D script that does this, and exit"},
    {0},
};

static void flush(struct latency *latency, struct text *text)
{
    session_write(latency->session, text_string(text), text->length);
    text_close(text);
}

static void name_callers(struct latency *latency, uint64_t stack, struct arena *arena,
                         struct strings *out)
{
    struct stack_frames frames = {0};
    struct text name = {0};

    stacks_name(session_host(latency->session)->stacks, stack, STACK_SOURCE, &frames);
    vector_for_each(frame, &frames) {
        text_truncate(&name, 0);
        stack_frame_describe(frame, &name);
        vector_push_in(arena, out, arena_string(arena, text_string(&name)));
    }
    if (frames.is_cut_short)
        vector_push_in(arena, out, "[cut short]");
    text_close(&name);
    vector_close(&frames);
}

/* curl also takes a URL with no scheme. */
static const char *hide_credentials(struct arena *arena, const char *url)
{
    size_t scheme = strcspn(url, ":/?#@");
    const char *host = string_starts_with(url + scheme, "://") ? url + scheme + strlen("://") : url;
    const char *mark = memrchr(host, '@', strcspn(host, "/?#"));

    return mark ? arena_format(arena, "%.*s***%s", (int)(host - url), url, mark) : url;
}

static void show_call(struct latency *latency, const struct session_record *record)
{
    const struct value *values = record->values;
    bool has_own = latency_has_values(latency) || questions_follow_requests(&latency->questions);
    const struct value *own = values + record->value_count - 3; /* see script_values_record */

    vector_for_each(term, &latency->terms)
        own -= term->use == TERM_SHOW;

    struct call call = {
        .row = rows_find(latency, record->probe->module, record->probe->function,
                         has_own ? own[0].bytes : values[4].bytes, has_own ? own[1].bytes : ""),
        .asked = has_own ? own[2].bytes : "",
        .shown = own + 3,
        .process_name = values[0].bytes,
        .uri = values[4].bytes,
        .pid = values[1].number,
        .tid = values[2].number,
        .duration_ns = values[3].number,
        .wall_ns = clock_read_ns(CLOCK_REALTIME) - (clock_now_ns() - record->timestamp),
    };
    struct arena arena = {0};
    struct text text = {0};

    if (!call.row)
        return;
    if (!latency->settings->events)
        call.thread = thread_names_get(
            &latency->thread_names,
            processes_find(session_host(latency->session)->processes, (pid_t)call.pid),
            (pid_t)call.tid, NULL);
    if (latency->question == QUESTION_OUTGOING)
        call.asked = hide_credentials(&arena, call.asked);
    if (latency->settings->stack)
        name_callers(latency, values[5].number, &arena, &call.stack);
    if (latency_names_lines(latency))
        call.line = asking_find_line(latency, values[5].number, &arena);
    if (latency->settings->json)
        latency_json_call(latency, &call, &text);
    else
        latency_text_call(latency, &call, &text);
    latency->calls_shown++;
    flush(latency, &text);
    arena_close(&arena);
}

static bool on_record(void *context, const struct session_record *record, struct error *error)
{
    struct latency *latency = context;
    enum clause_role role = latency->roles.items[record->clause];

    (void)error;
    if (role == ROLE_CALL || role == ROLE_CLAIM_PERIODS)
        timers_add_new_keys(latency);
    if (role == ROLE_CALL)
        show_call(latency, record);
    else if (role != ROLE_SILENT)
        periods_record(latency, role, record);
    return true;
}

/* A null on the way to a value may be in every call, so faults are only counted. */
static void on_fault(void *context, const char *what)
{
    void **count = table_put_string(&((struct latency *)context)->faults, what);

    *count = (void *)((uintptr_t)*count + 1);
}

static bool on_probes_changed(void *context, struct error *error)
{
    return subject_find_probes(context, error);
}

static bool report(struct latency *latency, bool is_final, struct error *error)
{
    struct arena arena = {0};
    struct text text = {0};
    struct report made;

    if (!collect_totals(latency, error))
        return false;
    timers_collect(latency);
    if (is_final)
        rows_end_interval(latency);
    summary_make(latency, is_final, &arena, &made);
    (latency->settings->json ? latency_json_report : latency_text_report)(&made, &text);
    flush(latency, &text);
    arena_close(&arena);
    rows_end_interval(latency);
    latency->last_report_ns = clock_now_ns();
    return true;
}

static bool on_interval(void *context, struct error *error)
{
    return report(context, false, error);
}

/* Of a command's functions, none were known when it started. */
static bool on_ending(void *context, struct error *error)
{
    struct latency *latency = context;

    (void)error;
    if (host_has_command(session_host(latency->session)))
        subject_explain_missing(latency);
    asking_name_unknown(latency);
    return true;
}

static bool finish(struct latency *latency, struct error *error)
{
    table_for_each(fault, &latency->faults)
        notice(latency->notifier, "%" PRIuPTR " value%s could not be read: %s",
               (uintptr_t)fault->value, plural((uintptr_t)fault->value), fault->key);
    if (latency->lost_periods)
        notice(latency->notifier, "%" PRIu64 " periods of very long calls were counted as on CPU",
               latency->lost_periods);
    if (!latency->settings->events)
        return report(latency, true, error);
    if (latency->calls_shown == 0)
        notice(latency->notifier, "no %scall returned while sonde was watching",
               latency->settings->slower_than_ns ? "slow " : "");
    return true;
}

static void announce(const struct latency *latency)
{
    size_t count = 0;

    vector_for_each(row, &latency->rows)
        count += !(*row)->is_unwanted && !(*row)->key;
    if (count > 0 && latency->question != QUESTIONS)
        notice(latency->notifier, "timing %s; Ctrl-C ends",
               question_kinds[latency->question].plural);
    else if (count == 0)
        notice(latency->notifier, "timing begins when the code is loaded; Ctrl-C ends");
    else
        notice(latency->notifier, "timing %zu function%s; Ctrl-C ends", count, plural(count));
}

static bool trace(struct latency *latency, struct error *error)
{
    const struct session_hooks hooks = {latency,
                                        on_record,
                                        .fault = latency_has_values(latency) ? on_fault : NULL,
                                        .probes_changed = on_probes_changed,
                                        .interval_ns = latency->settings->interval_ns,
                                        .interval = on_interval,
                                        .ending = on_ending,
                                        .pages = &latency_pages};
    const struct session_source source = {.text = text_string(&latency->script),
                                          .path = "<script>"};
    const struct session_script script = {
        &source, 1, .subroutines = &(struct extra_subroutine){"deferral_state", 1},
        .subroutine_count = 1};
    struct session *session = latency->session;

    /* Looking a hundred times a second would cost a server more than timing its requests does. */
    if (latency->question != QUESTIONS && !latency_needs_each_call(latency->settings) &&
        (latency->has_agent_keys || latency->question == QUESTION_REQUESTS) &&
        !host_has_command(session_host(session))) {
        session_expect_little(session);
        if (latency->has_agent_keys)
            session_allow_dozing(session);
        /* So would searching a table that is nearly empty. Reports and crowding still drain it. */
        if (!session_host(session)->option(session_host(session), "aggrate") &&
            !session_set_option(session, "aggrate", "1m", error))
            return false;
    }
    /* Where agents do all the timing the script is empty, but only a script starts providers. */
    if (!session_set_option(session, "empty", NULL, error) ||
        !subject_size_tables(latency, error) || !session_compile(session, &script, error))
        return false;
    if (!session_start(session, &hooks, error))
        return false;
    deferral_begin(latency);
    latency->start_ticks = timing_ticks();
    latency->start_ns = latency->last_report_ns = clock_now_ns();
    if (!host_has_command(session_host(session)))
        announce(latency);

    bool has_run = session_run(session, error);
    struct error later;

    return finish(latency, has_run ? error : &later) && has_run;
}

static bool check_values(struct latency *latency, struct invocation *invocation, bool has_target,
                         struct error *error)
{
    latency->question = QUESTIONS;
    for (enum question question = 0; question < QUESTIONS; question++) {
        if (!latency->settings->asks[question])
            continue;
        if (latency->question != QUESTIONS || invocation->operands.count > 0 || !has_target)
            return command_misused(invocation, error,
                                   "--%s takes a process, and no function or other question",
                                   question_kinds[question].name);
        latency->question = question;
    }
    if (latency->settings->parameters.count > 0 && latency->question == QUESTIONS &&
        !latency_wants_uri(latency->settings))
        return command_misused(
            invocation, error,
            "--param goes with --requests, --queries, --outgoing, --uri or --by-uri");
    if (latency->settings->most_rows < 1 || latency->settings->most_rows > TIMING_MAX_KEYS)
        return command_misused(invocation, error, "--rows must be from 1 to %d", TIMING_MAX_KEYS);
    if (terms_parse(latency, error))
        return true;
    invocation->status = STATUS_USAGE;
    return false;
}

static bool check_usage(const struct latency *latency, struct invocation *invocation,
                        bool has_target, struct error *error)
{
    const struct latency_settings *settings = invocation->settings;

    if (invocation->operands.count == 0 && latency->question == QUESTIONS)
        return command_misused(invocation, error,
                               "name a function, such as com.example.MyClass.myMethod, "
                               "'App\\Repo::find' or libc:malloc");
    if (!has_target && !settings->print_script)
        return command_misused(invocation, error, "say which process, with -p PID or -c COMMAND");
    if (settings->shows_native && !settings->callees)
        return command_misused(invocation, error, "--native goes with --callees");
    if (settings->most_rows != USUAL_ROWS && !latency_has_keys(latency))
        return command_misused(invocation, error,
                               "--rows goes with --by, --requests, --queries or --outgoing");
    if (settings->questions_path && latency->question == QUESTIONS && !latency_wants_uri(settings))
        return command_misused(
            invocation, error,
            "--questions goes with --requests, --queries, --outgoing, --uri or --by-uri");
    if (settings->events && invocation->session.listen)
        return command_misused(invocation, error, "--events keeps no totals for --listen to serve");
    if (settings->events && (settings->interval_ns || latency_wants_periods(settings)))
        return command_misused(invocation, error,
                               "--events prints no report, so leave it out to use --interval, "
                               "--breakdown or --callees");
    return true;
}

static bool run_with(struct latency *latency, struct invocation *invocation, struct error *error)
{
    bool has_target = invocation->session.commands.count + invocation->session.pids.count > 0 ||
                      selection_is_given(&invocation->session.selection);

    if (!check_values(latency, invocation, has_target, error) ||
        !check_usage(latency, invocation, has_target, error))
        return false;
    invocation->session.is_listing = latency->settings->print_script;
    invocation->session.expects_timing = latency->question == QUESTIONS &&
                                         !latency->settings->fast &&
                                         !latency->settings->print_script;
    invocation->session.following = FOLLOWING_WORKERS;
    if (has_target && !(latency->session = session_open(&invocation->session, error)))
        return false;
    if (has_target && latency->settings->overrides &&
        !session_set_option(latency->session, "overrides", NULL, error))
        return false;
    if (has_target && !session_set_option(latency->session, "signatures", NULL, error))
        return false;
    if (has_target && latency->question == QUESTIONS)
        subject_find_program(latency, &invocation->operands);
    vector_for_each(name, &invocation->operands)
        if (!subject_resolve(latency, *name, error))
            return false;
    if ((latency->question != QUESTIONS || latency_wants_uri(latency->settings)) &&
        !asking_prepare(latency, error))
        return false;
    if (!subject_check_options(latency, error))
        return false;
    if (!latency_needs_each_call(latency->settings))
        keys_give_to_agents(latency);
    deferral_plan(latency);
    if (latency->settings->fast && !latency->settings->print_script &&
        !(session_set_option(latency->session, "fastprobes", NULL, error) &&
          subject_find_probes(latency, error)))
        return false;
    latency_script(latency, &latency->script);
    latency->has_script = true;
    if (latency->settings->print_script)
        return command_write(invocation, &latency->script, error);
    return trace(latency, error);
}

static bool run(struct invocation *invocation, struct error *error)
{
    struct latency latency = {.settings = invocation->settings,
                              .notifier = invocation->session.notifier};
    bool ok = run_with(&latency, invocation, error);

    session_close(latency.session);
    periods_close(&latency);
    thread_names_close(&latency.thread_names);
    collect_close(&latency);
    rows_close(&latency);
    table_close(&latency.faults);
    table_close(&latency.known_timers);
    table_close(&latency.agent_keys);
    text_close(&latency.script);
    arena_close(&latency.arena);
    return ok;
}

const struct command latency_command = {
    .name = "latency",
    .summary = "time the calls of Java methods, PHP functions or native functions",
    .operands = "FUNCTION...",
    .details = "A FUNCTION is Class.method for Java, 'Class::method' or a name for PHP, and\n"
               "module:function or a name for native code. Each part may be a glob.\n"
               "\n"
               "Examples:\n"
               "  sonde latency -p PID com.example.MyClass.myMethod\n"
               "  sonde latency -p PID --slower-than 50ms --callees 'App\\Repo::find'\n"
               "  sonde latency -p PID --by 'args[0]->customer' Shop.checkout\n"
               "  sonde latency -p PID --queries --slower-than 50ms\n"
               "  sonde latency -c 'php test.php' php:compile_file libc:malloc\n",
    .traces = true,
    .options = options,
    .settings_size = sizeof(struct latency_settings),
    .defaults = &(const struct latency_settings){.most_rows = USUAL_ROWS},
    .run = run,
};
