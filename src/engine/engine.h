/*
 * The inside of a session, for the files that work on the whole of it:
 *
 *     session.c   opening, closing, and what commands ask for
 *     hosting.c   what providers and the generator ask for
 *     compile.c   parsing and checking
 *     matching.c  from descriptions to probes
 *     targets.c   the processes
 *     selected.c  those that are chosen by name or by cgroup
 *     attach.c    grouping sites into programs, which loader.c loads
 *     run.c       BEGIN, the loop, END
 *     consumer.c  records, whose actions are in actions.c
 *     serving.c   the requests of --listen
 *     losses.c    drops and faults
 *     overhead.c  what the probes cost
 */
#pragma once

#include "base/thread.h"
#include "codegen/codegen.h"
#include "engine/aggregator.h"
#include "engine/catalog.h"
#include "engine/consumer.h"
#include "engine/links.h"
#include "engine/losses.h"
#include "engine/options.h"
#include "engine/output.h"
#include "engine/overhead.h"
#include "engine/ring.h"
#include "engine/selected.h"
#include "engine/serving.h"
#include "engine/session.h"
#include "engine/targets.h"

/* What the script wants of one probe. */
struct enabling {
    struct clause_list clauses;
    bool is_named_exactly;
    bool is_handled; /* attached or skipped */
    bool has_late_clause;
};

/* A description of the script that has matched nothing so far, but may. */
struct awaited {
    const struct description *description;
    struct error refusal;
};

/* A loaded program, and where it is attached. */
struct program {
    const struct firing *firing;
    struct clause_list clauses;
    VECTOR(struct program_request) parts; /* in the session's arena */
    int fd;
    struct loading *loading; /* while the kernel verifies it in the background */
    bool uses_probe_names;
    const struct map *selectors;

    struct sites waiting; /* for this round of attaching */
    struct probes probes;
    struct links links;
    struct program_cost cost;
};

struct session {
    struct host host; /* first, so that a host is its session */
    struct session_settings settings;
    struct session_hooks hooks;
    struct arena arena;
    struct options options;
    VECTOR(struct script_option) compiler_options;

    struct output output;
    struct notifier notifier;
    struct text delayed_notices;
    int events_fd;  /* the loop's epoll, which holds the next */
    int watched_fd; /* an epoll of what providers and commands watch */

    struct targets targets;
    struct selected selected;
    struct catalog catalog;
    struct btf *kernel_btf;
    void *mapped_btf; /* or NULL */
    size_t mapped_btf_size;
    bool has_lent_btf; /* to one who may keep the pointer, as the generator does not */
    struct table constants;
    bool has_only_slow_timers;
    bool expects_little;
    bool may_doze;

    struct script *script;
    struct table descriptions;         /* the text given to session_match, to its struct script */
    VECTOR(struct enabling) enablings; /* by probe id */
    struct probes enabled;
    VECTOR(struct awaited) awaited;
    struct generator *generator;

    struct job head_start; /* creates the early maps */
    struct maps maps;
    struct strings pretended_maps; /* by -S, which creates none */
    struct control control;
    struct ring ring;
    VECTOR(struct program *) programs;
    struct table programs_by_key;
    struct links hidden_links;
    struct link_closer closer;
    size_t skipped_count;

    struct decoder decoder;
    struct aggregator aggregator;
    struct consumer consumer;
    struct losses losses;
    struct overhead overhead;
    struct serving serving;

    bool has_clauses;  /* `script` is more than the library */
    bool has_started;  /* providers may have changed targets */
    bool is_listening; /* for threads that ask for probes */
    bool is_looping;
    bool has_seen_interrupt;
    uint64_t grace_start_ns; /* 0 unless it seemed to have reached the commands too */
    bool is_stopping;
    bool is_refreshing;
    bool has_failed; /* where no error could be returned */
    struct error failure;
};

void hosting_open(struct session *session);
struct codegen_host hosting_for_generator(struct session *session);
bool hosting_start_stacks(struct session *session, struct error *error);

void head_start_begin(struct session *session);
void head_start_end(struct session *session); /* drops the maps that nobody has asked for */

struct script *compile_open_script(struct session *session, const struct session_script *request);
struct codegen_options compile_generator_options(const struct session *session);

/* Puts each clause on the probes that its descriptions match. */
bool matching_enable(struct session *session, struct error *error);

/* Matches every description again, and enables what is new. */
void matching_repeat(struct session *session);
void matching_retire(struct session *session, const struct probes *probes); /* frees their ids */

struct enabling *matching_enabling(struct session *session, uint32_t probe_id);

/* The typed_argument of struct environment. */
bool matching_argument(void *context, const struct clause *clause, unsigned index,
                       struct typed_argument *out, struct error *error);
bool matching_runs_clause(const struct enabling *enabling, uint32_t clause);

/* runtime_values.c: for struct environment. */
bool runtime_values_are_in(void *context, const struct clause *clause);
bool runtime_values_check(void *context, const struct clause *clause, const struct value_path *path,
                          bool *is_integer, struct error *error);

/* Attaches the probes that have been enabled since the last call, and starts the providers. */
bool attach_round(struct session *session, struct error *error);
bool attach_support(struct session *session, struct error *error);
int attach_load_hidden(struct session *session, const struct firing *firing,
                       const struct firing_part *parts, size_t part_count, struct error *error);

void attach_drop_overwritten(struct session *session, const struct process *process);
void attach_renew_anchors(struct session *session);

/* Closes the probes of a process, which providers then forget. */
void attach_forget(struct session *session, const struct process *process, bool waits);

void attach_sweep(struct session *session); /* frees the probes that were forgotten a while ago */

/* Stops the providers, and starts closing the links. Calling it again does nothing. */
void attach_undo(struct session *session);
void attach_close(struct session *session);

/* For IDENTITY_COOKIE: lets the kernel verify it meanwhile. loader_load tells of any failure. */
void loader_start(struct session *session, struct program *program);
void loader_close(struct program *program);

/* Sets program->fd and program->uses_probe_names. */
bool loader_load(struct session *session, struct program *program, uint64_t cookie,
                 struct error *error);

/* Values that the action shows are added to the consumer's. */
bool actions_perform(struct session *session, const struct record_header *record,
                     const struct record_action *action, struct error *error);

/* `next` is the record that follows, if it is known. False if it is quiet, and there is no line. */
bool probe_line_begin(struct session *session, const struct probe *probe,
                      const struct record_header *record, const struct record_header *next);

/* The whole record, from the consumer's values and words. */
void probe_line_json(struct session *session, const struct probe *probe,
                     const struct record_header *record);

/* Sends output, and then the notices that had to wait for it. */
void session_send(struct session *session);
void session_flush(struct session *session);
