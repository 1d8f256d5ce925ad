/* Reading a command line by tables of options, and writing its help from the same tables. */
#pragma once

#include "commands/command.h"

/* Options, and the struct that their offsets are into. Earlier tables hide later ones. */
struct option_table {
    const struct command_option *options; /* may be NULL */
    void *fields;
};

/* An option that was read. */
struct argument {
    const struct command_option *option;
    const char *value;
};

struct arguments {
    struct arena arena; /* owns the vectors, those in the tables' fields too */
    VECTOR(struct argument) in_order;
    struct strings operands;
    bool wants_help;
};

/* An option with this offset only appears in `in_order`. */
#define IN_ORDER SIZE_MAX

/* The targets, -x, --duration and the like; and -o. Both fill a struct session_settings. */
extern const struct command_option tracing_options[];
extern const struct command_option output_options[];

/* `words` ends with NULL. Options and operands may be mixed, and `--` ends the options. */
bool arguments_parse(struct arguments *arguments, char *const *words,
                     const struct option_table *tables, size_t table_count, struct error *error);

/* Refuses tracing options that contradict each other. */
bool arguments_check_session(const struct session_settings *settings, struct error *error);

void arguments_describe(const struct option_table *tables, size_t table_count, struct text *out);
