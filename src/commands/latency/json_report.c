/* sonde latency's output for programs: one object on a line for each call or report. */
#include "commands/latency/summary.h"
#include "report/json.h"

static void write_strings(struct json *json, const char *name, const struct strings *strings)
{
    json_begin_array(json, name);
    vector_for_each(string, strings)
        json_text(json, NULL, *string);
    json_end_array(json);
}

static void write_histogram(struct json *json, const struct summary *summary)
{
    json_begin_array(json, "histogram");
    for (unsigned power = 0; power < SUMMARY_POWERS - 1; power++) {
        if (summary->powers[power] == 0)
            continue;
        json_begin_object(json, NULL);
        json_unsigned(json, "from_ns", UINT64_C(1) << power);
        json_unsigned(json, "to_ns", UINT64_C(2) << power);
        json_unsigned(json, "calls", summary->powers[power]);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_breakdown(struct json *json, const struct summary *summary)
{
    json_begin_object(json, "breakdown");
    json_unsigned(json, "on_cpu_ns", summary->on_cpu_ns);
    json_unsigned(json, "waiting_for_cpu_ns", summary->account->waiting_ns);
    json_begin_object(json, "blocked_ns");
    vector_for_each(share, &summary->blocked)
        json_unsigned(json, share->name[0] ? share->name : "(none)", share->ns);
    json_end_object(json);
    json_end_object(json);
}

static void write_callee(struct json *json, const char *name, const struct callee *callee)
{
    json_begin_object(json, name);
    json_text(json, "function", callee->name);
    json_unsigned(json, "on_cpu_ns", callee->amount.on_cpu_ns);
    json_unsigned(json, "off_cpu_ns", callee->amount.off_cpu_ns);
    json_begin_array(json, "called_from");
    vector_for_each(place, &callee->places) {
        json_begin_object(json, NULL);
        json_text(json, "file", place->file);
        json_unsigned(json, "line", place->line);
        json_unsigned(json, "ns", place->ns);
        json_end_object(json);
    }
    json_end_array(json);
    json_begin_array(json, "callees");
    vector_for_each(child, &callee->children)
        write_callee(json, NULL, *child);
    json_end_array(json);
    json_end_object(json);
}

static void write_function(struct json *json, const struct latency *latency,
                           const struct summary *summary)
{
    const struct latency_settings *settings = latency->settings;
    const struct {
        const char *name;
        uint64_t value;
    } figures[] = {
        {"calls", summary->calls},
        {"total_ns", summary->total_ns},
        {"min_ns", summary->min_ns},
        {"p50_ns", summary->p50_ns},
        {"p90_ns", summary->p90_ns},
        {"p99_ns", summary->p99_ns},
        {"max_ns", summary->max_ns},
        {"floor_ns", summary->floor_ns},
        {"running", summary->running},
        {"exceptions", summary->account->unwound},
        {"abandoned", summary->account->abandoned},
        {"untimed", summary->account->untimed},
        {"faster", summary->account->faster},
    };

    json_begin_object(json, NULL);
    json_text(json, "function", summary->row->label);
    if (summary->row->uri)
        json_text(json, "uri", summary->row->uri);
    if (summary->row->key)
        json_text(json, "key", summary->row->key);
    for (size_t i = 0; i < COUNT_OF(figures); i++)
        json_unsigned(json, figures[i].name, figures[i].value);
    if (summary->misses_calls)
        json_bool(json, "misses_calls", true);
    write_histogram(json, summary);
    if (settings->breakdown)
        write_breakdown(json, summary);
    if (settings->callees)
        write_callee(json, "tree", &summary->callees);
    json_end_object(json);
}

void latency_json_report(const struct report *report, struct text *out)
{
    struct json json = {.out = out};

    json_begin_object(&json, NULL);
    json_text(&json, "type", report->is_final ? "summary" : "interval");
    json_unsigned(&json, "duration_ns", report->duration_ns);
    json_begin_array(&json, "functions");
    vector_for_each(summary, &report->called)
        write_function(&json, report->latency, summary);
    json_end_array(&json);
    write_strings(&json, "not_called", &report->idle);
    if (report->doubtful.count > 0)
        write_strings(&json, "may_have_run", &report->doubtful);
    write_strings(&json, "not_loaded", &report->missing);
    if (report->overridden.count > 0) {
        json_begin_object(&json, "overrides");
        vector_for_each(function, &report->overridden)
            write_strings(&json, function->label, &function->by);
        json_end_object(&json);
    }
    json_end_object(&json);
}

static void write_values(struct json *json, const struct latency *latency, const struct call *call)
{
    const struct value *shown = call->shown;

    if (call->row->key)
        json_text(json, "key", call->row->key);
    if (latency->question != QUESTIONS)
        json_text(json, question_kinds[latency->question].noun, call->asked);
    if (latency->settings->show.count == 0)
        return;
    json_begin_object(json, "values");
    vector_for_each(term, &latency->terms)
        if (term->use == TERM_SHOW)
            json_text(json, term->text, shown++->bytes);
    json_end_object(json);
}

void latency_json_call(const struct latency *latency, const struct call *call, struct text *out)
{
    struct json json = {.out = out};

    json_begin_object(&json, NULL);
    json_text(&json, "type", "call");
    json_text(&json, "function", call->row->label);
    json_text(&json, "comm", call->process_name);
    json_unsigned(&json, "pid", call->pid);
    json_unsigned(&json, "tid", call->tid);
    if (call->thread)
        json_text(&json, "thread", call->thread);
    json_unsigned(&json, "duration_ns", call->duration_ns);
    json_unsigned(&json, "end_time_ns", call->wall_ns);
    if (call->uri[0])
        json_text(&json, "uri", call->uri);
    if (call->line)
        json_text(&json, "line", call->line);
    write_values(&json, latency, call);
    if (call->stack.count > 0)
        write_strings(&json, "stack", &call->stack);
    json_end_object(&json);
}
