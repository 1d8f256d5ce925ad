/*
 * The interface between the engine and a provider. A provider names probes, says at which sites
 * they fire and where their arguments are, and attaches the programs that it is handed.
 *
 *     open -> match ... -> sites ... -> attach ... -> start -> (refresh -> match, sites, attach)
 *          -> stop -> close
 *
 * The engine numbers probes, groups sites into programs, and owns the links.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "abi/timing_keys.h"
#include "base/error.h"
#include "base/nearest.h"
#include "base/notice.h"
#include "base/vector.h"
#include "dlang/firing.h"
#include "dlang/pattern.h"
#include "dlang/typed_argument.h"

struct host; /* what the engine offers to providers: providers/host.h */
struct process;
struct provider;
struct script_value;
struct timing_function;

/* Its provider owns it, keeps it until `sweep` or close, and gives the same one for every match. */
struct probe {
    const char *provider_name; /* as shown: "pid1234", "syscall" */
    const char *module;
    const char *function;
    const char *name;
    pid_t pid; /* the process that it belongs to, or 0 */

    /* Set by its users. */
    bool is_adopted; /* a command has dealt with it */
    bool is_kept;    /* a pointer to it lasts until close */

    /* Set by the engine. */
    const struct provider *provider;
    uint32_t id;
    uint32_t cost_ns; /* of its dearest site */
};

/* Whether every call of its function passes an entry probe. */
enum coverage {
    COVERAGE_WHOLE,
    COVERAGE_UNKNOWN, /* there is no debug information to say what is inlined */
    COVERAGE_PARTIAL, /* some go to inlined copies, or to clones that it does not stand for */
};

struct probes {
    VECTOR_OF(struct probe *);
};

/* One place where a probe fires. */
struct site {
    struct probe *probe;
    const struct firing *firing;
    uint32_t data;      /* for LOCATION_SITE_DATA, and in space->site_data */
    uint64_t selector;  /* for IDENTITY_SELECTOR */
    uint32_t cost_ns;   /* roughly what reaching the program costs the target */
    bool has_fast_path; /* -x fastprobes would make that less */
    void *detail;       /* the provider's own */
};

struct sites {
    VECTOR_OF(struct site);
};

static inline uint64_t site_cookie(const struct site *site)
{
    return (uint64_t)site->data << 32 | site->probe->id;
}

/* A descriptor that keeps a program attached. The rest is for uprobes. */
struct link {
    int fd;
    pid_t pid;             /* the one process that it probes, or 0 */
    struct elf_file *elf;  /* or NULL */
    struct anchor *anchor; /* or NULL; freed when the link is closed */
};

/* The engine closes them, many at a time. */
struct links {
    VECTOR_OF(struct link);
};

/* Where an agent times those calls of a function that have one key. */
/* How an agent makes the key of a call, at its entry. All of it must last until close. */
struct key_rule {
    const char *constant; /* its text; or else NULL, and that is `value` */
    const struct script_value *value;
    const struct script_value *length; /* where that is cut, as by substr(); or NULL */
    unsigned most_bytes;

    /* With one, functions share their keys, and a call inside another is not counted. */
    enum fold fold;
};

struct timed_key {
    struct timing_function *whole; /* what `time` gave for the function */
    struct timing_function *function;
    char text[TIMING_KEY_BYTES + 1];
};

/* What is known of one of a runtime's values before its probe fires. */
enum value_root {
    ROOT_ABSENT,
    ROOT_INTEGER,
    ROOT_UNKNOWN,
};

/* `self` is what open returned. Only name, match, sites and attach are required. */
struct provider {
    const char *name;
    bool is_followed_by_pid; /* as in "pid123", so USDT notes of the same name are left to it */

    /* Must be cheap: every run opens every provider. */
    void *(*open)(struct host *host);

    /*
     * Appends the probes that match; none is no error. It fails only if the pattern names this
     * provider and it can say why nothing can match. It changes nothing in a target that would
     * outlast `-l`.
     */
    bool (*match)(void *self, const struct pattern *, struct probes *out, struct error *);

    /* Offers whole descriptions that are near a pattern that matched nothing. */
    void (*suggest)(void *self, const struct pattern *, struct nearest *out);

    /* Whether the pattern might match later, after a dlopen or a class load. */
    bool (*may_match_later)(void *self, const struct pattern *);

    /* False if the probe has no args[index]. */
    bool (*typed_argument)(void *self, const struct probe *, unsigned index,
                           struct typed_argument *out);

    /*
     * In place of typed_argument, where args[] and receiver are a runtime's values (abi/values.h).
     * With ROOT_ABSENT it sets the error. In `sites`, the used_values of host->clause say which
     * of host->script->values the agent is to prepare.
     */
    enum value_root (*value_root)(void *self, const struct probe *, unsigned root, struct error *);

    /*
     * Appends the probe's sites. `used_arguments` has a bit for each argument that its clauses
     * read. On failure the engine names and skips a probe that a glob matched, and stops for
     * one that was named exactly.
     */
    bool (*sites)(void *self, struct probe *, uint32_t used_arguments, struct sites *out,
                  struct error *);

    /* Attaches a program at sites that share a firing. */
    bool (*attach)(void *self, const struct sites *, int program_fd, struct links *out,
                   struct error *);

    /*
     * Instead of sites and attach: has an agent time the calls of this entry probe's function,
     * from the next `start` on (src/abi/timing.h). The result stays mapped until close.
     * Several probes may give the same one, as a pool's workers do. NULL on failure.
     */
    struct timing_function *(*time)(void *self, struct probe *entry, struct error *);

    /*
     * After `time`: gives each key its own timing_function. That of `time` is left with the calls
     * whose keys came past the limit.
     */
    bool (*time_by)(void *self, struct probe *entry, const struct key_rule *, unsigned most_keys,
                    struct error *);
    bool (*next_key)(void *self, struct timed_key *out); /* gives each once */

    /* Only on demand, as it may read all of a file's debug information. NULL if always whole. */
    enum coverage (*coverage)(void *self, const struct probe *entry);

    /* At the end: appends the escaped names of the function's overrides that have no probes. */
    void (*list_overrides)(void *self, const struct probe *, struct arena *, struct strings *out);

    /* After each round of attaching, the first of which is before BEGIN: patch, resume, arm. */
    bool (*start)(void *self, struct error *);

    /*
     * Called on every turn of the engine's loop, and when a descriptor given to host_watch is
     * readable. If it sets *changed, or the follower has found new code, every description is
     * matched again, new probes are attached, and start is called.
     */
    bool (*refresh)(void *self, bool *changed, struct error *);

    /*
     * For a provider whose probes are uprobes in one process. The engine has closed their links, as
     * the process has exited or is starting afresh. A later match must give new probes.
     */
    void (*forget)(void *self, const struct process *);

    /*
     * No record names a probe that was forgotten before this time. Those that are not kept may be
     * given to host->retire_probes, and freed.
     */
    void (*sweep)(void *self, uint64_t before_ns);

    /* Runs the clauses of all firings that have happened, and that it has put off. */
    void (*catch_up)(void *self);

    /* Before END: undo changes to targets, and report what was missed. */
    void (*stop)(void *self);
    void (*close)(void *self);
};

/* Ends with NULL. */
extern const struct provider *const providers[];
