/* The actions that the consumer carries out: a function for each, and a table of them. */
#include "engine/engine.h"

#include <inttypes.h>
#include <stdlib.h>

#include "engine/print_typed.h"
#include "report/aggregations.h"
#include "report/formatted.h"

struct performance {
    struct session *session;
    const struct record_header *record;
    const struct record_action *action;
    const struct printer *printer;
    struct value *values;
    size_t count;
};

static bool is_json(const struct performance *p)
{
    return p->session->options.output_format == OUTPUT_JSON;
}

static void complain(const struct performance *p, const struct error *error)
{
    losses_clause_error(p->session, p->record, error->message);
}

/* For a command, a path or JSON, where escapes would change the meaning. */
static void format_raw(const struct performance *p, struct text *out)
{
    struct print_style style = *p->printer->style;
    struct printer printer = {.out = out, .style = &style, .namer = p->printer->namer};

    style.has_raw_strings = true;
    print_formatted(&printer, p->action->call->format,
                    &(struct format_arguments){p->values, p->count});
}

static void do_printf(const struct performance *p)
{
    if (is_json(p))
        format_raw(p, &p->session->consumer.words);
    else
        print_formatted(p->printer, p->action->call->format,
                        &(struct format_arguments){p->values, p->count});
}

/* An array of characters is shown as a string if that hides nothing. */
static bool holds_only_text(const struct value *value, uint32_t *length)
{
    for (*length = 0; *length < value->size && value->bytes[*length]; ++*length)
        if ((value->bytes[*length] < ' ' || value->bytes[*length] > '~') &&
            value->bytes[*length] != '\n' && value->bytes[*length] != '\t')
            return false;
    return *length > 0;
}

static void do_trace(const struct performance *p)
{
    const struct field *field = p->action->fields.items;
    struct value *value = p->values;
    uint32_t length;

    if (type_is_char_array(field->type) && holds_only_text(value, &length))
        *value = (struct value){VALUE_STRING, .size = length, .bytes = value->bytes};
    if (is_json(p))
        return;
    if (value->kind == VALUE_STRING && p->printer->style->has_raw_bytes)
        print_dump(p->printer->out, value->bytes,
                   MIN(field->size, p->session->options.string_size + 1));
    else
        print_traced(p->printer, value);
}

static void do_tracemem(const struct performance *p)
{
    if (p->count > 1 && (int64_t)p->values[1].number >= 0)
        p->values[0].size = MIN(p->values[0].size, p->values[1].number);
    if (!is_json(p))
        print_dump(p->printer->out, p->values[0].bytes, p->values[0].size);
}

static void do_print(const struct performance *p)
{
    const struct field *fields = p->action->fields.items;
    const char *start = (const char *)p->record;
    struct printer printer = *p->printer;

    if (is_json(p))
        printer.out = &p->session->consumer.words;
    if (p->action->call->constants[0])
        text_printf(printer.out, "0x%" PRIx64 " = *\n",
                    *(const uint64_t *)(start + fields[0].offset));
    if (p->values[1].kind == VALUE_STACK || p->values[1].kind == VALUE_SYMBOL)
        print_traced(&printer, &p->values[1]);
    else
        print_typed(&printer, fields[1].type, start + fields[1].offset,
                    MIN(fields[1].size, p->session->options.print_size));
}

static struct tally *tally_at(const struct performance *p, size_t index)
{
    return &p->session->aggregator.tallies
                .items[node_operand(p->action->call, index)->aggregation->index];
}

static void do_printa(const struct performance *p)
{
    const struct node *call = p->action->call;
    struct arena arena = {0};
    struct totals *totals = ARENA_ARRAY(&arena, struct totals, call->operands.count);

    for (size_t i = 0; i < call->operands.count; i++) {
        tally_at(p, i)->has_been_printed = true;
        totals[i] = tally_totals(tally_at(p, i), &arena);
    }
    if (is_json(p)) {
        for (size_t i = 0; i < call->operands.count; i++)
            json_totals(&(struct json){p->printer->out}, p->printer, &totals[i]);
    } else if (call->format) {
        print_totals_formatted(p->printer, call->format, totals, call->operands.count);
    } else {
        text_append_char(p->printer->out, '\n');
        print_totals(p->printer, totals, call->operands.count);
    }
    arena_close(&arena);
}

static void do_clear(const struct performance *p)
{
    tally_clear(tally_at(p, 0));
}

static void do_trunc(const struct performance *p)
{
    tally_truncate(tally_at(p, 0), p->count ? (int64_t)p->values[0].number : 0);
}

static void do_normalize(const struct performance *p)
{
    int64_t normal = p->count ? (int64_t)p->values[0].number : 1;

    if (normal > 0)
        tally_at(p, 0)->normal = normal;
    else
        losses_clause_error(p->session, p->record, "normalize() takes a factor of at least 1");
}

static void do_setopt(const struct performance *p)
{
    struct text name = {0};
    struct text value = {0};
    struct error error;

    text_append_escaped(&name, p->values[0].bytes, p->values[0].size);
    if (p->count > 1)
        text_append_escaped(&value, p->values[1].bytes, p->values[1].size);
    else
        text_append_char(&value, '1');
    if (!options_set(&p->session->options, name.bytes, value.bytes, &error)) {
        error_prefix(&error, "couldn't set option \"%s\" to \"%s\"", name.bytes, value.bytes);
        complain(p, &error);
    }
    text_close(&name);
    text_close(&value);
}

static void do_system(const struct performance *p)
{
    struct text command = {0};
    struct error error;

    format_raw(p, &command);
    session_flush(p->session);
    if (system(text_string(&command)) < 0) {
        error_set_errno(&error, "couldn't run a shell for system()");
        complain(p, &error);
    }
    text_close(&command);
}

static void do_freopen(const struct performance *p)
{
    struct session *session = p->session;
    struct text path = {0};
    struct error error;

    format_raw(p, &path);
    if (!output_reopen(&session->output, text_string(&path), &error))
        complain(p, &error);
    session->consumer.printer.is_terminal = session->output.is_terminal;
    text_close(&path);
}

static void do_ftruncate(const struct performance *p)
{
    output_truncate(&p->session->output);
}

enum trait {
    SHOWS_VALUES = 1 << 0, /* a command that takes the records gets them instead */
    READS_TOTALS = 1 << 1,
};

static const struct {
    void (*perform)(const struct performance *);
    unsigned traits;
} actions[BUILTIN_ID_COUNT] = {
    [BUILTIN_CLEAR] = {do_clear, READS_TOTALS},
    [BUILTIN_DENORMALIZE] = {do_normalize},
    [BUILTIN_FREOPEN] = {do_freopen},
    [BUILTIN_FTRUNCATE] = {do_ftruncate},
    [BUILTIN_NORMALIZE] = {do_normalize},
    [BUILTIN_PRINT] = {do_print, SHOWS_VALUES},
    [BUILTIN_PRINTA] = {do_printa, READS_TOTALS},
    [BUILTIN_PRINTF] = {do_printf, SHOWS_VALUES},
    [BUILTIN_SETOPT] = {do_setopt},
    [BUILTIN_SYSTEM] = {do_system},
    [BUILTIN_TRACE] = {do_trace, SHOWS_VALUES},
    [BUILTIN_TRACEMEM] = {do_tracemem, SHOWS_VALUES},
    [BUILTIN_TRUNC] = {do_trunc, READS_TOTALS},
};

bool actions_perform(struct session *session, const struct record_header *record,
                     const struct record_action *action, struct error *error)
{
    struct values *values = &session->consumer.values;
    enum builtin_id id = action->call->builtin;
    size_t first = values->count;

    if (!actions[id].perform)
        return true;
    /*
     * One drain serves all the records that came before it. So between printa() and clear() of
     * one firing nothing is added, to be cleared unseen.
     */
    if (actions[id].traits & READS_TOTALS && session->aggregator.drained_ns <= record->timestamp &&
        !aggregator_drain(&session->aggregator, error))
        return false;
    vector_for_each(field, &action->fields)
        vector_push(values, decoder_read(&session->decoder, field, (const char *)record));
    if (!(actions[id].traits & SHOWS_VALUES && session->hooks.record))
        actions[id].perform(&(struct performance){
            session, record, action, &session->consumer.printer,
            values->count ? values->items + first : NULL, values->count - first});
    if (!(actions[id].traits & SHOWS_VALUES))
        values->count = first;
    return true;
}
