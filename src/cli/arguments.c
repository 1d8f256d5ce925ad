/* Short options may be bundled, as in -qn. A long one takes its value after = or as a word. */
#include "cli/arguments.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <string.h>

#include "base/clock.h"
#include "base/nearest.h"
#include "base/units.h"

enum {
    HELP_COLUMN = 26,
};

#define SESSION(field) offsetof(struct session_settings, field)

const struct command_option tracing_options[] = {
    {"pid", 'p', OPTION_PIDS, SESSION(pids), "PID", "trace this process; may be repeated"},
    {"command", 'c', OPTION_STRINGS, SESSION(commands), "COMMAND",
     "run this command, and trace it from its start"},
    SELECTION_OPTIONS(struct session_settings),
    {NULL, 'x', OPTION_STRINGS, SESSION(options), "NAME[=VALUE]", "set an option of the engine"},
    {"duration", 0, OPTION_DURATION, SESSION(duration_ns), "TIME", "stop after this long: 30s, 5m"},
    {"listen", 0, OPTION_STRING, SESSION(listen), "[ADDRESS:]PORT",
     "serve metrics, profiles and the report over HTTP"},
    {"max-overhead", 0, OPTION_PERCENT, SESSION(max_overhead_percent), "PERCENT",
     "switch off probes that cost more than this"},
    {0},
};

const struct command_option output_options[] = {
    {"output", 'o', OPTION_STRING, SESSION(output_path), "FILE", "write to this file"},
    {0},
};

struct parser {
    struct arguments *arguments;
    char *const *next;
    const struct option_table *tables;
    size_t table_count;
    struct error *error;
};

struct found {
    const struct command_option *option;
    void *fields;
};

static bool exists(const struct command_option *option)
{
    return option && (option->name || option->letter);
}

/* By letter if `name` is NULL. */
static struct found find(const struct option_table *tables, size_t count, const char *name,
                         char letter)
{
    for (const struct option_table *table = tables; table < tables + count; table++)
        for (const struct command_option *option = table->options; exists(option); option++)
            if (name ? option->name && string_equals(option->name, name) : option->letter == letter)
                return (struct found){option, table->fields};
    return (struct found){0};
}

static bool parse_number(const char *word, uint64_t *number)
{
    char *end;

    errno = 0;
    *number = strtoull(word, &end, 10);
    return word[0] >= '0' && word[0] <= '9' && !*end && errno == 0;
}

static bool parse_percent(const char *word, double *percent)
{
    char *end;

    *percent = strtod(word, &end);
    return (!*end || string_equals(end, "%")) && *percent > 0 && *percent <= 100;
}

static bool parse_interval(const char *word, uint64_t *interval_ns)
{
    return units_parse_duration(word, "s", interval_ns) &&
           (*interval_ns >= NS_PER_MS || *interval_ns == 0);
}

/* Several at once, as pgrep and pidof print them. */
static bool parse_pids(struct arena *arena, const char *word, struct pids *pids)
{
    static const char separators[] = ", \n";
    size_t before = pids->count;
    uint64_t pid;

    while (*(word += strspn(word, separators))) {
        size_t length = strcspn(word, separators);

        if (!parse_number(arena_substring(arena, word, length), &pid) || pid == 0 || pid > INT_MAX)
            return false;
        vector_push_in(arena, pids, (pid_t)pid);
        word += length;
    }
    return pids->count > before;
}

/* NULL, or else what the value should have been. */
static const char *store(struct arena *arena, enum option_kind kind, void *field, const char *value)
{
    switch (kind) {
    case OPTION_FLAG:
        *(bool *)field = true;
        return NULL;
    case OPTION_STRING:
        *(const char **)field = value;
        return NULL;
    case OPTION_STRINGS:
        vector_push_in(arena, (struct strings *)field, value);
        return NULL;
    case OPTION_NUMBER:
        return parse_number(value, field) ? NULL : "a whole number";
    case OPTION_SIZE:
        return units_parse_size(value, field) ? NULL : "a size, such as 4096 or 64k";
    case OPTION_DURATION:
        return units_parse_duration(value, "s", field) ? NULL : "a time, such as 10ms or 5s";
    case OPTION_INTERVAL:
        return parse_interval(value, field) ? NULL : "a time of 1ms or more, such as 5s";
    case OPTION_PERCENT:
        return parse_percent(value, field) ? NULL : "a percentage above 0, up to 100";
    default:
        return parse_pids(arena, value, field) ? NULL : "a process id";
    }
}

static bool take(struct parser *parser, struct found found, const char *spelling, const char *value)
{
    const struct command_option *option = found.option;
    struct arguments *arguments = parser->arguments;

    if (option->kind == OPTION_FLAG && value)
        return error_set(parser->error, "%s takes no value", spelling);
    if (option->kind != OPTION_FLAG && !value && !*parser->next)
        return error_set(parser->error, "%s needs a value: %s", spelling, option->value_name);
    if (option->kind != OPTION_FLAG && !value)
        value = *parser->next++;
    vector_push_in(&arguments->arena, &arguments->in_order, (struct argument){option, value});
    if (option->offset == IN_ORDER)
        return true;

    const char *wanted =
        store(&arguments->arena, option->kind, (char *)found.fields + option->offset, value);

    if (!wanted)
        return true;
    error_set(parser->error, "%s takes %s, not '%s'", spelling, wanted, value);
    if (option->kind == OPTION_PIDS && value && isalpha((unsigned char)*value))
        error_fix(parser->error, "For every process of that name, type --name %s.", value);
    return false;
}

static bool refuse_long(const struct parser *parser, const char *name)
{
    struct nearest nearest = {0};

    for (size_t i = 0; i < parser->table_count; i++)
        for (const struct command_option *option = parser->tables[i].options; exists(option);
             option++)
            if (option->name)
                nearest_offer(&nearest, name, option->name, NULL);
    error_set(parser->error, "unknown option --%s", name);
    return nearest.count && error_fix(parser->error, "Did you mean --%s?", nearest.best[0].label);
}

static bool parse_long(struct parser *parser, const char *word)
{
    const char *equals = strchrnul(word, '=');
    const char *spelling =
        arena_substring(&parser->arguments->arena, word, (size_t)(equals - word));
    struct found found = find(parser->tables, parser->table_count, spelling + 2, 0);

    if (found.option)
        return take(parser, found, spelling, *equals ? equals + 1 : NULL);
    if (!string_equals(word, "--help"))
        return refuse_long(parser, spelling + 2);
    return parser->arguments->wants_help = true;
}

static bool parse_short(struct parser *parser, const char *word)
{
    for (const char *letter = word + 1; *letter; letter++) {
        struct found found = find(parser->tables, parser->table_count, NULL, *letter);
        char spelling[] = {'-', *letter, '\0'};

        if (!found.option && *letter == 'h')
            parser->arguments->wants_help = true;
        else if (!found.option)
            return error_set(parser->error, "unknown option %s", spelling);
        else if (found.option->kind != OPTION_FLAG)
            return take(parser, found, spelling, letter[1] ? letter + 1 : NULL);
        else
            take(parser, found, spelling, NULL);
    }
    return true;
}

/* What a word processor makes of - and --. */
static bool starts_with_long_dash(const char *word)
{
    return string_starts_with(word, "–") || string_starts_with(word, "—") ||
           string_starts_with(word, "−");
}

static bool parse_word(struct parser *parser, const char *word, bool is_operand)
{
    if (!is_operand && starts_with_long_dash(word)) {
        error_set(parser->error, "'%s' starts with the dash '%.3s', which is not a hyphen", word,
                  word);
        return error_fix(parser->error, "Type - or -- in its place.");
    }
    if (!is_operand && word[0] == '-' && word[1])
        return word[1] == '-' ? parse_long(parser, word) : parse_short(parser, word);
    vector_push_in(&parser->arguments->arena, &parser->arguments->operands, word);
    return true;
}

bool arguments_parse(struct arguments *arguments, char *const *words,
                     const struct option_table *tables, size_t table_count, struct error *error)
{
    struct parser parser = {arguments, words, tables, table_count, error};
    bool only_operands = false;

    while (*parser.next) {
        const char *word = *parser.next++;

        if (!only_operands && string_equals(word, "--"))
            only_operands = true;
        else if (!parse_word(&parser, word, only_operands))
            return false;
    }
    return true;
}

bool arguments_check_session(const struct session_settings *settings, struct error *error)
{
    const struct selection *selection = &settings->selection;
    const struct strings *lists[] = {&selection->names, &selection->units, &selection->cgroups,
                                     &selection->containers};

    /* As from a shell variable that is not set, which must not come to mean every process. */
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        vector_for_each(item, lists[i])
            if (!**item)
                return error_set(error, "--name, --unit, --cgroup and --container can't be empty");
    return !selection_is_given(selection) || settings->pids.count + settings->commands.count == 0 ||
           error_set(error, "give either -p and -c, or --name, --unit, --cgroup and --container");
}

static void describe(const struct command_option *option, struct text *out)
{
    size_t start = out->length;

    if (option->letter)
        text_printf(out, "  -%c%s", option->letter, option->name ? ", " : "");
    if (option->name)
        text_printf(out, "%s--%s", option->letter ? "" : "  ", option->name);
    if (option->kind != OPTION_FLAG)
        text_printf(out, " %s", option->value_name);
    text_printf(out, "%*s%s\n", (int)MAX(HELP_COLUMN - (long)(out->length - start), 2), "",
                option->help);
}

void arguments_describe(const struct option_table *tables, size_t table_count, struct text *out)
{
    for (size_t i = 0; i < table_count; i++)
        for (const struct command_option *option = tables[i].options; exists(option); option++)
            if (option->help &&
                find(tables, table_count, option->name, option->letter).option == option)
                describe(option, out);
}
