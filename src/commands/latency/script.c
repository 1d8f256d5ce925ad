/* Writes the D script that times calls: the one that runs, and the one that --print-script shows.
 */
#include <inttypes.h>

#include "commands/latency/latency.h"

#define NATIVE_START "self->native_start[probemod, probefunc, arg15]"

enum group {
    NATIVE = 1,
    MANAGED = 2, /* a runtime's, whose every entry has its return */
    BOTH = NATIVE | MANAGED,
};

struct writer {
    struct latency *latency;
    struct text *out;
    const char *key;
    const char *is_slow; /* a condition */
    const char *uri;     /* an expression */
};

static bool is_in(const struct subject *subject, enum group group)
{
    return !subject->is_timed_by_agent &&
           group & (subject->language == &native_language ? NATIVE : MANAGED);
}

static bool has_any(const struct writer *w, enum group group)
{
    vector_for_each(subject, &w->latency->subjects)
        if (is_in(subject, group))
            return true;
    return false;
}

static void begin(struct writer *w, const char *probes, const char *predicate,
                  enum clause_role role)
{
    text_printf(w->out, "\n%s\n", probes);
    if (predicate)
        text_printf(w->out, "/%s/\n", predicate);
    text_append_string(w->out, "{\n");
    vector_push_in(&w->latency->arena, &w->latency->roles, role);
}

static void begin_on(struct writer *w, enum group group, const char *name, const char *predicate,
                     enum clause_role role)
{
    struct text probes = {0};

    vector_for_each(subject, &w->latency->subjects)
        if (is_in(subject, group))
            text_printf(&probes, "%s%s:%s", probes.length ? ",\n" : "", subject->description, name);
    begin(w, text_string(&probes), predicate, role);
    text_close(&probes);
}

PRINTF_LIKE(2, 3) static void line(struct writer *w, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    text_append_string(w->out, "    ");
    text_vprintf(w->out, format, arguments);
    text_append_char(w->out, '\n');
    va_end(arguments);
}

static void end(struct writer *w)
{
    text_append_string(w->out, "}\n");
}

/* No C++ exception passes through a stack that may move, whose calls may end in another thread. */
static void write_open_call(struct writer *w, const char *change)
{
    line(w, "if (arg15 < %#llx)", MOVING_STACKS_START);
    line(w, "    @open[%s, tid, arg15] = sum(%s);", w->key, change);
}

/* A call is known by the stack pointer at its entry, which arg15 is at both ends. */
static void write_native(struct writer *w)
{
    bool watches_catches = w->latency->watches_catches && !w->latency->settings->print_script;

    begin_on(w, NATIVE, "entry", NULL, ROLE_SILENT);
    line(w, "if ((this->earlier = " NATIVE_START ") == 0) {");
    line(w, "    @running[%s] = sum(1);", w->key);
    line(w, "} else {");
    line(w, "    @abandoned[%s] = count();", w->key);
    if (latency_wants_periods(w->latency->settings))
        line(w, "    self->open--;");
    line(w, "}");
    line(w, NATIVE_START " = timestamp;");
    if (watches_catches)
        write_open_call(w, "timestamp - this->earlier");
    end(w);

    begin_on(w, NATIVE, "return", "(this->start = " NATIVE_START ")", ROLE_SILENT);
    line(w, "this->ns = timestamp - this->start;");
    line(w, NATIVE_START " = 0;");
    if (watches_catches)
        write_open_call(w, "-this->start");
    end(w);

    if (watches_catches) {
        begin(w, "pid$target::__cxa_begin_catch:entry", NULL, ROLE_SILENT);
        line(w, "@caught[tid, arg15] = max(timestamp);");
        end(w);
    }
}

static void write_managed(struct writer *w)
{
    begin_on(w, MANAGED, "entry", NULL, ROLE_SILENT);
    line(w, "@running[%s] = sum(1);", w->key);
    line(w, "this->depth = ++self->depth;");
    line(w, "self->start[this->depth] = timestamp;");
    end(w);

    begin_on(w, MANAGED, "unwind", "self->depth", ROLE_SILENT);
    line(w, "self->is_unwinding = 1;");
    end(w);

    begin_on(w, MANAGED, "return", "(this->depth = self->depth)", ROLE_SILENT);
    line(w, "this->now = timestamp;");
    line(w, "this->start = self->start[this->depth];");
    line(w, "this->ns = this->now - this->start;");
    line(w, "self->start[this->depth] = 0;");
    line(w, "self->depth--;");
    line(w, "if ((this->is_unwound = self->is_unwinding))");
    line(w, "    self->is_unwinding = 0;");
    end(w);
}

static void write_totals(struct writer *w)
{
    uint64_t slower_than_ns = w->latency->settings->slower_than_ns;

    begin_on(w, BOTH, "return", "this->start", ROLE_SILENT);
    line(w, "@running[%s] = sum(-1);", w->key);
    if (slower_than_ns) {
        line(w, "if (this->ns < %" PRIu64 ")", slower_than_ns);
        line(w, "    @faster[%s] = count();", w->key);
    }
    end(w);

    begin_on(w, BOTH, "return", w->is_slow, ROLE_SILENT);
    if (w->latency->settings->print_script)
        line(w, "@calls[%s] = count();", w->key);
    line(w, "@total[%s] = sum(this->ns);", w->key);
    line(w, "@min[%s] = min(this->ns);", w->key);
    line(w, "@max[%s] = max(this->ns);", w->key);
    line(w, "@times[%s] = llquantize(this->ns, 2, %d, %d, %d);", w->key, TIMING_STEP_BITS,
         TIMING_LARGEST_BIT, 2 << TIMING_STEP_BITS);
    if (has_any(w, MANAGED)) {
        line(w, "if (this->is_unwound)");
        line(w, "    @unwound[%s] = count();", w->key);
    }
    end(w);
}

static void write_calls(struct writer *w)
{
    const struct latency_settings *settings = w->latency->settings;

    begin_on(w, BOTH, "return", w->is_slow, ROLE_CALL);
    if (settings->events && settings->print_script)
        line(w, "printf(\"%%s\\t%%d\\t%%d\\n\", execname, pid, this->ns);");
    else
        line(w, "printf(\"%%s %%d/%%d %%d ns %%s\\n\", execname, pid, tid, this->ns, %s);", w->uri);
    if (settings->stack)
        line(w, "ustack();");
    end(w);
}

/* self->outer is when the thread's outermost open call began, and names its list of periods. */
static void write_period_owners(struct writer *w)
{
    struct arena *arena = &w->latency->arena;

    begin_on(w, BOTH, "return",
             arena_format(arena, "%s && self->last_period > this->start", w->is_slow),
             ROLE_CLAIM_PERIODS);
    line(w, "printf(\"%%d: a call since %%d returned %%s\\n\", self->outer, this->start, %s);",
         w->uri);
    end(w);

    begin_on(w, BOTH, "return", "this->start && --self->open == 0", ROLE_FORGET_PERIODS);
    line(w, "if (self->last_period)");
    line(w, "    printf(\"%%d: the outermost call returned\\n\", self->outer);");
    line(w, "self->last_period = self->outer = 0;");
    end(w);
}

/* The kernel does not see these waits, which take in the wait for a thread to run on. */
static void write_parking(struct writer *w)
{
    struct arena *arena = &w->latency->arena;
    const char *probes = w->latency->parks_in;

    begin(w, arena_format(arena, "%s:entry", probes), "self->outer", ROLE_SILENT);
    line(w, "self->parked = timestamp;");
    end(w);
    begin(w, arena_format(arena, "%s:return", probes), "self->parked", ROLE_OFF_CPU);
    line(w, "printf(\"%%d: parked %%d ns in '%%s', then waited %%d ns\\n\", self->outer,");
    line(w, "    timestamp - self->parked, probefunc, 0);");
    if (w->latency->settings->callees)
        line(w, "ustack(256);");
    line(w, "self->last_period = timestamp;");
    line(w, "self->parked = 0;");
    end(w);
}

static void write_periods(struct writer *w)
{
    bool callees = w->latency->settings->callees;
    const char *is_running = w->latency->parks_in ? "self->outer && !self->parked" : "self->outer";

    if (w->latency->parks_in)
        write_parking(w);
    begin(w, "syscall:::entry", "self->outer", ROLE_SILENT);
    line(w, "self->syscall = probefunc;");
    end(w);
    begin(w, "syscall:::return", "self->syscall != NULL", ROLE_SILENT);
    line(w, "self->syscall = NULL;");
    end(w);
    begin(w, "sched:::off-cpu", is_running, ROLE_SILENT);
    line(w, "left[tid] = timestamp;");
    end(w);
    begin(w, "sched:::wakeup", "left[args[0]->pr_lwpid]", ROLE_SILENT);
    line(w, "woken[args[0]->pr_lwpid] = timestamp;");
    end(w);

    begin(w, "sched:::on-cpu", "left[tid]", ROLE_OFF_CPU);
    line(w, "this->woken = woken[tid] ? woken[tid] : left[tid];");
    line(w,
         "printf(\"%%d: blocked %%d ns in '%%s', then waited %%d ns for a CPU\\n\", self->outer,");
    line(w, "    this->woken - left[tid], self->syscall != NULL ? self->syscall : \"\",");
    line(w, "    timestamp - this->woken);");
    if (callees)
        line(w, "ustack(256);");
    line(w, "self->last_period = timestamp;");
    line(w, "left[tid] = woken[tid] = 0;");
    end(w);
    if (!callees)
        return;
    begin(w, arena_format(&w->latency->arena, "profile-%d", LATENCY_SAMPLES_PER_SECOND), is_running,
          ROLE_SAMPLE);
    line(w, "printf(\"%%d: on a CPU\\n\", self->outer);");
    line(w, "ustack(256);");
    line(w, "self->last_period = timestamp;");
    end(w);
}

static void write_summary(struct writer *w)
{
    const char *name = latency_wants_uri(w->latency->settings) ? "%s %s %s" : "%s %s";

    begin(w, "END", NULL, ROLE_SILENT);
    line(w, "printa(\"%s: %%@d calls, total %%@d ns, min %%@d ns, max %%@d ns\\n\",", name);
    line(w, "    @calls, @total, @min, @max);");
    line(w, "printa(\"%s: %%@d still running\\n\", @running);", name);
    if (w->latency->settings->slower_than_ns)
        line(w, "printa(\"%s: %%@d faster\\n\", @faster);", name);
    if (has_any(w, MANAGED))
        line(w, "printa(\"%s: %%@d ended in an exception\\n\", @unwound);", name);
    if (has_any(w, NATIVE))
        line(w, "printa(\"%s: %%@d left by an exception or longjmp\\n\", @abandoned);", name);
    end(w);
}

static void write_event_ending(struct writer *w)
{
    begin(w, "END", NULL, ROLE_SILENT);
    line(w, has_any(w, NATIVE) ? "trunc(@running); trunc(@abandoned);" : "trunc(@running);");
    end(w);
}

void latency_script(struct latency *latency, struct text *out)
{
    const struct latency_settings *settings = latency->settings;
    bool has_uri = latency_wants_uri(settings);
    const char *uri = has_uri ? languages_request_uri() : "\"\"";
    const char *key = has_uri ? arena_format(&latency->arena, "probemod, probefunc, %s", uri)
                              : "probemod, probefunc";
    struct writer w = {latency, out, key, "this->start", uri};

    if (!has_any(&w, BOTH))
        return;
    if (settings->slower_than_ns)
        w.is_slow = arena_format(&latency->arena, "this->start && this->ns >= %" PRIu64,
                                 settings->slower_than_ns);
    text_append_string(out, "#pragma D option quiet\n#pragma D option zdefs\n");
    if (settings->fast && settings->print_script)
        text_append_string(out, "#pragma D option fastprobes\n");
    if (has_any(&w, NATIVE))
        text_append_string(out, "self uint64_t native_start[string, string, uint64_t];\n");
    if (has_any(&w, MANAGED))
        text_append_string(out, "self int depth;\n");
    if (latency_wants_periods(settings))
        text_append_string(out, "self int open;\n");
    if (latency_wants_periods(settings)) {
        begin_on(&w, BOTH, "entry", "self->open++ == 0", ROLE_SILENT);
        line(&w, "self->outer = timestamp;");
        end(&w);
    }
    if (has_any(&w, NATIVE))
        write_native(&w);
    if (has_any(&w, MANAGED))
        write_managed(&w);
    if (latency_lists_calls(settings))
        write_calls(&w);
    if (!settings->events)
        write_totals(&w);
    if (latency_wants_periods(settings)) {
        write_periods(&w);
        write_period_owners(&w);
    }
    if (settings->print_script)
        (settings->events ? write_event_ending : write_summary)(&w);
}
