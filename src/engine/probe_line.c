/* What says which probe a record is from: the columns of a line, flow indentation, or JSON. */
#include "engine/engine.h"

#include <string.h>

#include "report/aggregations.h"

enum {
    NAME_WIDTH = 32,
    FLOW_WIDTH = 41,
    FLOW_STEP = 2,
    DEEPEST_FLOW = 200, /* calls that never return would push lines off any screen */
};

/* The first that matches. */
static const struct flow {
    const char *provider;
    const char *name;
    const char *arrow;
    int direction;
} flows[] = {
    {"syscall", "entry", " => ", 1},
    {"syscall", "return", " <= ", -1},
    {"", "entry", " -> ", 1},
    {"", "return", " <- ", -1},
    {"", "*-entry", " -> ", 1},
    {"", "*-return", " <- ", -1},
    {"", "", " | ", 0},
};

static bool is_same_firing(const struct record_header *earlier, const struct record_header *later)
{
    return later && earlier->probe_id == later->probe_id && earlier->cpu == later->cpu &&
           earlier->clause < later->clause;
}

/* Of the clauses of one firing, the first enters and the last returns. */
static const struct flow *flow_of(const struct consumer *consumer, const struct probe *probe,
                                  const struct record_header *record,
                                  const struct record_header *next)
{
    const struct flow *flow = flows;

    while (!glob_matches(flow->provider, probe->provider_name) ||
           !glob_matches(flow->name, probe->name))
        flow++;
    if (flow->direction > 0 ? is_same_firing(&consumer->previous, record)
                            : is_same_firing(record, next))
        return &flows[COUNT_OF(flows) - 1];
    return flow;
}

static void append_name(struct text *out, const struct probe *probe, bool is_whole)
{
    text_append_escaped(out, probe->function, strlen(probe->function));
    if (is_whole) {
        text_append_char(out, ':');
        text_append_escaped(out, probe->name, strlen(probe->name));
    }
}

static void append_flow(struct consumer *consumer, const struct probe *probe,
                        const struct flow *flow, struct text *out)
{
    if (flow->direction < 0 && consumer->flow_depth > 0)
        consumer->flow_depth--;
    text_repeat(out, ' ', FLOW_STEP * MIN(consumer->flow_depth, DEEPEST_FLOW));
    text_append_string(out, flow->arrow);
    append_name(out, probe, flow->direction == 0);
    consumer->flow_depth += flow->direction > 0;
}

bool probe_line_begin(struct session *session, const struct probe *probe,
                      const struct record_header *record, const struct record_header *next)
{
    struct consumer *consumer = &session->consumer;
    struct text *out = &session->output.buffer;
    struct text *name = &consumer->words;
    bool indents = session->options.indents_flow;

    if (session->options.style.is_quiet && !indents)
        return false;
    if (!consumer->has_heading && indents)
        text_printf(out, "CPU %-*s\n", FLOW_WIDTH, "FUNCTION");
    else if (!consumer->has_heading)
        text_printf(out, "CPU     ID %*s\n", NAME_WIDTH, "FUNCTION:NAME");
    consumer->has_heading = true;

    text_truncate(name, 0);
    print_decimal(out, record->cpu, false, 3);
    text_append_char(out, ' ');
    if (indents) {
        append_flow(consumer, probe, flow_of(consumer, probe, record, next), name);
        consumer->previous = *record;
    } else {
        print_decimal(out, probe->id, false, 6);
        text_append_char(out, ' ');
        append_name(name, probe, true);
    }
    print_padded(out, name->bytes, name->length, indents ? -FLOW_WIDTH : NAME_WIDTH);
    text_append_char(out, ' ');
    return !session->options.style.is_quiet;
}

void probe_line_json(struct session *session, const struct probe *probe,
                     const struct record_header *record)
{
    const struct consumer *consumer = &session->consumer;
    struct json json = {&session->output.buffer};

    json_begin_object(&json, NULL);
    json_text(&json, "type", "record");
    json_unsigned(&json, "timestamp", record->timestamp);
    json_unsigned(&json, "cpu", record->cpu);
    probe_json(probe, &json);
    json_begin_array(&json, "values");
    vector_for_each(value, &consumer->values)
        json_value(&json, &consumer->printer, NULL, value);
    json_end_array(&json);
    if (consumer->words.length > 0)
        json_substring(&json, "text", consumer->words.bytes, consumer->words.length);
    json_end_object(&json);
}
