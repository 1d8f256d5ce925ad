/*
 * sonde latency. Each name becomes a probe description (subject.c). Its calls are timed by an agent
 * in the process where totals are all that is wanted (timers.c), and otherwise by a D script
 * (script.c), whose aggregations and records come back through collect.c. Both fill the same rows
 * (rows.c), from which the reports are written. With --slower-than the two share the work: an agent
 * counts the fast calls, and leaves the slow ones to the script (abi/timing_deferral.h).
 */
#pragma once

#include "abi/timing_deferral.h"
#include "base/table.h"
#include "commands/command.h"
#include "commands/questions.h"
#include "engine/thread_views.h"
#include "languages/language.h"
#include "languages/thread_names.h"

#define LATENCY_OTHER_ROW "(other)" /* the key of the calls whose own came past --rows */

enum {
    LATENCY_SAMPLES_PER_SECOND = 997, /* for --callees; a prime, to stay out of step with timers */
    LATENCY_STRING_BYTES = 256,       /* D's own strsize */
    LATENCY_LONG_STRING_BYTES = 1024,
};

struct latency_settings {
    uint64_t interval_ns;
    uint64_t slower_than_ns;
    const char *uri;
    struct strings by, show, conditions, parameters;
    uint64_t most_rows;
    bool asks[QUESTIONS];
    const char *questions_path;
    bool by_uri;
    bool events;
    bool stack;
    bool breakdown;
    bool callees;
    bool shows_native;
    bool overrides;
    bool fast;
    bool json;
    bool print_script;
};

/* One name from the command line. */
struct subject {
    const char *name;
    const struct language *language;
    const char *description; /* all but the probe's name: "pid$target:libc:malloc" */
    const char *label;       /* see struct function_name */
    bool is_guess;
    bool is_alternative; /* another reading of the name before it */
    bool is_timed_by_agent;
    bool is_deferred; /* an agent keeps its fast calls from the script, where it can */
    bool has_matched;
    bool is_fallback;           /* one function of another subject, which no agent could take */
    const char *asked;          /* the text of the question's row that it stands for, or NULL */
    const char *condition;      /* of that row */
    const struct key_rule *key; /* if an agent times its calls by one */
};

struct subjects {
    VECTOR_OF(struct subject);
};

enum term_use {
    TERM_IF,
    TERM_BY,
    TERM_SHOW,
};

/* One expression of --if, --by or --show. */
struct term {
    enum term_use use;
    const char *text;
    bool is_late; /* it is evaluated when the call returns, and not at its entry */
};

/* When a call's value can be read. */
enum moment {
    MOMENT_NONE,
    MOMENT_ENTRY,
    MOMENT_UNWIND,
    MOMENT_RETURN,
};

/* Times are in the row's own unit. */
struct distribution {
    uint64_t calls, total, min, max;
    uint64_t *buckets; /* TIMING_BUCKETS of them, once there is a call */
};

/* What happened to a function's calls over some time. */
struct account {
    struct distribution times;
    uint64_t faster;    /* than --slower-than, and so not among the times */
    uint64_t unwound;   /* left by an exception, and among the times */
    uint64_t abandoned; /* left without a return, at an unknown time */
    uint64_t untimed;
    uint64_t waiting_ns;  /* for a CPU */
    struct table blocked; /* struct amount, by system call */
    struct table callees; /* struct amount, by stack id */
};

struct amount {
    uint64_t on_cpu_ns, off_cpu_ns;
};

struct row {
    const char *label;
    const char *uri; /* NULL unless grouped by it */
    const struct language *language;
    const struct probe *entry; /* NULL if only its name is known */
    const char *key;           /* of --by or of the question; NULL without them */
    bool is_skipped;
    bool is_unwanted;     /* a description matches it, but the name meant another */
    bool has_fallen_back; /* from an agent to probes */
    bool is_exported;
    double ns_per_unit;
    double exported_unit_s; /* ns_per_unit as it was when a call was first served */
    uint64_t floor_ns;
    int64_t running;
    struct account recent; /* since the last report */
    struct account overall;
};

struct rows {
    VECTOR_OF(struct row *);
};

struct timer {
    struct timing_function *function;
    struct row *row;
    struct seen_shard *seen[TIMING_SHARDS];
};

/* What the records of one of the script's clauses say. */
enum clause_role {
    ROLE_SILENT,
    ROLE_CALL,
    ROLE_OFF_CPU,
    ROLE_SAMPLE,
    ROLE_CLAIM_PERIODS,
    ROLE_FORGET_PERIODS,
};

struct latency {
    struct arena arena;
    const struct latency_settings *settings;
    const struct notifier *notifier;
    struct session *session;
    struct process *process; /* in which names are looked up first; NULL without a target */
    struct subjects subjects;
    VECTOR(struct term) terms;
    bool has_agent_keys;
    struct table agent_keys; /* the texts of those that have rows */
    enum question question;  /* QUESTIONS if none is asked */
    struct questions questions;
    struct table faults;  /* how often the script has had each, by its text */
    const char *parks_in; /* of the target's language, or NULL */
    bool watches_catches; /* the target has C++'s runtime, and there will be a report */
    bool has_long_names;  /* that a string of the usual size would cut */
    bool has_script;      /* it has been written, and can take no more subjects */
    struct text script;
    VECTOR(enum clause_role) roles;

    struct rows rows;
    struct rows exported_rows; /* in the order of their first scrape */
    bool is_answering;         /* a request, which must start no probe */
    struct table rows_by_name;
    VECTOR(struct timer) timers;
    struct table known_timers;
    enum timing_mode timing_mode;       /* of every timer */
    double ns_per_tick;                 /* for deferred calls; 0 if there are none */
    struct table periods;               /* see periods.c */
    struct table open_calls;            /* see collect.c */
    struct thread_views views;          /* opened on first use */
    const struct wait_rule *wait_rules; /* of the target's language, or NULL */
    struct table causes;                /* see causes.c */
    struct thread_names thread_names;
    uint64_t lost_periods;
    uint64_t calls_shown;
    uint64_t uprobe_floors_ns[3]; /* stepped, emulated and at a nop; 0 until measured */

    uint64_t start_ns, start_ticks, last_report_ns;
};

static inline bool latency_wants_periods(const struct latency_settings *settings)
{
    return settings->breakdown || settings->callees;
}

static inline bool latency_wants_uri(const struct latency_settings *settings)
{
    return settings->uri || settings->by_uri;
}

static inline bool latency_lists_calls(const struct latency_settings *settings)
{
    return settings->events || settings->stack || settings->show.count > 0 ||
           (settings->slower_than_ns && !latency_wants_periods(settings));
}

/* What no agent's totals can give, whatever the values are. */
static inline bool latency_needs_each_call(const struct latency_settings *settings)
{
    return latency_lists_calls(settings) || latency_wants_periods(settings) ||
           latency_wants_uri(settings) || settings->print_script;
}

static inline bool latency_has_values(const struct latency *latency)
{
    return latency->terms.count > 0 || latency->question != QUESTIONS;
}

static inline bool latency_has_keys(const struct latency *latency)
{
    return latency->settings->by.count > 0 || latency->question != QUESTIONS;
}

/* Whether a call that is listed names the line that made it. */
static inline bool latency_names_lines(const struct latency *latency)
{
    return latency->question != QUESTIONS && latency->question != QUESTION_REQUESTS &&
           latency->questions.language && latency->questions.language->library_files;
}

static inline bool latency_has_late_key(const struct latency *latency)
{
    vector_for_each(term, &latency->terms)
        if (term->use == TERM_BY && term->is_late)
            return true;
    return false;
}

/* terms.c */
bool terms_parse(struct latency *latency, struct error *error);

/* Whether the text is just an argument or the receiver, and fields. `out` must be zeroed. */
bool terms_parse_path(const char *text, struct value_path *out);

/* Whether each term is only shown, and would be the same if its call's entry fired late. */
bool terms_can_be_deferred(const struct latency *latency, const struct subject *subject);

/* Moves *start on to the next of a call's values, such as args[0]->name, and finds its end. */
enum moment terms_next_value(const char **start, const char **end);

/* asking.c. Comes after the names, and adds the subjects of a question. */
bool asking_prepare(struct latency *latency, struct error *error);
void asking_name_unknown(struct latency *latency); /* functions whose text no row gives */

/* In D: a request's path, and then those of --param that it has, as in a URL. */
const char *asking_add_parameters(struct latency *latency, const char *path);

/* "FILE:LINE" of the code that ran a query, given its stack; or NULL. */
const char *asking_find_line(struct latency *latency, uint64_t stack, struct arena *arena);

/* subject.c. Sets `process`, for which a launcher may have to run until it starts the program. */
void subject_find_program(struct latency *latency, const struct strings *names);

/* Without a session, a name's form alone decides its language. */
bool subject_resolve(struct latency *latency, const char *name, struct error *error);
bool subject_check_options(struct latency *latency, struct error *error); /* once all are known */
bool subject_size_tables(struct latency *latency, struct error *error);   /* before compiling */
void subject_explain_missing(struct latency *latency); /* with the nearest names, if any */

/* Gives rows and timers to new probes. Before there is a script, only to native ones. */
bool subject_find_probes(struct latency *latency, struct error *error);

/* script.c. Appends nothing if agents time every subject. */
void latency_script(struct latency *latency, struct text *out);

/* rows.c. rows_find gives NULL for a URI that --uri leaves out. */
struct row *rows_find_function(struct latency *latency, const char *module, const char *function);
struct row *rows_find(struct latency *latency, const char *module, const char *function,
                      const char *uri, const char *key);
void rows_end_interval(struct latency *latency);
void rows_close(struct latency *latency);
struct amount *rows_amount(struct table *amounts, const void *key, size_t key_size);
void distribution_add(struct distribution *times, unsigned bucket, uint64_t calls);
void distribution_widen(struct distribution *times, uint64_t min, uint64_t max);
uint64_t distribution_percentile(const struct distribution *times, unsigned percent);
uint64_t distribution_bucket_middle(const struct distribution *times, unsigned bucket);

/* keys.c. Has agents make the keys of --by or the question, if nothing else chooses calls. */
bool keys_give_to_agents(struct latency *latency);
const char *keys_admit(struct latency *latency, const char *key); /* or LATENCY_OTHER_ROW */

/* deferral.c. The plan needs all subjects, and deferring begins once the script's probes fire. */
void deferral_plan(struct latency *latency);
void deferral_begin(struct latency *latency);
void deferral_set_mode(const struct latency *latency, struct timing_function *function);

/* timers.c */
bool timers_are_usable(void);
bool timers_add(struct latency *latency, const struct subject *subject, struct probe *entry,
                struct row *row, struct error *error);
void timers_drop(struct latency *latency, const struct row *row);
void timers_add_new_keys(struct latency *latency); /* before the script's, as they came first */
void timers_collect(struct latency *latency);

extern const struct session_pages latency_pages;

/* collect.c */
bool collect_totals(struct latency *latency, struct error *error);
void collect_close(struct latency *latency);

/* causes.c. What a wait is summed under: a cause's name, or else the system call's. */
const char *causes_name(struct latency *latency, uint64_t stack, const char *system_call);
const char *causes_phrase(const char *name); /* NULL for a system call */

/* periods.c */
void periods_record(struct latency *latency, enum clause_role role,
                    const struct session_record *record);
void periods_close(struct latency *latency);
