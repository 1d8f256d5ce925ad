/* See metrics.h. */
#include "export/metrics.h"

#include <ctype.h>
#include <string.h>

enum {
    MOST_SERIES = 1000,
    MOST_VALUES = 30000, /* in a family, which bounds the series of a wide histogram further */
    LONGEST_LABEL = 256,
};

static size_t width_of(const struct metrics *metrics)
{
    return metrics->is_histogram ? metrics->bound_count + 2 : 1;
}

static void write_line(struct metrics *metrics, const char *suffix, const char *labels,
                       const char *bound, double value)
{
    struct text *out = &metrics->text;

    text_printf(out, "%s%s", metrics->name, suffix);
    if (bound)
        text_printf(out, "{%s%sle=\"%s\"}", labels, *labels ? "," : "", bound);
    else if (*labels)
        text_printf(out, "{%s}", labels);
    text_printf(out, " %.16g\n", value);
}

static void write_histogram(struct metrics *metrics, const struct series *series,
                            const char *const *bounds)
{
    double count = 0;

    for (size_t i = 0; i <= metrics->bound_count; i++) {
        count += series->values[i];
        write_line(metrics, "_bucket", series->labels, bounds[i], count);
    }
    write_line(metrics, "_sum", series->labels, NULL, series->values[metrics->bound_count + 1]);
    write_line(metrics, "_count", series->labels, NULL, count);
}

static void end_family(struct metrics *metrics)
{
    const char **bounds = ARENA_ARRAY(&metrics->arena, const char *, metrics->bound_count + 1);

    for (size_t i = 0; i < metrics->bound_count; i++)
        bounds[i] = arena_format(&metrics->arena, "%.15g", metrics->bounds[i]);
    bounds[metrics->bound_count] = "+Inf";
    for (size_t i = 0; metrics->name && i < metrics->series.count; i++) {
        const struct series *series = &metrics->series.items[i];

        if (metrics->is_histogram)
            write_histogram(metrics, series, bounds);
        else
            write_line(metrics, "", series->labels, NULL, series->values[0]);
    }
    vector_close(&metrics->series);
    table_close(&metrics->series_by_labels);
    text_close(&metrics->labels);
    arena_close(&metrics->arena);
    *metrics = (struct metrics){metrics->text, metrics->families, metrics->overflow_count};
}

void metrics_begin(struct metrics *metrics, const char *name, const char *type, const char *help)
{
    void **is_taken = table_put_string(&metrics->families, name);

    end_family(metrics);
    if (*is_taken)
        return;
    *is_taken = metrics;
    metrics->name = arena_string(&metrics->arena, name);
    text_printf(&metrics->text, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

void metrics_begin_histogram(struct metrics *metrics, const char *name, const char *help,
                             const double *bounds, size_t count)
{
    metrics_begin(metrics, name, "histogram", help);
    metrics->is_histogram = true;
    metrics->bounds = arena_copy(&metrics->arena, bounds, count * sizeof(*bounds));
    metrics->bound_count = count;
}

/* Words in lower case, joined by single underscores, as "args[0]->userId" to args_0_user_id. */
static void append_label_name(struct text *out, const char *name)
{
    size_t start = out->length;

    for (const unsigned char *at = (const unsigned char *)name, *first = at; *at; at++) {
        if (!isalnum(*at))
            continue;
        if (out->length == start
                ? isdigit(*at)
                : at > first && (!isalnum(at[-1]) || (isupper(*at) && islower(at[-1]))))
            text_append_char(out, '_');
        text_append_char(out, (char)tolower(*at));
    }
    if (out->length == start)
        text_append_string(out, "key");
}

static bool is_taken(const struct text *labels, const char *name)
{
    size_t length = strlen(name);

    for (const char *at = text_string(labels); (at = strstr(at, name)); at++)
        if ((at == labels->bytes || at[-1] == ',') && string_starts_with(at + length, "=\""))
            return true;
    return string_equals(name, "le") || string_equals(name, "quantile") ||
           string_equals(name, "overflow");
}

void metrics_label(struct metrics *metrics, const char *name, const char *value)
{
    struct text *out = &metrics->labels;
    struct text word = {0};

    append_label_name(&word, name);
    while (is_taken(out, word.bytes))
        text_append_char(&word, '_');
    text_printf(out, "%s%s=\"", out->length ? "," : "", word.bytes);
    text_truncate(&word, 0);
    text_append_escaped(&word, value, strnlen(value, LONGEST_LABEL));
    for (const char *at = text_string(&word); *at; at++) {
        text_repeat(out, '\\', *at == '\\' || *at == '"');
        text_append_char(out, *at);
    }
    text_append_char(out, '"');
    text_close(&word);
}

double *metrics_series(struct metrics *metrics)
{
    const char *labels = text_string(&metrics->labels);

    if (metrics->series.count >= MIN((size_t)MOST_SERIES, MOST_VALUES / width_of(metrics)) &&
        !table_get_string(&metrics->series_by_labels, labels)) {
        labels = "overflow=\"true\"";
        metrics->overflow_count++;
    }

    void **values = table_put_string(&metrics->series_by_labels, labels);

    if (!*values) {
        *values = ARENA_ARRAY(&metrics->arena, double, width_of(metrics));
        vector_push(&metrics->series, {arena_string(&metrics->arena, labels), *values});
    }
    text_truncate(&metrics->labels, 0);
    return *values;
}

void metrics_single(struct metrics *metrics, const char *name, const char *type, const char *help,
                    double value)
{
    metrics_begin(metrics, name, type, help);
    *metrics_series(metrics) = value;
}

void metrics_finish(struct metrics *metrics, struct text *out)
{
    metrics_single(metrics, "sonde_overflowing_series", "gauge",
                   "Series past their family's limit, which are summed under overflow=\"true\".",
                   (double)metrics->overflow_count);
    end_family(metrics);
    table_close(&metrics->families);
    text_close(out);
    *out = metrics->text;
}
