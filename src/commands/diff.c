/* sonde diff: what changed between two saved profiles, or two leak reports. */
#include <sys/stat.h>

#include "base/file.h"
#include "commands/command.h"
#include "report/saved_stacks.h"
#include "report/stack_report.h"
#include "report/stack_tables.h"

enum {
    MAX_FILE_BYTES = 1 << 30,
    MAX_PIPE_BYTES = 256 << 20,
    MAX_DEVICE_BYTES = 1 << 20,
};

struct settings {
    const char *sample_type;
    const char *flame_graph_path;
    uint64_t top;
    bool shows_lines;
    bool normalizes;
};

/* A file's size is known at once, but what has no end must be cut off before it costs much. */
static bool read_whole(const char *path, struct text *out, struct error *error)
{
    struct stat status = {0};

    stat(path, &status);

    bool is_file = S_ISREG(status.st_mode);
    size_t limit = is_file                    ? MAX_FILE_BYTES
                   : S_ISFIFO(status.st_mode) ? MAX_PIPE_BYTES
                                              : MAX_DEVICE_BYTES;

    if ((size_t)status.st_size <= limit && !file_read_up_to(path, limit, out, error))
        return false;
    if (MAX((size_t)status.st_size, out->length) <= limit)
        return true;
    error_set(error, "%s is larger than the limit of %zu MiB", path, limit >> 20);
    return error_fix(error, is_file ? "Of a series of reports only the last counts: keep that."
                                    : "Save it in a file, which may be larger.");
}

static bool load(const struct invocation *invocation, size_t operand, struct weighted_stacks *out,
                 struct error *error)
{
    const struct settings *settings = invocation->settings;
    const char *path = invocation->operands.items[operand];
    struct text contents = {0};
    bool was_read = read_whole(path, &contents, error);

    out->wanted_type = settings->sample_type;
    if (was_read && !saved_stacks_read(text_string(&contents), contents.length, out, error)) {
        was_read = error_prefix(error, "cannot compare %s", path);
        if (!error->fix[0])
            error_fix(error, "Save profiles with --folded, --json or --pprof, and leak "
                             "reports with --folded or --json.");
    }
    if (was_read && out->stacks.count == 0)
        notice(invocation->session.notifier, "%s holds no stacks", path);
    else if (was_read && out->caveat)
        notice(invocation->session.notifier, "%s: %s", path, out->caveat);
    text_close(&contents);
    return was_read;
}

/* Folded stacks with fractions take the unit of the other side, or give it theirs. */
static void share_unit(struct weighted_stacks *fractional, struct weighted_stacks *other)
{
    if (fractional->unit != WEIGHT_MILLIONTHS || other->unit == WEIGHT_MILLIONTHS)
        return;
    if (other->unit == WEIGHT_UNKNOWN && other->total < SAVED_MAX_TOTAL / WEIGHT_ONE) {
        weighted_stacks_scale(other, WEIGHT_ONE);
    } else {
        weighted_stacks_scale(fractional, 1.0L / WEIGHT_ONE);
        fractional->unit = other->unit;
    }
}

static bool check_sample_types(const struct invocation *invocation,
                               const struct weighted_stacks *before,
                               const struct weighted_stacks *after, struct error *error)
{
    const struct settings *settings = invocation->settings;
    const char *const *paths = invocation->operands.items;
    const char *type = after->sample_type ?: before->sample_type;

    if (settings->sample_type && !type)
        return error_set(error, "--sample-type is for pprof profiles, and neither file is one");
    if (before->sample_type && !string_equals(before->sample_type, type)) {
        error_set(error, "%s counts %s, but %s counts %s", paths[0], before->sample_type, paths[1],
                  type);
        return error_fix(error, "If they have a type in common, name it with --sample-type.");
    }
    if (!settings->sample_type && (before->has_other_types || after->has_other_types))
        notice(invocation->session.notifier, "comparing %s; --sample-type chooses another", type);
    return true;
}

static bool make_comparable(const struct invocation *invocation, struct weighted_stacks *before,
                            struct weighted_stacks *after, struct error *error)
{
    const struct settings *settings = invocation->settings;
    const char *const *paths = invocation->operands.items;

    share_unit(before, after);
    share_unit(after, before);
    if (before->unit && after->unit && before->unit != after->unit)
        return error_set(error, "%s counts %s, but %s counts %s", paths[0],
                         weight_unit_name(before->unit), paths[1], weight_unit_name(after->unit));
    after->unit = after->unit ? after->unit : before->unit;
    after->title = arena_format(&after->arena, "From %s to %s", paths[0], paths[1]);
    before->shows_lines = after->shows_lines = settings->shows_lines;

    if (settings->normalizes && before->total != 0) {
        weighted_stacks_scale(before, (double)after->total / (double)before->total);
    } else if (before->period_ns && after->period_ns && before->period_ns != after->period_ns) {
        notice(invocation->session.notifier, "%s is scaled to the sampling rate of %s", paths[0],
               paths[1]);
        weighted_stacks_scale(before, (double)before->period_ns / (double)after->period_ns);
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
    bool succeeded = load(invocation, 0, &before, error) && load(invocation, 1, &after, error) &&
                     check_sample_types(invocation, &before, &after, error) &&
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
    {"sample-type", 0, OPTION_STRING, FIELD(sample_type), "NAME",
     "which of a pprof profile's values to compare: alloc_space"},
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
