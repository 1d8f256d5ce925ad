/*
 * A ready command, such as `sonde latency`. It lists its options in a table, from which they are
 * parsed into its own settings and its --help is written.
 *
 *     static const struct command_option options[] = {
 *         {"top", 0, OPTION_NUMBER, offsetof(struct settings, top), "N", "show N stacks"},
 *         {0},
 *     };
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"
#include "base/text.h"
#include "base/vector.h"
#include "engine/session.h"

enum exit_status {
    STATUS_SUCCESS = 0,
    STATUS_FAILURE = 1,
    STATUS_USAGE = 2,
};

/* Each says what type its field has. */
enum option_kind {
    OPTION_FLAG,     /* bool */
    OPTION_STRING,   /* const char * */
    OPTION_STRINGS,  /* struct strings; may be repeated */
    OPTION_NUMBER,   /* uint64_t */
    OPTION_SIZE,     /* uint64_t bytes: 64k */
    OPTION_DURATION, /* uint64_t nanoseconds: 10ms; a bare number is seconds */
    OPTION_INTERVAL, /* the same, of something that repeats: 1ms or more, or 0 for never */
    OPTION_PERCENT,  /* double */
    OPTION_PIDS,     /* struct pids; may be repeated */
};

struct command_option {
    const char *name; /* without the dashes; may be NULL if there is a letter */
    char letter;      /* or 0 */
    enum option_kind kind;
    size_t offset;          /* of its field */
    const char *value_name; /* for --help */
    const char *help;
};

/* The rows for a struct that has a `selection`. */
// clang-format off
#define SELECTION_OPTIONS(type)                                                                   \
    {"name", 0, OPTION_STRINGS, offsetof(type, selection.names), "GLOB",                          \
     "every process of this name, main class or jar"},                                            \
    {"unit", 0, OPTION_STRINGS, offsetof(type, selection.units), "UNIT",                          \
     "every process of this systemd unit"},                                                       \
    {"cgroup", 0, OPTION_STRINGS, offsetof(type, selection.cgroups), "PATH",                      \
     "every process in this cgroup, or below it"},                                                \
    {"container", 0, OPTION_STRINGS, offsetof(type, selection.containers), "NAME",                \
     "every process in this container; or its id's start"}
// clang-format on

struct invocation {
    /* From the shared options (cli/arguments.h). Has the notifier. */
    struct session_settings session;
    void *settings; /* the command's own: its defaults, and then its options */
    struct strings operands;
    int status; /* to exit with. If run fails and leaves it 0, it is STATUS_FAILURE. */
};

struct command {
    const char *name;
    const char *summary;  /* one line for `sonde --help` */
    const char *operands; /* for the usage line: "FUNCTION..."; if NULL, none are accepted */
    const char *details;  /* the end of --help: whole lines, with examples */

    bool traces;                          /* takes the shared options; otherwise only -o */
    const struct command_option *options; /* ends with a zeroed row; they hide shared ones */
    size_t settings_size;
    const void *defaults; /* NULL for zeroes */

    bool (*run)(struct invocation *, struct error *);
};

/* Ends with NULL. */
extern const struct command *const commands[];

/* For `return command_misused(...)`: sets the error and STATUS_USAGE. */
bool command_misused(struct invocation *invocation, struct error *error, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Writes a report to -o or standard output, for a command that has no session. */
bool command_write(const struct invocation *invocation, const struct text *text,
                   struct error *error);
