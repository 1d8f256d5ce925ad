/* Aggregations as text. */
#include "report/aggregations.h"

#include <string.h>

#include "report/distribution.h"
#include "report/formatted.h"
#include "report/ranking.h"

enum {
    VALUE_WIDTH = 16,
    COMPACT_KEY_WIDTH = 16,
    ROWS_BETWEEN_PAUSES = 2048,
    PREFETCH_DISTANCE = 8,
};

/* Sorted rows lie all over memory, and each is three pointers deep. */
static const struct ranked_row *visit(const struct printer *printer, const struct ranking *ranking,
                                      size_t index)
{
    if (index + 2 * PREFETCH_DISTANCE < ranking->count) {
        const struct ranked_row *soon = ranking->rows[index + PREFETCH_DISTANCE];

        __builtin_prefetch(ranking->rows[index + 2 * PREFETCH_DISTANCE]);
        __builtin_prefetch(soon->keys);
        __builtin_prefetch(soon->totals[0]);
    }
    if (printer->pause && (index + 1) % ROWS_BETWEEN_PAUSES == 0)
        printer->pause(printer->context);
    return ranking->rows[index];
}

static uint64_t shown_value(const struct totals *totals, const struct total *total)
{
    return total ? (uint64_t)(total->value / totals->normal) : 0;
}

static void print_plain_row(const struct printer *printer, const struct totals *aggregations,
                            size_t count, const struct ranked_row *row)
{
    for (size_t i = 0; i < aggregations[0].key_count; i++)
        print_key(printer, &row->keys[i]);
    for (size_t i = 0; i < count; i++) {
        if (aggregations[i].scale.kind == SCALE_NONE) {
            text_append_char(printer->out, ' ');
            print_decimal(printer->out, shown_value(&aggregations[i], row->totals[i]), true,
                          VALUE_WIDTH);
        } else {
            print_distribution(printer, &aggregations[i], row->totals[i]);
        }
    }
    text_append_char(printer->out, '\n');
}

/* Keys in narrow columns, which leave room for a bar on the same line. */
static void print_compact_keys(const struct printer *printer, const struct totals *totals,
                               const struct total *total)
{
    for (const struct value *key = total->keys; key < total->keys + totals->key_count; key++) {
        text_append_char(printer->out, ' ');
        if (key->kind == VALUE_INTEGER) {
            print_decimal(printer->out, key->number, key->is_signed, COMPACT_KEY_WIDTH);
        } else if (key->kind == VALUE_STRING || key->kind == VALUE_SYMBOL) {
            print_string(printer, key->bytes, key->size, COMPACT_KEY_WIDTH);
        } else {
            print_key(printer, key);
            text_repeat(printer->out, ' ', COMPACT_KEY_WIDTH + 1);
        }
    }
}

static void print_compact(const struct printer *printer, const struct totals *totals,
                          const struct ranking *ranking)
{
    int width = (int)totals->key_count * (COMPACT_KEY_WIDTH + 1);
    const char *label = width ? "key" : "";
    bool is_packed = totals->scale.kind != SCALE_NONE;
    struct bucket_range range = {0};
    struct bar_scale bars = {0};

    if (is_packed) {
        range = packed_range(totals);
        print_padded(printer->out, label, strlen(label), width);
        print_packed_heading(printer->out, totals, range);
    } else {
        for (size_t i = 0; i < totals->count; i++)
            bar_scale_add(&bars, totals->rows[i].value);
        print_bar_heading(printer->out, label, width);
    }
    for (size_t i = 0; i < ranking->count; i++) {
        const struct total *total = visit(printer, ranking, i)->totals[0];

        print_compact_keys(printer, totals, total);
        if (is_packed)
            print_packed(printer, totals, total, range);
        else
            print_bar(printer, &bars, total->value, totals->normal);
    }
    text_append_char(printer->out, '\n');
}

void print_totals(const struct printer *printer, const struct totals *aggregations, size_t count)
{
    const struct print_style *style = printer->style;
    struct arena arena = {0};
    struct ranking ranking = ranking_make(&arena, aggregations, count, style);
    bool is_compact =
        aggregations->scale.kind == SCALE_NONE ? style->has_histograms : style->is_packed;

    if (is_compact && count == 1 && ranking.count > 0)
        print_compact(printer, aggregations, &ranking);
    else
        for (size_t i = 0; i < ranking.count; i++)
            print_plain_row(printer, aggregations, count, visit(printer, &ranking, i));
    arena_close(&arena);
}

struct formatted_row {
    const struct printer *printer;
    const struct totals *aggregations;
    size_t count;
    const struct ranked_row *row;
};

/* Conversions beyond the last aggregation show the last one again. */
static void print_aggregated(void *context, const struct format_piece *piece, size_t index)
{
    const struct formatted_row *formatted = context;
    size_t at = MIN(index, formatted->count - 1);
    const struct totals *totals = &formatted->aggregations[at];
    const struct total *total = formatted->row->totals[at];
    struct value value = {
        .is_signed = true,
        .size = sizeof(int64_t),
        .number = shown_value(totals, total),
    };

    if (totals->scale.kind == SCALE_NONE)
        print_conversion(formatted->printer, piece, &value);
    else
        print_distribution(formatted->printer, totals, total);
}

void print_totals_formatted(const struct printer *printer, const struct format *format,
                            const struct totals *aggregations, size_t count)
{
    struct arena arena = {0};
    struct ranking ranking = ranking_make(&arena, aggregations, count, printer->style);
    struct formatted_row formatted = {printer, aggregations, count};
    struct format_arguments arguments = {
        .count = aggregations[0].key_count,
        .aggregation = print_aggregated,
        .context = &formatted,
    };

    for (size_t i = 0; i < ranking.count; i++) {
        formatted.row = visit(printer, &ranking, i);
        arguments.values = formatted.row->keys;
        print_formatted(printer, format, &arguments);
    }
    arena_close(&arena);
}

void json_value(struct json *json, const struct printer *printer, const char *name,
                const struct value *value)
{
    struct text text = {0};

    switch (value->kind) {
    case VALUE_INTEGER:
        if (value->is_signed)
            json_signed(json, name, (int64_t)value->number);
        else
            json_unsigned(json, name, value->number);
        break;
    case VALUE_BYTES:
        for (size_t i = 0; i < value->size; i++)
            text_printf(&text, "%02x", (unsigned char)value->bytes[i]);
        json_text(json, name, text_string(&text));
        break;
    case VALUE_STACK:
        printer->namer.stack(printer->namer.context, value->number, &text);
        json_begin_array(json, name);
        for (const char *line = text_string(&text); *line; line += strcspn(line, "\n") + 1)
            json_substring(json, NULL, line, strcspn(line, "\n"));
        json_end_array(json);
        break;
    default:
        json_substring(json, name, value->bytes, value->size);
    }
    text_close(&text);
}

static void json_buckets(struct json *json, const struct totals *totals, const struct total *total)
{
    json_begin_array(json, "buckets");
    for (size_t i = 0; i < total->bucket_count; i++) {
        json_begin_object(json, NULL);
        json_signed(json, "value", totals->scale.labels[total->buckets[i].index]);
        json_signed(json, "count", total->buckets[i].count / totals->normal);
        json_end_object(json);
    }
    json_end_array(json);
}

void json_totals(struct json *json, const struct printer *printer, const struct totals *totals)
{
    struct arena arena = {0};
    struct ranking ranking = ranking_make(&arena, totals, 1, printer->style);

    json_begin_object(json, NULL);
    json_text(json, "type", "aggregation");
    json_text(json, "name", totals->name);
    json_text(json, "function", totals->function);
    json_begin_array(json, "rows");
    for (size_t i = 0; i < ranking.count; i++) {
        const struct total *total = visit(printer, &ranking, i)->totals[0];

        json_begin_object(json, NULL);
        json_begin_array(json, "keys");
        for (size_t key = 0; key < totals->key_count; key++)
            json_value(json, printer, NULL, &total->keys[key]);
        json_end_array(json);
        if (totals->scale.kind == SCALE_NONE)
            json_signed(json, "value", total->value / totals->normal);
        else
            json_buckets(json, totals, total);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
    arena_close(&arena);
}
