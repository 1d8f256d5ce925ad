/* A function counts once in a stack, however often it recurs there. */
#include "report/stack_tables.h"

#include <stdio.h>
#include <string.h>

enum side {
    AFTER, /* or the only one */
    BEFORE,
    SIDES,
};

struct row {
    const char *label;
    uint64_t own[SIDES];
    uint64_t total[SIDES];
    const struct weighted_frame *busiest; /* of its frames, which differ in their lines */
    uint64_t busiest_weight;
    const struct weighted_stack *counted_in;
    struct row *caller; /* in the heaviest stack that it is in; or NULL */
    uint64_t caller_weight;
    bool hands_on; /* nearly all of its weight, to a function that has hardly any of its own */
    bool is_dull;
    bool is_shown;
};

struct summary {
    VECTOR(struct row *) rows;
    struct table by_label;
    struct arena arena;
};

static struct row *row_of(struct summary *summary, const struct weighted_stacks *stacks,
                          uint32_t frame)
{
    struct text label = {0};

    weighted_stacks_label(stacks, frame, &label);

    void **known = table_put_string(&summary->by_label, text_string(&label));

    if (!*known) {
        struct row *row = ARENA_NEW(&summary->arena, struct row);

        row->label = arena_string(&summary->arena, text_string(&label));
        row->busiest = &stacks->frames.items[frame];
        vector_push_in(&summary->arena, &summary->rows, row);
        *known = row;
    }
    text_close(&label);
    return *known;
}

static void sum_up(struct summary *summary, const struct weighted_stacks *stacks, enum side side)
{
    struct row **rows = ARENA_ARRAY(&summary->arena, struct row *, stacks->frames.count + 1);
    uint64_t *weights = ARENA_ARRAY(&summary->arena, uint64_t, stacks->frames.count + 1);

    for (uint32_t frame = 0; frame < stacks->frames.count; frame++)
        rows[frame] = row_of(summary, stacks, frame);
    for (size_t i = 0; i < stacks->stacks.count; i++) {
        const struct weighted_stack *stack = &stacks->stacks.items[i];

        rows[stack->frames[0]]->own[side] += stack->weight;
        for (size_t depth = 0; depth < stack->count; depth++) {
            uint32_t frame = stack->frames[depth];
            struct row *row = rows[frame];

            if (row->counted_in == stack)
                continue;
            row->counted_in = stack;
            row->total[side] += stack->weight;
            if (stack->weight > row->caller_weight) {
                row->caller_weight = stack->weight;
                row->caller = depth + 1 < stack->count ? rows[stack->frames[depth + 1]] : NULL;
            }
            weights[frame] += stack->weight;
            if (weights[frame] > row->busiest_weight) {
                row->busiest_weight = weights[frame];
                row->busiest = &stacks->frames.items[frame];
            }
        }
    }
}

static void close_summary(struct summary *summary)
{
    table_close(&summary->by_label);
    arena_close(&summary->arena);
}

static uint64_t distance(const uint64_t weights[SIDES])
{
    return MAX(weights[AFTER], weights[BEFORE]) - MIN(weights[AFTER], weights[BEFORE]);
}

/* With one profile, nothing was there before, so these sort by weight. */
static int compare_totals(const void *left, const void *right)
{
    const struct row *a = *(struct row *const *)left;
    const struct row *b = *(struct row *const *)right;

    return ORDER(distance(b->total), distance(a->total)) ?: strcmp(a->label, b->label);
}

static int compare_own(const void *left, const void *right)
{
    const struct row *a = *(struct row *const *)left;
    const struct row *b = *(struct row *const *)right;

    return ORDER(distance(b->own), distance(a->own)) ?: compare_totals(left, right);
}

static bool is_group(const struct row *row)
{
    return row->busiest->kind == STACK_GROUP;
}

static bool is_near(uint64_t a, uint64_t b)
{
    return MAX(a, b) - MIN(a, b) <= MAX(a, b) / 20;
}

static bool only_calls(const struct row *row)
{
    return is_near(row->total[AFTER] - row->own[AFTER], row->total[AFTER]);
}

/* Of a chain of calls that all carry the same weight, such as start-up code, the ends say all. */
static void mark_dull_rows(struct summary *summary)
{
    vector_for_each(row, &summary->rows) {
        struct row *caller = (*row)->caller;

        if (caller && only_calls(*row) && is_near(caller->total[AFTER], (*row)->total[AFTER]))
            caller->hands_on = true;
    }
    vector_for_each(row, &summary->rows) {
        const struct row *caller = (*row)->caller;

        (*row)->is_dull = (*row)->hands_on && only_calls(*row) && (!caller || caller->hands_on);
    }
}

static void show_first(struct summary *summary, size_t top)
{
    vector_for_each(row, &summary->rows) {
        if (top > 0 && !is_group(*row) && !(*row)->is_dull &&
            (distance((*row)->total) || distance((*row)->own))) {
            (*row)->is_shown = true;
            top--;
        }
    }
}

static void choose_rows(struct summary *summary, size_t top)
{
    vector_sort(&summary->rows, compare_totals);
    show_first(summary, top);
    vector_sort(&summary->rows, compare_own);
    show_first(summary, top);
}

static double percent(uint64_t part, uint64_t whole)
{
    return whole ? 100.0 * (double)part / (double)whole : 0;
}

static const char *weight_heading(enum weight_unit unit)
{
    return unit == WEIGHT_SAMPLES ? "SAMPLES" : unit == WEIGHT_MICROSECONDS ? "TIME" : "SIZE";
}

static void append_place(const struct weighted_frame *frame, struct text *out)
{
    if (frame->file && frame->line)
        text_printf(out, "  %s:%u", frame->file, frame->line);
    else if (frame->module && !strstr(frame->function, frame->module))
        text_printf(out, frame->module[0] == '[' ? "  %s" : "  [%s]", frame->module);
    text_append_char(out, '\n');
}

void stack_table_write(const struct weighted_stacks *stacks, size_t top, struct text *out)
{
    struct summary summary = {0};

    sum_up(&summary, stacks, AFTER);
    mark_dull_rows(&summary);
    choose_rows(&summary, top);
    text_printf(out, "%7s %7s %9s  %s\n", "SELF", "TOTAL", weight_heading(stacks->unit),
                "FUNCTION, AND ITS BUSIEST LINE");
    for (size_t i = 0; i < summary.rows.count; i++) {
        const struct row *row = summary.rows.items[i];

        if (!row->is_shown)
            continue;
        text_printf(out, "%6.1f%% %6.1f%% %9s  %s", percent(row->own[AFTER], stacks->total),
                    percent(row->total[AFTER], stacks->total),
                    weight_format(stacks->unit, row->total[AFTER]).string, row->busiest->function);
        append_place(row->busiest, out);
    }
    close_summary(&summary);
}

void stack_table_write_groups(const struct weighted_stacks *stacks, size_t top, struct text *out)
{
    struct summary summary = {0};
    size_t shown = 0;

    sum_up(&summary, stacks, AFTER);
    vector_sort(&summary.rows, compare_totals);
    for (size_t i = 0; i < summary.rows.count && shown < top; i++) {
        const struct row *row = summary.rows.items[i];

        if (!is_group(row))
            continue;
        if (shown++ == 0)
            text_printf(out, "%7s %9s  GROUP\n", "TOTAL", weight_heading(stacks->unit));
        text_printf(out, "%6.1f%% %9s  %s\n", percent(row->total[AFTER], stacks->total),
                    weight_format(stacks->unit, row->total[AFTER]).string, row->label);
    }
    text_append_string(out, shown > 0 ? "\n" : "");
    close_summary(&summary);
}

static int compare_stacks(const void *left, const void *right)
{
    return ORDER(((const struct weighted_stack *)right)->weight,
                 ((const struct weighted_stack *)left)->weight);
}

void stack_table_write_stacks(const struct weighted_stacks *stacks, size_t top, struct text *out)
{
    VECTOR(struct weighted_stack) sorted = {0};

    for (size_t i = 0; i < stacks->stacks.count; i++)
        vector_push(&sorted, stacks->stacks.items[i]);
    vector_sort(&sorted, compare_stacks);
    for (size_t i = 0; i < MIN(top, sorted.count); i++) {
        const struct weighted_stack *stack = &sorted.items[i];

        text_printf(out, "%s%s (%.1f%%) in:\n", i > 0 ? "\n" : "",
                    weight_format(stacks->unit, stack->weight).string,
                    percent(stack->weight, stacks->total));
        for (size_t depth = 0; depth < stack->count; depth++) {
            const struct weighted_frame *frame = &stacks->frames.items[stack->frames[depth]];

            text_printf(out, "    %s", frame->function);
            append_place(frame, out);
        }
    }
    vector_close(&sorted);
}

static struct units_label format_change(enum weight_unit unit, const uint64_t weights[SIDES])
{
    struct units_label label = {"0"};

    if (distance(weights) != 0)
        snprintf(label.string, sizeof(label.string), "%c%.22s",
                 weights[AFTER] > weights[BEFORE] ? '+' : '-',
                 weight_format(unit, distance(weights)).string);
    return label;
}

static void write_overall_change(enum weight_unit unit, const uint64_t totals[SIDES],
                                 struct text *out)
{
    text_printf(out, "%s%s before, %s after: %s", weight_format(unit, totals[BEFORE]).string,
                unit == WEIGHT_SAMPLES ? " samples" : "", weight_format(unit, totals[AFTER]).string,
                format_change(unit, totals).string);
    if (totals[BEFORE] != 0)
        text_printf(out, " (%+.1f%%)", percent(totals[AFTER], totals[BEFORE]) - 100);
    text_append_string(out, "\n\n");
}

void stack_table_write_changes(const struct weighted_stacks *before,
                               const struct weighted_stacks *after, size_t top, struct text *out)
{
    const uint64_t totals[SIDES] = {[BEFORE] = before->total, [AFTER] = after->total};
    enum weight_unit unit = after->unit;
    struct summary summary = {0};
    size_t shown = 0;

    sum_up(&summary, before, BEFORE);
    sum_up(&summary, after, AFTER);
    choose_rows(&summary, top);
    write_overall_change(unit, totals, out);
    for (size_t i = 0; i < summary.rows.count; i++) {
        const struct row *row = summary.rows.items[i];

        if (!row->is_shown)
            continue;
        if (shown++ == 0)
            text_printf(out, "%10s %10s %10s %10s  %16s  FUNCTION\n", "SELF", "TOTAL", "BEFORE",
                        "AFTER", "SHARE");
        text_printf(out, "%10s %10s %10s %10s  %5.1f%% -> %5.1f%%  %s\n",
                    format_change(unit, row->own).string, format_change(unit, row->total).string,
                    weight_format(unit, row->total[BEFORE]).string,
                    weight_format(unit, row->total[AFTER]).string,
                    percent(row->total[BEFORE], totals[BEFORE]),
                    percent(row->total[AFTER], totals[AFTER]), row->label);
    }
    if (shown == 0)
        text_append_string(out, "No function has changed.\n");
    close_summary(&summary);
}
