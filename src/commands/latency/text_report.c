/* sonde latency's output for people. */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/units.h"
#include "commands/latency/summary.h"

#define TIME(ns) units_format_duration(ns).string
#define UNLESS_INLINED ", unless it is also inlined: it has no debug information to tell by"

enum {
    BAR_WIDTH = 40,
    MOST_IDLE_NAMED = 10,
    MOST_PLACES_NAMED = 3,
    MOST_OVERRIDES_NAMED = 5,
    MOST_KEYS_DETAILED = 10,
    SMALLEST_CALLEE_PERCENT = 1,
};

static void write_name(const struct latency *latency, const struct row *row, struct text *out)
{
    if (latency->question != QUESTIONS)
        text_append_string(out, row->key[0] ? row->key : "(any)");
    else if (row->key && row->key[0])
        text_printf(out, "%s  %s", row->label, row->key);
    else
        text_append_string(out, row->label);
    if (row->uri)
        text_printf(out, "  %s", row->uri[0] ? row->uri : "(no request)");
    text_append_char(out, '\n');
}

/* Under --slower-than, most keys have nothing to show. */
static bool is_left_out(const struct summary *summary)
{
    return summary->row->key && !summary->calls && !summary->running && summary->account->faster;
}

static void write_table(const struct report *report, struct text *out)
{
    enum question question = report->latency->question;
    uint64_t faster = 0;
    char title[32];

    snprintf(title, sizeof(title), "%s",
             question == QUESTIONS ? "function" : question_kinds[question].noun);
    for (char *letter = title; *letter; letter++)
        *letter = (char)toupper(*letter);
    text_printf(out, "%10s %9s %9s %9s %9s %9s %9s  %s\n", "CALLS", "TOTAL", "MIN", "P50", "P90",
                "P99", "MAX", title);
    vector_for_each(summary, &report->called) {
        if (is_left_out(summary)) {
            faster += summary->account->faster;
            continue;
        }

        const uint64_t times_ns[] = {summary->total_ns, summary->min_ns, summary->p50_ns,
                                     summary->p90_ns,   summary->p99_ns, summary->max_ns};

        text_printf(out, "%10" PRIu64, summary->calls);
        for (size_t i = 0; i < COUNT_OF(times_ns); i++)
            text_printf(out, " %9s", summary->calls ? TIME(times_ns[i]) : "-");
        text_append_string(out, "  ");
        write_name(report->latency, summary->row, out);
    }
    if (faster)
        text_printf(out, "%10" PRIu64 " in other rows took less than --slower-than\n", faster);
}

static void write_histogram(const struct summary *summary, struct text *out)
{
    uint64_t tallest = 0;
    unsigned first = SUMMARY_POWERS;
    unsigned last = 0;

    for (unsigned power = 0; power < SUMMARY_POWERS - 1; power++) {
        if (summary->powers[power] == 0)
            continue;
        tallest = MAX(tallest, summary->powers[power]);
        first = MIN(first, power);
        last = power;
    }
    for (unsigned power = first; power <= last; power++) {
        uint64_t calls = summary->powers[power];
        size_t length = (size_t)((double)calls * BAR_WIDTH / (double)tallest);

        text_printf(out, "  %9s .. %9s |", TIME(UINT64_C(1) << power), TIME(UINT64_C(2) << power));
        text_repeat(out, '@', length);
        text_repeat(out, ' ', BAR_WIDTH - length);
        text_printf(out, "| %" PRIu64 "\n", calls);
    }
}

static void write_count(uint64_t calls, const char *what, struct text *out)
{
    if (calls)
        text_printf(out, "  %" PRIu64 " call%s %s\n", calls, plural(calls), what);
}

static void write_caveats(const struct report *report, const struct summary *summary,
                          struct text *out)
{
    const struct account *account = summary->account;

    write_count(account->faster, "took less than --slower-than (not counted above)", out);
    write_count(summary->running,
                summary->began_earlier
                    ? "still running since before sonde began (not counted above)"
                : report->targets_have_exited ? "never returned (not counted above)"
                                              : "still running (not counted above)",
                out);
    if (summary->running && !summary->began_earlier && summary->row->language == &native_language)
        text_printf(out, "  (or left by %sa longjmp, which is noticed only at the next call)\n",
                    report->latency->settings->fast ? "an exception or " : "");
    write_count(account->unwound, "ended in an exception (counted above)", out);
    write_count(account->abandoned, "ended in an exception or a jump (not counted above)", out);
    write_count(account->untimed, "could not be timed (not counted above)", out);
    if (summary->misses_calls)
        text_append_string(out,
                           "  some calls may go to inlined copies or clones (not counted above)\n");
    if (summary->calls && summary->floor_ns)
        text_printf(out, "  probe floor: an empty function would show about %s\n",
                    TIME(summary->floor_ns));
}

static void write_share(uint64_t ns, uint64_t whole_ns, struct text *out)
{
    text_printf(out, "  %9s %5.1f%%  ", TIME(ns), 100.0 * (double)ns / (double)MAX(whole_ns, 1));
}

static void write_breakdown(const struct summary *summary, struct text *out)
{
    text_append_string(out, "\n  breakdown\n");
    write_share(summary->on_cpu_ns, summary->total_ns, out);
    text_append_string(out, "on CPU\n");
    write_share(summary->account->waiting_ns, summary->total_ns, out);
    text_append_string(out, "waiting for a CPU\n");
    vector_for_each(share, &summary->blocked) {
        write_share(share->ns, summary->total_ns, out);
        if (causes_phrase(share->name))
            text_printf(out, "%s\n", causes_phrase(share->name));
        else if (share->name[0])
            text_printf(out, "blocked in %s\n", share->name);
        else
            text_append_string(out, "blocked outside a system call (page fault or stop)\n");
    }
}

static void write_callee(const struct callee *callee, uint64_t whole_ns, size_t depth,
                         struct text *out)
{
    uint64_t ns = callee->amount.on_cpu_ns + callee->amount.off_cpu_ns;

    if (ns * 100 < whole_ns * SMALLEST_CALLEE_PERCENT)
        return;
    write_share(ns, whole_ns, out);
    text_printf(out, "%9s  %*s%s",
                callee->amount.off_cpu_ns ? TIME(callee->amount.off_cpu_ns) : "-", 2 * (int)depth,
                "", callee->name);
    for (size_t i = 0; i < MIN(callee->places.count, MOST_PLACES_NAMED); i++)
        text_printf(out, "%s%s:%u", i == 0 ? "  from " : ", ",
                    string_basename(callee->places.items[i].file), callee->places.items[i].line);
    text_append_string(out, callee->places.count > MOST_PLACES_NAMED ? ", ...\n" : "\n");
    vector_for_each(child, &callee->children)
        write_callee(*child, whole_ns, depth + 1, out);
}

static void write_callees(const struct summary *summary, struct text *out)
{
    uint64_t whole_ns = summary->callees.amount.on_cpu_ns + summary->callees.amount.off_cpu_ns;

    if (whole_ns == 0) {
        text_append_string(out, "\n  no sample fell inside these calls\n");
        return;
    }
    text_printf(out, "\n  %9s %6s  %9s  %s\n", "TIME", "SHARE", "OFF CPU", "CALLEES");
    write_callee(&summary->callees, whole_ns, 0, out);
}

static void write_absent(const struct report *report, struct text *out)
{
    const char *verdict = report->is_final ? "never called" : "not called";
    const char *verdicts[] = {
        [IDLE_NOT_CALLED] = verdict,
        [IDLE_UNLESS_INLINED] =
            report->is_final ? "never called" UNLESS_INLINED : "not called" UNLESS_INLINED,
        [IDLE_BUT_FOR_EARLIER_CALLS] =
            "not entered while sonde watched; a call that began earlier may still be running",
        [IDLE_BUT_FOR_INLINED_CALLS] = "not entered, but its inlined copies or clones may have run",
    };
    enum idle_verdict of_rest = IDLE_NOT_CALLED;

    for (size_t i = MOST_IDLE_NAMED; i < report->idle.count; i++)
        of_rest = MAX(of_rest, report->verdicts.items[i]);
    if (report->called.count > 0 && report->idle.count + report->missing.count > 0)
        text_append_char(out, '\n');
    for (size_t i = 0; i < MIN(report->idle.count, MOST_IDLE_NAMED); i++)
        text_printf(out, "%s was %s\n", report->idle.items[i], verdicts[report->verdicts.items[i]]);
    if (report->idle.count > MOST_IDLE_NAMED)
        text_printf(out, "%zu more functions were %s\n", report->idle.count - MOST_IDLE_NAMED,
                    of_rest ? "not entered" : verdict);
    vector_for_each(name, &report->missing)
        text_printf(out, "%s was %s: nothing of that name has been loaded\n", *name, verdict);
}

static void write_overridden(const struct overridden *function, struct text *out)
{
    size_t named = MIN(function->by.count, MOST_OVERRIDES_NAMED);

    text_printf(out, "%s has overrides, which --overrides times too:\n", function->label);
    for (size_t i = 0; i < named; i++)
        text_printf(out, "  %s\n", function->by.items[i]);
    if (named < function->by.count)
        text_printf(out, "  and %zu more\n", function->by.count - named);
}

static void write_clock_time(uint64_t wall_ns, struct text *out)
{
    time_t seconds = (time_t)(wall_ns / NS_PER_SECOND);
    struct tm local;

    localtime_r(&seconds, &local);
    text_printf(out, "%02d:%02d:%02d.%03" PRIu64, local.tm_hour, local.tm_min, local.tm_sec,
                wall_ns % NS_PER_SECOND / NS_PER_MS);
}

void latency_text_report(const struct report *report, struct text *out)
{
    const struct latency_settings *settings = report->latency->settings;

    text_append_char(out, '\n');
    if (settings->interval_ns) {
        write_clock_time(clock_read_ns(CLOCK_REALTIME), out);
        text_printf(out, "  %s %s\n", report->is_final ? "the whole run," : "the last",
                    TIME(report->duration_ns));
    }
    if (report->called.count > 0)
        write_table(report, out);
    vector_for_each(summary, &report->called) {
        size_t place = summary - report->called.items;

        if (is_left_out(summary))
            continue;
        text_append_char(out, '\n');
        if (summary->row->key && place >= MOST_KEYS_DETAILED) {
            text_printf(out, "--json has the details of the %zu other row%s\n",
                        report->called.count - place, plural(report->called.count - place));
            break;
        }
        write_name(report->latency, summary->row, out);
        write_histogram(summary, out);
        write_caveats(report, summary, out);
        if (settings->breakdown && summary->calls)
            write_breakdown(summary, out);
        if (settings->callees && summary->calls)
            write_callees(summary, out);
    }
    if (report->called.count == 0 && report->latency->question != QUESTIONS)
        text_printf(out, "no %s was seen\n", question_kinds[report->latency->question].noun);
    write_absent(report, out);
    vector_for_each(function, &report->overridden)
        write_overridden(function, out);
}

static void write_values(const struct latency *latency, const struct call *call, struct text *out)
{
    const char *gap = latency->settings->events ? "\t" : "  ";
    const struct value *shown = call->shown;

    if (latency->settings->events && call->asked[0]) {
        text_append_string(out, gap);
        text_append_escaped(out, call->asked, strlen(call->asked));
    }
    if (latency->settings->by.count > 0)
        text_printf(out, "%s%s", gap, call->row->key);
    vector_for_each(term, &latency->terms) {
        if (term->use != TERM_SHOW)
            continue;
        text_append_string(out, gap);
        if (!latency->settings->events)
            text_printf(out, "%s=", term->text);
        text_append_escaped(out, shown->bytes, strlen(shown->bytes));
        shown++;
    }
}

void latency_text_call(const struct latency *latency, const struct call *call, struct text *out)
{
    const struct latency_settings *settings = latency->settings;

    if (!settings->events) {
        write_clock_time(call->wall_ns, out);
        text_printf(out, " %9s  %s", TIME(call->duration_ns),
                    call->asked[0] ? "" : call->row->label);
        text_append_escaped(out, call->asked, strlen(call->asked));
        text_append_string(out, "  ");
    }
    text_append_escaped(out, call->process_name, strlen(call->process_name));
    if (settings->events) {
        text_printf(out, "\t%" PRIu64 "\t%" PRIu64, call->pid, call->duration_ns);
    } else {
        text_printf(out, " %" PRIu64 "/%" PRIu64 "%s", call->pid, call->tid,
                    call->thread ? " \"" : "");
        if (call->thread) {
            text_append_escaped(out, call->thread, strlen(call->thread));
            text_append_char(out, '"');
        }
        text_append_string(out, call->uri[0] ? "  " : "");
        text_append_escaped(out, call->uri, strlen(call->uri));
        if (call->line) {
            text_append_string(out, "  ");
            text_append_escaped(out, call->line, strlen(call->line));
        }
    }
    write_values(latency, call, out);
    text_append_char(out, '\n');
    vector_for_each(frame, &call->stack)
        text_printf(out, "        %s\n", *frame);
}
