/*
 * One run of the engine. The dtrace command line and the ready commands are all built on this:
 *
 *     session_open      starts the -c children and holds them, finds the -p processes
 *     session_compile   parses a script, matches its probes and checks it (may be left out)
 *     session_start     loads and attaches, and fires BEGIN; the children are still held
 *     session_run       lets them run, consumes until the end, fires END, detaches
 *     session_close
 *
 * Between any two a command may do its own work. Totals, maps and stacks last until the close.
 * Without a script no provider starts, and no privilege is needed until a program is loaded.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "abi/programs.h"
#include "base/error.h"
#include "base/notice.h"
#include "base/vector.h"
#include "dlang/script.h"
#include "process/selection.h"
#include "providers/host.h"
#include "providers/provider.h"
#include "report/value.h"

struct metrics;
struct options;
struct process;
struct session;

struct pids {
    VECTOR_OF(pid_t);
};

/* What a run waits for. Which descendants are found is up to follower_widen. */
enum session_following {
    FOLLOWING_TARGETS, /* it ends with them */
    FOLLOWING_WORKERS, /* with their last worker, and a description of $target means workers too */
    FOLLOWING_FAMILY,  /* it ends with the last related process, so it outlasts daemon() */
    FOLLOWING_HELD, /* the same, and commands are followed with HOLD_FOREVER and get time to end */
};

/* What the session borrows until it is closed. A zeroed field means none, or the default. */
struct session_settings {
    struct strings commands;    /* -c */
    struct pids pids;           /* -p */
    struct selection selection; /* in place of those two. The run does not end with its targets */
    struct strings options;     /* "name" or "name=value", as for -x */
    const char *output_path;    /* -o, in place of standard output */
    const char *listen;         /* "[ADDRESS:]PORT" */
    bool appends_output;
    bool owns_output; /* so commands write their own to standard error */
    uint64_t duration_ns;
    double max_overhead_percent;
    enum session_following following;
    bool is_listing;
    bool expects_timing; /* of calls, by uprobes. What that needs is prepared from the start */
    bool tells_exits;    /* "pid N has exited", unless it is quiet */
    const struct notifier *notifier;

    /* If given, session_close sets it if output was lost, and else leaves it alone. */
    struct error *output_error;
};

struct session_source {
    const char *text; /* or else */
    const char *path;
    enum description_form form;
};

struct session_script {
    const struct session_source *sources;
    size_t source_count;
    struct strings arguments; /* $0, $1 and so on */
    const struct extra_subroutine *subroutines;
    size_t subroutine_count;
};

/* What one clause recorded in one firing. It lasts for the call only. */
struct session_record {
    const struct probe *probe;
    unsigned clause; /* counts the script's clauses from 0 */
    unsigned cpu;
    uint64_t timestamp;
    const struct value *values; /* of its trace(), printf(), ustack() and so on, in order */
    size_t value_count;
};

/* What a command serves under --listen. The first two are required. They only read. */
struct session_pages {
    bool (*metrics)(void *context, struct metrics *, struct error *);
    bool (*report)(void *context, struct text *out, struct error *); /* plain text */
    bool (*flame_graph)(void *context, struct text *out, struct error *);
    bool (*heap)(void *context, struct text *out, struct error *);

    /* Each profile that has begun is ended, before session_run returns. NULL on failure. */
    void *(*begin_profile)(void *context, struct error *);
    bool (*end_profile)(void *context, void *profile, struct text *out, struct error *);
};

/*
 * Before compiling: the script will have only timer probes, which fire at most 2000 times a second
 * in all, and no records. So the session needs small buffers, and may sleep longer.
 */
void session_expect_slow_timers(struct session *session);

/* There will be no records and few keys, and no new process needs probes at once. */
void session_expect_little(struct session *session);

/* Further, agents do all the work, so the machine's forks and exits need not wake the session. */
void session_allow_dozing(struct session *session);

/* All are optional. One that returns false has set the error, and ends the run. */
struct session_hooks {
    void *context;

    /* Gets the records in time order. With it, the session prints no record. */
    bool (*record)(void *context, const struct session_record *, struct error *);

    /* Hears of each fault, which the session then does not report. */
    void (*fault)(void *context, const char *what);

    /* On every turn of the loop: at once when a watched descriptor is readable, else within 0.1 s.
     */
    bool (*turn)(void *context, struct error *);

    uint64_t interval_ns;
    bool (*interval)(void *context, struct error *);

    /* At the start, and when a provider has found more: after attaching, before providers start. */
    bool (*probes_changed)(void *context, struct error *);

    /* When tracing is to end, while the probes are still attached. */
    bool (*ending)(void *context, struct error *);

    const struct session_pages *pages; /* without them, the script's aggregations are served */
};

/* From here on SIGINT, SIGTERM and SIGHUP end the run instead of the process. */
struct session *session_open(const struct session_settings *settings, struct error *error);

/*
 * Before session_start: lets the commands run until a process of theirs has a new program, and
 * holds it there. NULL if the run is over first. `reminder` is told once, if it takes long.
 */
struct process *session_await_program(struct session *session, const char *reminder);

/* The same for a selection: waits a moment for more processes. False if the run is over. */
bool session_await_selected(struct session *session);

bool session_compile(struct session *session, const struct session_script *script,
                     struct error *error);
bool session_compile_text(struct session *session, const char *text, struct error *error);

/* `hooks` may be NULL, and is copied. */
bool session_start(struct session *session, const struct session_hooks *hooks, struct error *error);

/* Has providers look for news, and attaches what is new. False is a failure, which ends the run. */
bool session_refresh(struct session *session);

/* Ends on exit(), a signal, the duration, or when every target has exited. */
bool session_run(struct session *session, struct error *error);
void session_stop(struct session *session); /* from a hook: this turn is the last */

/* For a session without a script, once no target depends on sonde: see elf/debuginfod.h. */
void session_await_debug_files(struct session *session);

/* Ends the -c children that are still running. Accepts NULL. */
void session_close(struct session *session);

/* Sets an option as -x does. Those that shape programs must come before session_compile. */
bool session_set_option(struct session *session, const char *name, const char *value,
                        struct error *error);

/* The options as they stand, pragmas included (engine/options.h). */
const struct options *session_options(const struct session *session);

/* The targets and their exit statuses, processes, stacks, maps by name, watching descriptors. */
struct host *session_host(struct session *session);

/* Appends the probes that a description matches. None is an error that lists the nearest. */
bool session_match(struct session *session, const char *description, struct probes *out,
                   struct error *error);

/* The same, but none is no error if some may appear later. Both work before session_compile. */
bool session_match_or_wait(struct session *session, const char *description, struct probes *out,
                           struct error *error);

/* What the provider's functions take as `self`. */
void *session_provider_self(struct session *session, const struct provider *provider);

/* Calls the provider's `time` (providers/provider.h). NULL on failure, or if it has none. */
struct timing_function *session_time_probe(struct session *session, struct probe *entry,
                                           struct error *error);

/*
 * The error that each description of the script would be, if it did not wait for a library or a
 * class to be loaded; NULL past the last. One that has come to match is no longer among them.
 */
const struct error *session_awaited(const struct session *session, size_t index);

/* Calls the provider's `list_overrides`, if it has one. */
void session_list_overrides(struct session *session, const struct probe *probe, struct arena *arena,
                            struct strings *out);

/* How many probes the clauses of one of the script's sources are on. */
size_t session_match_count(const struct session *session, size_t source_index);
bool session_has_clauses(const struct session *session);

/*
 * Everything that @name has gathered up to now, in no order. `arena` owns the result, whose
 * strings are valid until the totals are next cleared.
 */
bool session_totals(struct session *session, const char *name, struct arena *arena,
                    struct totals *out, struct error *error);

/* Forgets what session_totals last returned for @name. Later updates are not lost. */
void session_clear_totals(struct session *session, const char *name);

/* Prints the aggregations that the script has not printed itself, as dtrace does at its end. */
bool session_print_aggregations(struct session *session, struct error *error);

/* Writes to -o or standard output, in order with the records. A closed output ends the run. */
void session_write(struct session *session, const char *bytes, size_t length);
size_t session_backlog(const struct session *session); /* bytes that wait for the reader */

/* The argument of the script's exit(), or 0. */
int session_exit_status(const struct session *session);
