/* sonde diff: what changed between two saved profiles, or two leak reports. */
#include <math.h>

#include "base/file.h"
#include "commands/command.h"
#include "report/stack_report.h"
#include "report/stack_tables.h"

struct settings {
    const char *flame_graph_path;
    uint64_t top;
    bool shows_lines;
    bool normalizes;
};

static bool load(const char *path, struct weighted_stacks *out, struct error *error)
{
    struct text contents = {0};
    bool was_read = file_read(path, &contents, error);

    if (was_read && !saved_stacks_read(text_string(&contents), contents.length, out, error)) {
        error_prefix(error, "cannot compare %s", path);
        was_read = error_fix(error, "Save profiles with --folded, --json or --pprof, and leak "
                                    "reports with --folded or --json.");
    }
    text_close(&contents);
    return was_read;
}

static void scale(struct weighted_stacks *stacks, double factor)
{
    double exact = 0;

    /* Rounding the running sum keeps many light stacks from all rounding the same way. */
    stacks->total = 0;
    vector_for_each(stack, &stacks->stacks) {
        exact += (double)stack->weight * factor;
        stack->weight = (uint64_t)llround(exact) - stacks->total;
        stacks->total += stack->weight;
    }
}

static bool make_comparable(const struct invocation *invocation, struct weighted_stacks *before,
                            struct weighted_stacks *after, struct error *error)
{
    const struct settings *settings = invocation->settings;
    const char *const *paths = invocation->operands.items;

    if (before->unit && after->unit && before->unit != after->unit)
        return error_set(error, "%s counts %s, but %s counts %s", paths[0],
                         weight_unit_name(before->unit), paths[1], weight_unit_name(after->unit));
    after->unit = after->unit ? after->unit : before->unit;
    after->title = arena_format(&after->arena, "From %s to %s", paths[0], paths[1]);
    before->shows_lines = after->shows_lines = settings->shows_lines;

    if (settings->normalizes && before->total != 0) {
        scale(before, (double)after->total / (double)before->total);
    } else if (before->period_ns && after->period_ns && before->period_ns != after->period_ns) {
        notice(invocation->session.notifier, "%s is scaled to the sampling rate of %s", paths[0],
               paths[1]);
        scale(before, (double)before->period_ns / (double)after->period_ns);
    }
    return true;
}

static bool report(const struct invocation *invocation, const struct weighted_stacks *before,
                   const struct weighted_stacks *after, struct error *error)
{
    const struct settings *settings = invocation->settings;
    struct text text = {0};
    bool was_written;

    if (settings->flame_graph_path) {
        flame_graph_write(after, before, &text);
        was_written = stack_report_save(settings->flame_graph_path, &text, error);
    } else {
        stack_table_write_changes(before, after, settings->top, &text);
        was_written = command_write(invocation, &text, error);
    }
    text_close(&text);
    return was_written;
}

static bool run(struct invocation *invocation, struct error *error)
{
    if (invocation->operands.count != 2)
        return command_misused(invocation, error, "diff takes two files: before and after");

    struct weighted_stacks before = {0};
    struct weighted_stacks after = {0};
    bool succeeded = load(invocation->operands.items[0], &before, error) &&
                     load(invocation->operands.items[1], &after, error) &&
                     make_comparable(invocation, &before, &after, error) &&
                     report(invocation, &before, &after, error);

    weighted_stacks_close(&before);
    weighted_stacks_close(&after);
    return succeeded;
}

#define FIELD(name) offsetof(struct settings, name)

static const struct command_option options[] = {
    {"flamegraph", 0, OPTION_STRING, FIELD(flame_graph_path), "FILE",
     "write a flame graph page, coloured by change, in place of the table"},
    {"normalize", 0, OPTION_FLAG, FIELD(normalizes), NULL,
     "scale BEFORE to the total of AFTER, for runs of unequal length"},
    {"lines", 0, OPTION_FLAG, FIELD(shows_lines), NULL, "compare lines rather than functions"},
    {"top", 0, OPTION_NUMBER, FIELD(top), "N", "show the N largest changes (default 20)"},
    {0},
};

const struct command diff_command = {
    .name = "diff",
    .summary = "compare two saved profiles or leak reports",
    .operands = "BEFORE AFTER",
    .details = "The files hold folded stacks, pprof, or the JSON of profile or leaks.\n"
               "\n"
               "Examples:\n"
               "  sonde diff old.pprof new.pprof\n"
               "  sonde diff --flamegraph change.html monday.json tuesday.json\n",
    .options = options,
    .settings_size = sizeof(struct settings),
    .defaults = &(const struct settings){.top = 20},
    .run = run,
};
