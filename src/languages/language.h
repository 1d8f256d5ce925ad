/*
 * All that the rest of sonde knows of a language. Its parts are the interfaces of the layers that
 * it takes part in, and the engine hands each to its layer when a session opens.
 */
#pragma once

#include "abi/languages.h"
#include "languages/question.h"
#include "providers/provider.h"
#include "stacks/stacks.h"

struct tracker;

enum {
    THREAD_NAME_BYTES = 256, /* more is cut off */
};

/* One reading of a name as typed, in the two parts that a probe description has for it. */
struct function_name {
    const char *scope; /* a class or a module */
    const char *function;
    bool is_certain;   /* no other language spells a name like this */
    bool is_guess;     /* it is not waited for */
    const char *label; /* if a function is shown just so, the reading means no other; or NULL */
};

struct function_names {
    VECTOR_OF(struct function_name);
};

/* What `sonde ps` shows. Each may be NULL. An obstacle is to the language's own functions. */
struct runtime_facts {
    const char *version;
    const char *probes_obstacle;
    const char *stacks_obstacle;
};

/* Why a runtime makes a thread wait, which the system call does not tell. */
enum wait_cause {
    WAIT_OTHER,
    WAIT_SAFEPOINT,
    WAIT_LOCK,
    WAIT_PARKED,
    WAIT_CAUSES,
};

struct wait_rule {
    const char *function; /* a glob, for any frame of the waiting thread */
    enum wait_cause cause;
};

/* A native function that a runtime calls for a sample of its allocations. */
struct allocation_probe {
    const char *function; /* MODULE:FUNCTION */
    const char *class;    /* in D: what NAME_push_class takes (abi/languages.h) */
    const char *bytes;    /* in D: how many the sample stands for */
};

/* Only name, kind and recognize are required. */
struct language {
    const char *name;     /* of its frames in reports, and of its provider */
    enum stack_kind kind; /* of those frames */
    unsigned hue;         /* of those frames in a flame graph, in degrees */

    /* Whether the process has this runtime, in any version, or is about to. It only reads. */
    bool (*recognize)(const struct process *);

    /* For a process that it recognizes. Both only read. The second is needed with an agent. */
    void (*describe)(struct process *, struct arena *, struct runtime_facts *out);
    bool (*has_started)(struct process *); /* far enough to take the agent */

    /* For --name: appends the names of the program, if this command line runs one of its own. */
    void (*name_program)(const struct strings *words, struct arena *, struct strings *out);

    const struct frame_namer *frames;

    /* Its functions' probes are NAMEPID:SCOPE:FUNCTION:entry, :return and :unwind. */
    const struct provider *provider;

    /*
     * Appends what `typed` could mean in this process, the likeliest first. The process is NULL if
     * there is none to look at. Needed with a provider, as are the next two.
     */
    void (*parse_name)(const char *typed, const struct process *, struct arena *,
                       struct function_names *out);
    const char *separator;     /* between a scope and a function */
    const char *sample_probes; /* a description that `doctor` expects to match */

    /*
     * The functions in which a logical thread waits without its thread: a description's start.
     * NULL if this process's runtime has none.
     */
    const char *(*parks_in)(const struct process *);

    /* Each ends with a zeroed row. The first rule that matches holds. */
    const struct wait_rule *wait_rules;
    const struct allocation_probe *allocation_probes;
    bool shows_locks; /* by NAME_push_lock */

    /* Why samples of this process may be charged to the wrong function, or NULL. */
    const char *(*sampling_caveat)(const struct process *);

    /*
     * After NAMEPID, a description that has its provider put that right. The provider may need
     * samples for that, walked with the constant EXACT_SAMPLES, and some time (preparing_count).
     */
    const char *exact_sampling;

    /* Puts the whole names of its threads under their pid_t, as the process itself has that. */
    void (*name_threads)(struct process *, struct arena *, struct table *out);

    const struct tracker *heap; /* of its runtime's own heap (providers/heap/tracker.h) */

    /* Globs, and then NULL: the functions in which its runtime takes memory for its own use. */
    const char *const *runtime_allocators;
    const char *const *tracker_allocators; /* likewise, for the sake of the tracker of its heap */

    const char *request_uri; /* in D: the path of the request that is being served, or "" */

    /* Ends with a zeroed row. Without a request_uri, those of requests say what is being served. */
    const struct question_row *questions;
    const struct question_note *question_notes; /* likewise */

    /* In D: an array of the request's query parameters, by name. */
    const char *request_parameter;

    /*
     * Globs, and then NULL. With them, a query that is listed names the line that asked for it: the
     * innermost in any other file.
     */
    const char *const *library_files;
};

#define DECLARE_LANGUAGE(name, NAME) extern const struct language name##_language;
FOR_EACH_LANGUAGE(DECLARE_LANGUAGE)

/* Machine code, whatever it was compiled from. It is last, since any process has some. */
extern const struct language native_language;

extern const struct language *const languages[]; /* ends with NULL */

#define for_each_language(language)                                                       \
    for (const struct language *const *language##_at = languages, *language = *languages; \
         language; language = *++language##_at)

/* The request_uri of the first language that has one. */
const char *languages_request_uri(void);

/* Fails, with a word on the option, unless the process has a language with a request_uri. */
bool languages_expect_requests(const struct process *process, const char *option,
                               struct error *error);

/* Calls each name_program. */
void languages_name_program(const struct strings *words, struct arena *arena, struct strings *out);

/* For parse_name: the last of these characters before any argument list, or NULL. */
const char *function_name_separator(const char *typed, const char *characters);

/* Whether it is "module:function" or "module`function", which only native code is named by. */
bool function_name_has_module(const char *typed);
