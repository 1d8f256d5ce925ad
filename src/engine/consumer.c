/* The way of a record: buffer policy, speculation, and then its line and its actions. */
#include "engine/engine.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "providers/dtrace.h"
#include "report/aggregations.h"

enum {
    SEND_BYTES = 64 << 10,
    MOST_BACKLOG_BYTES = 1 << 20,
    HELD_BYTES = 4 << 20,
    SPECULATION_ID_MASK = 0xffff,
};

/* Once tracing has ended, waiting for the reader harms nobody. */
static void make_room(void *context)
{
    struct session *session = context;

    if (output_backlog(&session->output) < SEND_BYTES)
        return;
    if (session->has_started)
        session_send(session);
    else
        session_flush(session);
}

void consumer_open(struct session *session)
{
    session->consumer.printer = (struct printer){
        .out = &session->output.buffer,
        .style = &session->options.style,
        .namer = decoder_namer(&session->decoder),
        .literals = &session->consumer.literals,
        .pause = make_room,
        .context = session,
    };
}

static void collect_literals(struct table *literals, const struct node *node)
{
    if (node->kind == NODE_STRING)
        *table_put_string(literals, node->string) = literals;
    vector_for_each(operand, &node->operands)
        if (*operand)
            collect_literals(literals, *operand);
}

void consumer_start(struct session *session)
{
    session->consumer.printer.is_terminal = session->output.is_terminal;
    vector_for_each(clause, &session->script->clauses)
        vector_for_each(statement, &(*clause)->statements)
            collect_literals(&session->consumer.literals, *statement);
}

void consumer_close(struct consumer *consumer)
{
    table_close(&consumer->literals);
    vector_close(&consumer->values);
    text_close(&consumer->words);
    vector_for_each(speculation, &consumer->speculations)
        backlog_close(&speculation->records);
    vector_close(&consumer->speculations);
    backlog_close(&consumer->held);
}

static struct speculation *find_speculation(struct consumer *consumer, uint32_t handle)
{
    while (consumer->speculations.count <= (handle & SPECULATION_ID_MASK))
        vector_push(&consumer->speculations, (struct speculation){0});
    return &consumer->speculations.items[handle & SPECULATION_ID_MASK];
}

static void speculate(struct session *session, const struct record_header *record)
{
    struct speculation *speculation = find_speculation(&session->consumer, record->speculation);
    size_t size = codegen_record_layout(session->generator, record->clause)->size;

    /* Another CPU settled the speculation while this record was being made. */
    if (record->speculation == speculation->settled_handle) {
        session->losses.speculative_drops++;
        return;
    }
    /* The record that settled the last use was dropped, and counted. */
    if (record->speculation != speculation->handle)
        backlog_close(&speculation->records);
    speculation->handle = record->speculation;
    backlog_push(&speculation->records, record, size);
}

static bool present(struct session *session, const struct record_header *record,
                    const struct record_header *next, struct error *error);

static bool settle(struct session *session, uint32_t handle, bool commits, struct error *error)
{
    struct speculation *speculation = find_speculation(&session->consumer, handle);
    struct backlog records = speculation->records;
    const struct record_header *record;
    bool presented = true;

    speculation->settled_handle = handle;
    if (handle == 0 || handle != speculation->handle)
        return true;
    speculation->records = (struct backlog){0};
    while (commits && presented && (record = backlog_pop(&records)))
        presented = present(session, record, backlog_peek(&records), error);
    backlog_close(&records);
    return presented;
}

static bool has_run(const struct record_action *action, const struct record_header *record)
{
    return action->flag_offset == 0 ||
           *(const uint64_t *)((const char *)record + action->flag_offset);
}

static bool settles(const struct record_action *action)
{
    return action->call->builtin == BUILTIN_COMMIT || action->call->builtin == BUILTIN_DISCARD;
}

/* A clause that only settles speculations has no line of its own. */
static bool has_line(const struct record_layout *layout, const struct record_header *record)
{
    vector_for_each(action, &layout->actions)
        if (has_run(action, record) && !settles(action))
            return true;
    return layout->actions.count == 0;
}

static bool act(struct session *session, const struct record_layout *layout,
                const struct record_header *record, struct error *error)
{
    session->consumer.values.count = 0;
    vector_for_each(action, &layout->actions)
        if (has_run(action, record) && !settles(action) &&
            !actions_perform(session, record, action, error))
            return false;
    return true;
}

static bool hand_over(struct session *session, const struct record_header *record,
                      const struct probe *probe, struct error *error)
{
    const struct values *values = &session->consumer.values;
    struct session_record decoded = {probe,         record->clause, record->cpu, record->timestamp,
                                     values->items, values->count};

    return session->hooks.record(session->hooks.context, &decoded, error);
}

static bool show(struct session *session, const struct record_layout *layout,
                 const struct record_header *record, const struct record_header *next,
                 struct error *error)
{
    const struct probe *probe = catalog_probe(&session->catalog, record->probe_id);
    bool is_text = !session->hooks.record && session->options.output_format == OUTPUT_TEXT;

    if (!probe)
        return error_set(error, "a record names the probe %u, which does not exist",
                         record->probe_id);

    bool has_begun = is_text && probe_line_begin(session, probe, record, next);

    text_truncate(&session->consumer.words, 0);
    if (!act(session, layout, record, error))
        return false;
    if (session->hooks.record)
        return hand_over(session, record, probe, error);
    if (has_begun)
        text_append_char(&session->output.buffer, '\n');
    if (!is_text && (layout->actions.count == 0 || session->consumer.values.count ||
                     session->consumer.words.length))
        probe_line_json(session, probe, record);
    return true;
}

static bool present(struct session *session, const struct record_header *record,
                    const struct record_header *next, struct error *error)
{
    const struct record_layout *layout = codegen_record_layout(session->generator, record->clause);

    if (has_line(layout, record) && !show(session, layout, record, next, error))
        return false;
    vector_for_each(action, &layout->actions) {
        if (!settles(action) || !has_run(action, record))
            continue;

        uint64_t handle =
            *(const uint64_t *)((const char *)record + action->fields.items[0].offset);

        if (!settle(session, (uint32_t)handle, action->call->builtin == BUILTIN_COMMIT, error))
            return false;
    }
    return true;
}

static bool dispatch(struct session *session, const struct record_header *record,
                     const struct record_header *next, struct error *error)
{
    if (record->kind == RECORD_CLAUSE)
        return present(session, record, next, error);
    if (record->kind == RECORD_SPECULATED)
        speculate(session, record);
    else
        losses_fault(session, record);
    return true;
}

/* Under fill, tracing ends at the record that fills the buffer, however late that is read. */
static void hold(struct session *session, const struct record_header *record)
{
    struct backlog *held = &session->consumer.held;
    size_t limit = session->options.buffer_size ? session->options.buffer_size : HELD_BYTES;
    bool fills = session->options.buffer_policy == POLICY_FILL;

    if (fills && backlog_size(held) >= limit && record->probe_id != DTRACE_END) {
        session->consumer.late_count++;
        return;
    }
    backlog_push(held, record, ring_record_size(record));
    if (fills)
        session->is_stopping |= backlog_size(held) >= limit;
    else
        while (backlog_size(held) > limit)
            backlog_pop(held);
}

static bool is_backed_up(const struct session *session)
{
    return output_backlog(&session->output) + session->delayed_notices.length > MOST_BACKLOG_BYTES;
}

bool consumer_consume(struct session *session, struct error *error)
{
    struct ring *ring = &session->ring;
    size_t sent_at = output_backlog(&session->output);
    const struct record_header *record;

    ring_collect(ring, &session->control);
    /* A record's stacks have been announced before it. */
    if (ring_peek(ring))
        stacks_refresh(session->host.stacks);
    while (!is_backed_up(session) && (record = ring_take(ring))) {
        const struct probe *probe = catalog_probe(&session->catalog, record->probe_id);

        session->consumer.record_count++;
        session->consumer.last_record_ns = record->timestamp;
        session->consumer.has_heard_process |= probe && probe->pid;
        if (session->options.buffer_policy != POLICY_SWITCH && record->kind != RECORD_FAULT)
            hold(session, record);
        else if (!dispatch(session, record, ring_peek(ring), error))
            return false;
        if (output_backlog(&session->output) > sent_at + SEND_BYTES) {
            make_room(session);
            sent_at = output_backlog(&session->output);
        }
    }
    return true;
}

bool consumer_consume_all(struct session *session, struct error *error)
{
    while (ring_bytes_waiting(&session->ring) > 0) {
        if (is_backed_up(session))
            session_flush(session);
        if (!consumer_consume(session, error))
            return false;
    }
    return true;
}

bool consumer_finish(struct session *session, struct error *error)
{
    struct backlog *held = &session->consumer.held;
    const struct record_header *record;

    while ((record = backlog_pop(held))) {
        if (!dispatch(session, record, backlog_peek(held), error))
            return false;
        make_room(session);
    }
    if (session->consumer.late_count > 0)
        notice(&session->notifier, "%" PRIu64 " record%s came after the buffer was full",
               session->consumer.late_count, plural(session->consumer.late_count));
    return true;
}

bool session_print_aggregations(struct session *session, struct error *error)
{
    const struct printer *printer = &session->consumer.printer;
    bool is_text = session->options.output_format == OUTPUT_TEXT;

    if (is_text)
        text_append_char(printer->out, '\n');
    vector_for_each(tally, &session->aggregator.tallies) {
        struct arena arena = {0};

        if (tally->has_been_printed)
            continue;

        struct totals totals = tally_totals(tally, &arena);

        if (is_text)
            print_totals(printer, &totals, 1);
        else
            json_totals(&(struct json){printer->out}, printer, &totals);
        arena_close(&arena);
    }
    session_flush(session);
    return output_check(&session->output, error);
}
