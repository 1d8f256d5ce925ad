/* One row for each option. */
#include "engine/options.h"

#include <stddef.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/nearest.h"
#include "base/units.h"

enum kind {
    KIND_FLAG,
    KIND_NUMBER, /* with the suffixes of a size */
    KIND_RATE,
    KIND_CHOICE,
    KIND_TEXT,
};

struct option {
    const char *name;
    enum kind kind;
    size_t offset; /* of a bool for a flag, else of a uint64_t; or NO_FIELD */
    bool is_dynamic;
    uint64_t least;
    uint64_t most;       /* 0 for no limit */
    const char *choices; /* separated by spaces */
};

#define FIELD(name) offsetof(struct options, name)
#define NO_FIELD SIZE_MAX
#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)

static const struct option table[] = {
    {"agghist", KIND_FLAG, FIELD(style.has_histograms), true},
    {"aggpack", KIND_FLAG, FIELD(style.is_packed), true},
    {"aggrate", KIND_RATE, FIELD(aggregation_period_ns), true},
    {"aggsize", KIND_NUMBER, FIELD(aggregation_size), false, 1, 64 * GIB},
    {"aggsortkey", KIND_FLAG, FIELD(style.sorts_by_key), true},
    {"aggsortkeypos", KIND_NUMBER, FIELD(style.sort_key_position), true},
    {"aggsortpos", KIND_NUMBER, FIELD(style.sort_position), true},
    {"aggsortrev", KIND_FLAG, FIELD(style.sorts_in_reverse), true},
    {"aggzoom", KIND_FLAG, FIELD(style.is_zoomed), true},
    {"bufpolicy", KIND_CHOICE, FIELD(buffer_policy), .choices = "switch fill ring"},
    {"bufsize", KIND_NUMBER, FIELD(buffer_size), false, 1, GIB},
    {"cpu", KIND_NUMBER, FIELD(cpu), false, 0, UINT16_MAX},
    {"destructive", KIND_FLAG, FIELD(allows_destructive)},
    {"dynvarsize", KIND_NUMBER, FIELD(dynamic_variable_size), false, 1, 64 * GIB},
    {"encoding", KIND_CHOICE, FIELD(style.encoding), true, .choices = "ascii utf8"},
    {"errtags", KIND_FLAG, FIELD(shows_error_tags)},
    {"fastprobes", KIND_FLAG, FIELD(uses_fast_probes)},
    {"flowindent", KIND_FLAG, FIELD(indents_flow), true},
    {"jstackframes", KIND_NUMBER, FIELD(ustack_frames), false, 1, UINT16_MAX},
    {"nobatch", KIND_FLAG, FIELD(forbids_batches)},
    {"nspec", KIND_NUMBER, FIELD(speculation_count), false, 0, UINT16_MAX},
    {"oformat", KIND_CHOICE, FIELD(output_format), .choices = "text json"},
    {"overrides", KIND_FLAG, FIELD(takes_overrides)},
    {"signatures", KIND_FLAG, FIELD(shows_signatures)},
    {"printsize", KIND_NUMBER, FIELD(print_size), true, 1},
    {"quiet", KIND_FLAG, FIELD(style.is_quiet), true},
    {"rawbytes", KIND_FLAG, FIELD(style.has_raw_bytes), true},
    {"rawstrings", KIND_FLAG, FIELD(style.has_raw_strings), true},
    {"scratchsize", KIND_NUMBER, FIELD(scratch_size), false, 0, MIB},
    {"specsize", KIND_NUMBER, FIELD(speculation_size), false, 8, GIB},
    {"stackframes", KIND_NUMBER, FIELD(stack_frames), false, 1, UINT16_MAX},
    {"stackindent", KIND_NUMBER, FIELD(style.stack_indent), true, 0, KIB},
    {"strsize", KIND_NUMBER, FIELD(string_size), false, 2, 32 * KIB},
    {"switchrate", KIND_RATE, FIELD(switch_period_ns), true},
    {"ustackframes", KIND_NUMBER, FIELD(ustack_frames), false, 1, UINT16_MAX},
    {"verbose", KIND_FLAG, FIELD(is_verbose)},
    {"verifierlog", KIND_FLAG, FIELD(shows_verifier_log)},
    {"zdefs", KIND_FLAG, FIELD(allows_no_match)},

    /* Read by providers. */
    {"libccalls", KIND_FLAG, NO_FIELD},
    {"fbt", KIND_CHOICE, NO_FIELD, .choices = "fentry kprobe"},

    /* They tune what sonde does not have, and are accepted so that existing scripts run. */
    {"aggpercpu", KIND_FLAG, NO_FIELD},
    {"bufresize", KIND_CHOICE, NO_FIELD, .choices = "auto manual"},
    {"cleanrate", KIND_RATE, NO_FIELD},
    {"droptags", KIND_FLAG, NO_FIELD},
    {"evaltime", KIND_CHOICE, NO_FIELD, .choices = "exec preinit postinit main"},
    {"grabanon", KIND_FLAG, NO_FIELD},
    {"jstackstrsize", KIND_NUMBER, NO_FIELD},
    {"lockmem", KIND_TEXT, NO_FIELD},
    {"mangled", KIND_FLAG, NO_FIELD},
    {"maxframes", KIND_NUMBER, NO_FIELD},
    {"noresolve", KIND_FLAG, NO_FIELD},
    {"pcapsize", KIND_NUMBER, NO_FIELD},
    {"quietresize", KIND_FLAG, NO_FIELD},
    {"statusrate", KIND_RATE, NO_FIELD, true},
    {"temporal", KIND_FLAG, NO_FIELD, true},
    {"useruid", KIND_NUMBER, NO_FIELD},
};

void options_open(struct options *options)
{
    *options = (struct options){
        .style.stack_indent = 14,
        .string_size = 256,
        .scratch_size = 4 * KIB,
        .speculation_count = 16,
        .speculation_size = 4 * MIB,
        .print_size = UINT32_MAX,
        .stack_frames = 20,
        .ustack_frames = 100,
        .cpu = ALL_CPUS,
        .switch_period_ns = 10 * NS_PER_MS,
        .aggregation_period_ns = NS_PER_SECOND,
    };
}

void options_close(struct options *options)
{
    table_close(&options->given);
    arena_close(&options->arena);
}

static bool find_word(const char *words, const char *word, uint64_t *index)
{
    for (*index = 0; *words; ++*index) {
        size_t length = strcspn(words, " ");

        if (length == strlen(word) && strncasecmp(words, word, length) == 0)
            return true;
        words += length + (words[length] == ' ');
    }
    return false;
}

static bool parse(const struct option *option, const char *value, uint64_t *number)
{
    switch (option->kind) {
    case KIND_FLAG:
        if (!find_word("no yes disable enable disabled enabled false true off on unset set 0 1",
                       value[0] ? value : "yes", number))
            return false;
        *number %= 2;
        return true;
    case KIND_NUMBER:
        return units_parse_size(value, number) && *number >= option->least &&
               (option->most == 0 || *number <= option->most);
    case KIND_RATE:
        return units_parse_duration(value, "hz", number) && *number > 0;
    case KIND_CHOICE:
        return find_word(option->choices, value, number);
    default:
        return true;
    }
}

static bool refuse_value(const struct option *option, struct error *error)
{
    error_set(error, "Invalid value for specified option");
    if (option->kind == KIND_FLAG)
        return error_fix(error, "%s takes no value, or yes or no.", option->name);
    if (option->kind == KIND_RATE)
        return error_fix(error, "%s takes a rate or a period: 10hz, 100ms.", option->name);
    if (option->kind == KIND_CHOICE)
        return error_fix(error, "%s takes one of: %s.", option->name, option->choices);
    return error_fix(error, "%s takes a number from %lu to %lu, such as 512 or 4k.", option->name,
                     option->least, option->most ? option->most : INT64_MAX);
}

static bool refuse_name(const char *name, struct error *error)
{
    struct nearest nearest = {0};
    struct text names = {0};

    for (size_t i = 0; i < COUNT_OF(table); i++)
        nearest_offer(&nearest, name, table[i].name, NULL);
    nearest_append(&nearest, ", ", &names);
    error_set(error, "Invalid option name");
    if (names.length)
        error_fix(error, "The nearest names are: %s.", names.bytes);
    text_close(&names);
    return false;
}

bool options_set(struct options *options, const char *name, const char *value, struct error *error)
{
    const struct option *option = table;
    uint64_t number = 0;

    while (option < table + COUNT_OF(table) && !string_equals(option->name, name))
        option++;
    if (option == table + COUNT_OF(table))
        return refuse_name(name, error);
    if (options->is_tracing && !option->is_dynamic)
        return error_set(error, "Operation illegal when tracing is active");
    value = value ? value : "";
    if (!parse(option, value, &number))
        return refuse_value(option, error);

    if (option->offset != NO_FIELD && option->kind == KIND_FLAG)
        *(bool *)((char *)options + option->offset) = number;
    else if (option->offset != NO_FIELD)
        *(uint64_t *)((char *)options + option->offset) = number;
    /* setopt() may be called without end, and nothing reads back what it sets. */
    if (!options->is_tracing)
        *table_put_string(&options->given, name) =
            option->kind == KIND_FLAG && !number ? NULL : arena_string(&options->arena, value);
    return true;
}

const char *options_given(const struct options *options, const char *name)
{
    return table_get_string(&options->given, name);
}
