/* Writes the D script that times calls: the one that runs, and the one that --print-script shows.
 */
#include <inttypes.h>

#include "commands/latency/script.h"

#define NATIVE_START "self->native_start[probemod, probefunc, arg15]"

/* A return probe's struct deferral. */
#define DEFERRING_THREAD "arg11"
#define DEFERRED_TICKS "arg12"
#define DEFERRED_EVENTS "arg13"
_Static_assert(DEFERRAL_ARGUMENT == 11, "as above");

enum {
    RATE_BITS = 24, /* of the fraction in the nanoseconds for each tick */
};

static bool is_in(const struct subject *subject, enum group group)
{
    return !subject->is_timed_by_agent &&
           group & (subject->language == &native_language ? NATIVE : MANAGED);
}

bool script_has_any(const struct writer *w, enum group group)
{
    vector_for_each(subject, &w->latency->subjects)
        if (is_in(subject, group))
            return true;
    return false;
}

void script_begin(struct writer *w, const char *probes, const char *predicate,
                  enum clause_role role)
{
    text_printf(w->out, "\n%s\n", probes);
    if (predicate)
        text_printf(w->out, "/%s/\n", predicate);
    text_append_string(w->out, "{\n");
    vector_push_in(&w->latency->arena, &w->latency->roles, role);
}

void script_begin_on(struct writer *w, enum group group, const char *name, const char *predicate,
                     enum clause_role role)
{
    struct text probes = {0};

    vector_for_each(subject, &w->latency->subjects)
        if (is_in(subject, group))
            text_printf(&probes, "%s%s:%s", probes.length ? ",\n" : "", subject->description, name);
    script_begin(w, text_string(&probes), predicate, role);
    text_close(&probes);
}

void script_line(struct writer *w, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    text_append_string(w->out, "    ");
    text_vprintf(w->out, format, arguments);
    text_append_char(w->out, '\n');
    va_end(arguments);
}

void script_end(struct writer *w)
{
    text_append_string(w->out, "}\n");
}

/* A deferred call's entry has only just fired. The product is in two parts, so as not to overflow.
 */
static void write_deferred_time(struct writer *w)
{
    uint64_t rate = (uint64_t)(w->latency->ns_per_tick * (1 << RATE_BITS)) + 1;

    if (!w->latency->ns_per_tick)
        return;
    script_line(w, "if ((this->ticks = (uint64_t)" DEFERRED_TICKS "))");
    script_line(w,
                "    this->ns = (this->ticks >> %d) * %" PRIu64 " + ((this->ticks & %#x) * %" PRIu64
                " >> %d);",
                RATE_BITS, rate, (1 << RATE_BITS) - 1, rate, RATE_BITS);
}

/* No C++ exception passes through a stack that may move, whose calls may end in another thread. */
static void write_open_call(struct writer *w, const char *change)
{
    script_line(w, "if (arg15 < %#llx)", MOVING_STACKS_START);
    script_line(w, "    @open[%s, tid, arg15] = sum(%s);", w->whole_key, change);
}

static void write_native_count(struct writer *w)
{
    script_line(w, "if ((this->earlier = " NATIVE_START ") == 0) {");
    script_line(w, "    @running[%s] = sum(1);", w->whole_key);
    script_line(w, "} else {");
    script_line(w, "    @abandoned[%s] = count();", w->whole_key);
    if (latency_wants_periods(w->latency->settings))
        script_line(w, "    self->open--;");
    script_line(w, "}");
}

/* A call is known by the stack pointer at its entry, which arg15 is at both ends. */
static void write_native(struct writer *w)
{
    bool watches_catches = w->latency->watches_catches && !w->latency->settings->print_script;

    script_begin_on(w, NATIVE, "entry", NULL, ROLE_SILENT);
    if (!w->latency->settings->events)
        write_native_count(w);
    script_line(w, NATIVE_START " = timestamp;");
    if (watches_catches)
        write_open_call(w, "timestamp - this->earlier");
    script_end(w);

    script_begin_on(w, NATIVE, "return", "(this->start = " NATIVE_START ")", ROLE_SILENT);
    script_line(w, "this->ns = timestamp - this->start;");
    write_deferred_time(w);
    script_line(w, NATIVE_START " = 0;");
    if (watches_catches)
        write_open_call(w, "-this->start");
    script_end(w);

    if (watches_catches) {
        script_begin(w, "pid$target::__cxa_begin_catch:entry", NULL, ROLE_SILENT);
        script_line(w, "@caught[tid, arg15] = max(timestamp);");
        script_end(w);
    }
}

static void write_managed(struct writer *w)
{
    script_begin_on(w, MANAGED, "entry", NULL, ROLE_SILENT);
    if (!w->latency->settings->events) {
        if (latency_has_values(w->latency))
            script_line(w, "if (this->is_wanted)");
        script_line(w, "@running[%s] = sum(1);", w->first_key);
    }
    script_line(w, "this->depth = ++self->depth;");
    script_line(w, "self->start[this->depth] = timestamp;");
    script_end(w);

    script_begin_on(w, MANAGED, "unwind", "self->depth", ROLE_SILENT);
    script_line(w, "self->is_unwinding = 1;");
    script_end(w);

    script_begin_on(w, MANAGED, "return", "(this->depth = self->depth)", ROLE_SILENT);
    script_line(w, "this->now = timestamp;");
    script_line(w, "this->start = self->start[this->depth];");
    script_line(w, "this->ns = this->now - this->start;");
    write_deferred_time(w);
    script_line(w, "self->start[this->depth] = 0;");
    script_line(w, "self->depth--;");
    script_line(w, "if ((this->is_unwound = self->is_unwinding))");
    script_line(w, "    self->is_unwinding = 0;");
    script_end(w);
}

static void write_totals(struct writer *w)
{
    uint64_t slower_than_ns = w->latency->settings->slower_than_ns;
    bool has_values = latency_has_values(w->latency);

    script_begin_on(w, BOTH, "return", "this->start", ROLE_SILENT);
    if (has_values && script_has_any(w, MANAGED))
        script_line(w, script_has_any(w, NATIVE) ? "if (this->was_wanted || !this->depth)"
                                                 : "if (this->was_wanted)");
    script_line(w, "@running[%s] = sum(-1);", w->first_key);
    if (slower_than_ns) {
        script_line(w, "if (%sthis->ns < %" PRIu64 ")", has_values ? "this->is_wanted && " : "",
                    slower_than_ns);
        script_line(w, "    @faster[%s] = count();", w->key);
    }
    script_end(w);

    script_begin_on(w, BOTH, "return", w->is_slow, ROLE_SILENT);
    if (w->latency->settings->print_script)
        script_line(w, "@calls[%s] = count();", w->key);
    script_line(w, "@total[%s] = sum(this->ns);", w->key);
    script_line(w, "@min[%s] = min(this->ns);", w->key);
    script_line(w, "@max[%s] = max(this->ns);", w->key);
    script_line(w, "@times[%s] = llquantize(this->ns, 2, %d, %d, %d);", w->key, TIMING_STEP_BITS,
                TIMING_LARGEST_BIT, 2 << TIMING_STEP_BITS);
    if (script_has_any(w, MANAGED)) {
        script_line(w, "if (this->is_unwound)");
        script_line(w, "    @unwound[%s] = count();", w->key);
    }
    script_end(w);
}

static void write_calls(struct writer *w)
{
    const struct latency_settings *settings = w->latency->settings;

    script_begin_on(w, BOTH, "return", w->is_slow, ROLE_CALL);
    if (settings->events && settings->print_script)
        script_line(w, "printf(\"%%s\\t%%d\\t%%d\\n\", execname, pid, this->ns);");
    else
        script_line(w, "printf(\"%%s %%d/%%d %%d ns %%s\\n\", execname, pid, tid, this->ns, %s);",
                    w->uri);
    if (settings->stack || latency_names_lines(w->latency))
        script_line(w, "ustack();");
    if (latency_has_values(w->latency))
        script_values_record(w);
    else if (questions_follow_requests(&w->latency->questions))
        script_line(w, "printf(\"    %%s %%s %%s\\n\", %s, \"\", \"\");", w->row_uri);
    script_end(w);
}

/* self->outer is when the thread's outermost open call began, and names its list of periods. */
static void write_period_owners(struct writer *w)
{
    struct arena *arena = &w->latency->arena;

    script_begin_on(w, BOTH, "return",
                    arena_format(arena, "%s && (%sself->last_period > this->start)", w->is_slow,
                                 w->view ? "this->ticks || " : ""),
                    ROLE_CLAIM_PERIODS);
    script_line(
        w,
        "printf(\"%%d: a call since %%d returned %%s %%s\\n\", self->outer, this->start, %s, %s);",
        w->row_uri, latency_has_keys(w->latency) ? "this->key" : "\"\"");
    if (w->view)
        script_line(w, "printf(\"%%d %%x\\n\", tid, " DEFERRED_EVENTS ");");
    script_end(w);

    script_begin_on(w, BOTH, "return", "this->start && --self->open == 0", ROLE_FORGET_PERIODS);
    script_line(w, "if (self->last_period)");
    script_line(w, "    printf(\"%%d: the outermost call returned\\n\", self->outer);");
    script_line(w, "self->last_period = self->outer = 0;");
    script_end(w);
}

/* A thread's deferred calls have one list of periods, which its tid names. */
static void write_views(struct writer *w)
{
    script_begin_on(w, BOTH, "return", DEFERRING_THREAD, ROLE_SILENT);
    script_line(w, "%s = " DEFERRING_THREAD ";", w->view);
    script_end(w);
    script_begin(w, "proc:::lwp-exit", w->view, ROLE_FORGET_PERIODS);
    script_line(w, "printf(\"%%d: the thread ended\\n\", tid);");
    script_line(w, "self->last_period = self->view = 0;");
    script_end(w);
    if (!script_has_any(w, MANAGED))
        return;
    script_begin(w, "proc:::exec-success", "self->view", ROLE_SILENT);
    script_line(w, "self->view = 0;");
    script_end(w);

    /* A child of fork has a copy of its parent's, which the agent takes to be known. */
    script_begin(w, "proc:::create", "self->view", ROLE_SILENT);
    script_line(w, "inherited[args[0]->pr_pid] = self->view;");
    script_end(w);
    script_begin(w, "proc:::start", "inherited[pid]", ROLE_SILENT);
    script_line(w, "self->view = inherited[pid];");
    script_line(w, "inherited[pid] = 0;");
    script_end(w);
}

static void write_place_among_calls(struct writer *w)
{
    if (w->view)
        script_line(w, "printf(\"%%d %%x\\n\", tid, deferral_state(%s));", w->view);
}

/* The innermost frames of its stack are enough to tell its cause. */
static void write_place_of_wait(struct writer *w)
{
    write_place_among_calls(w);
    if (w->latency->settings->callees)
        script_line(w, "ustack(256);");
    else if (w->latency->wait_rules)
        script_line(w, "ustack(32);");
}

/* The kernel does not see these waits, which take in the wait for a thread to run on. */
static void write_parking(struct writer *w)
{
    struct arena *arena = &w->latency->arena;
    const char *probes = w->latency->parks_in;

    script_begin(w, arena_format(arena, "%s:entry", probes), w->is_in_call, ROLE_SILENT);
    script_line(w, "self->parked = timestamp;");
    script_end(w);
    script_begin(w, arena_format(arena, "%s:return", probes), "self->parked", ROLE_OFF_CPU);
    script_line(w, "printf(\"%%d: parked %%d ns in '%%s', then waited %%d ns\\n\", self->outer,");
    script_line(w, "    timestamp - self->parked, probefunc, 0);");
    write_place_of_wait(w);
    script_line(w, "self->last_period = timestamp;");
    script_line(w, "self->parked = 0;");
    script_end(w);
}

static void write_periods(struct writer *w)
{
    bool callees = w->latency->settings->callees;
    const char *is_running =
        w->latency->parks_in
            ? arena_format(&w->latency->arena, "%s && !self->parked", w->is_in_call)
            : w->is_in_call;

    if (w->view)
        write_views(w);
    if (w->latency->parks_in)
        write_parking(w);
    script_begin(w, "syscall:::entry", w->is_in_call, ROLE_SILENT);
    script_line(w, "self->syscall = probefunc;");
    script_end(w);
    script_begin(w, "syscall:::return", "self->syscall != NULL", ROLE_SILENT);
    script_line(w, "self->syscall = NULL;");
    script_end(w);
    script_begin(w, "sched:::off-cpu", is_running, ROLE_SILENT);
    script_line(w, "left[tid] = timestamp;");
    script_end(w);
    script_begin(w, "sched:::wakeup", "left[args[0]->pr_lwpid]", ROLE_SILENT);
    script_line(w, "woken[args[0]->pr_lwpid] = timestamp;");
    script_end(w);

    script_begin(w, "sched:::on-cpu", "left[tid]", ROLE_OFF_CPU);
    script_line(w, "this->woken = woken[tid] ? woken[tid] : left[tid];");
    script_line(
        w,
        "printf(\"%%d: blocked %%d ns in '%%s', then waited %%d ns for a CPU\\n\", self->outer,");
    script_line(w, "    this->woken - left[tid], self->syscall != NULL ? self->syscall : \"\",");
    script_line(w, "    timestamp - this->woken);");
    write_place_of_wait(w);
    script_line(w, "self->last_period = timestamp;");
    script_line(w, "left[tid] = woken[tid] = 0;");
    script_end(w);
    if (!callees)
        return;
    script_begin(w, arena_format(&w->latency->arena, "profile-%d", LATENCY_SAMPLES_PER_SECOND),
                 is_running, ROLE_SAMPLE);
    script_line(w, "printf(\"%%d: on a CPU\\n\", self->outer);");
    write_place_among_calls(w);
    script_line(w, "ustack(256);");
    script_line(w, "self->last_period = timestamp;");
    script_end(w);
}

static void write_summary(struct writer *w)
{
    const char *name = arena_format(&w->latency->arena, "%%s %%s%s%s",
                                    latency_wants_uri(w->latency->settings) ? " %s" : "",
                                    latency_has_keys(w->latency) ? " %s" : "");

    script_begin(w, "END", NULL, ROLE_SILENT);
    script_line(w, "printa(\"%s: %%@d calls, total %%@d ns, min %%@d ns, max %%@d ns\\n\",", name);
    script_line(w, "    @calls, @total, @min, @max);");
    script_line(w, "printa(\"%s: %%@d still running\\n\", @running);", name);
    if (w->latency->settings->slower_than_ns)
        script_line(w, "printa(\"%s: %%@d faster\\n\", @faster);", name);
    if (script_has_any(w, MANAGED))
        script_line(w, "printa(\"%s: %%@d ended in an exception\\n\", @unwound);", name);
    if (script_has_any(w, NATIVE))
        script_line(w, "printa(\"%s: %%@d left by an exception or longjmp\\n\", @abandoned);",
                    name);
    script_end(w);
}

/* A slow query names its request, though its row does not. */
static bool needs_request(const struct latency *latency)
{
    return latency_wants_uri(latency->settings) ||
           (latency->question != QUESTIONS && latency->question != QUESTION_REQUESTS &&
            latency_lists_calls(latency->settings));
}

static struct writer start_writer(struct latency *latency, struct text *out)
{
    const struct latency_settings *settings = latency->settings;
    struct arena *arena = &latency->arena;
    struct writer w = {latency, out, "probemod, probefunc"};

    w.uri = w.row_uri = needs_request(latency)
                            ? asking_add_parameters(latency, questions_request(&latency->questions))
                            : "\"\"";
    if (settings->by_uri && !settings->uri && questions_follow_requests(&latency->questions))
        w.row_uri = arena_format(arena, "foldpath(%s)", w.uri);
    if (latency_wants_uri(settings))
        w.key = arena_format(arena, "%s, %s", w.key, w.row_uri);
    w.first_key = w.whole_key = w.key;
    if (latency_has_keys(latency)) {
        w.whole_key = arena_format(arena, "%s, \"\"", w.key);
        w.first_key = arena_format(arena, "%s, this->first_key", w.key);
        w.key = arena_format(arena, "%s, this->key", w.key);
    }
    w.is_slow = latency_has_values(latency) ? "this->start && this->is_wanted" : "this->start";
    if (settings->slower_than_ns)
        w.is_slow =
            arena_format(arena, "%s && this->ns >= %" PRIu64, w.is_slow, settings->slower_than_ns);
    w.is_in_call = "self->outer";
    if (latency->ns_per_tick && latency_wants_periods(settings)) {
        w.view =
            script_has_any(&w, MANAGED) ? "self->view" : "views[pid, thread_pointer_of[curthread]]";
        w.is_in_call = arena_format(arena, "(self->outer || deferral_state(%s) >> 32)", w.view);
    }
    return w;
}

static void write_request(struct writer *w, unsigned (*write)(const struct questions *,
                                                              struct arena *, struct text *))
{
    struct latency *latency = w->latency;

    if (needs_request(latency))
        for (unsigned count = write(&latency->questions, &latency->arena, w->out); count > 0;
             count--)
            vector_push_in(&latency->arena, &latency->roles, ROLE_SILENT);
}

static void write_notes(struct writer *w)
{
    struct latency *latency = w->latency;
    const struct language *language = latency->questions.language;

    for (const struct question_note *note = language ? language->question_notes : NULL;
         note && note->clause; note++) {
        if (note->question != latency->question)
            continue;
        text_printf(w->out, "\n%s\n", note->clause);
        vector_push_in(&latency->arena, &latency->roles, ROLE_SILENT);
    }
}

void latency_script(struct latency *latency, struct text *out)
{
    const struct latency_settings *settings = latency->settings;
    struct writer w = start_writer(latency, out);

    if (!script_has_any(&w, BOTH))
        return;
    text_append_string(out, "#pragma D option quiet\n#pragma D option zdefs\n");
    if (latency->question != QUESTIONS || latency->has_long_names)
        text_printf(out, "#pragma D option strsize=%d\n", LATENCY_LONG_STRING_BYTES);
    if (script_has_any(&w, NATIVE) && settings->print_script)
        text_append_string(out, "#pragma D option signatures\n");
    if (settings->overrides && settings->print_script)
        text_append_string(out, "#pragma D option overrides\n");
    if (settings->fast && settings->print_script)
        text_append_string(out, "#pragma D option fastprobes\n");
    if (script_has_any(&w, NATIVE))
        text_append_string(out, "self uint64_t native_start[string, string, uint64_t];\n");
    if (script_has_any(&w, MANAGED))
        text_append_string(out, "self int depth;\n");
    if (latency_wants_periods(settings))
        text_append_string(out, "self int open;\n");
    if (w.view)
        text_append_string(out, "self uint64_t view;\n");
    if (latency_wants_periods(settings)) {
        script_begin_on(&w, BOTH, "entry", "self->open++ == 0", ROLE_SILENT);
        script_line(&w, "self->outer = timestamp;");
        script_end(&w);
    }
    write_notes(&w);
    write_request(&w, questions_write_request_entry);
    if (latency_has_values(latency))
        script_values_at_entry(&w);
    if (script_has_any(&w, NATIVE))
        write_native(&w);
    if (script_has_any(&w, MANAGED))
        write_managed(&w);
    if (latency_has_values(latency))
        script_values_at_return(&w);
    if (latency_lists_calls(settings))
        write_calls(&w);
    if (!settings->events)
        write_totals(&w);
    if (latency_wants_periods(settings)) {
        write_periods(&w);
        write_period_owners(&w);
    }
    write_request(&w, questions_write_request_return);
    if (settings->print_script && !settings->events)
        write_summary(&w);
}
