/*
 * What the engine offers to a provider. The engine fills it in, so that providers need nothing
 * from src/engine. Everything here lasts until the providers have been closed.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "abi/programs.h"
#include "base/arena.h"
#include "base/error.h"
#include "base/notice.h"
#include "base/vector.h"
#include "dlang/firing.h"

struct btf;
struct clause;
struct follower;
struct kernel_symbols;
struct links;
struct probe;
struct probes;
struct processes;
struct provider;
struct ptracer;
struct script;
struct selection;
struct stacks;
struct types;
struct watch;

/* A process named by -c or -p, or one that is selected and still runs. */
struct host_target {
    pid_t pid;
    bool is_command;
    bool has_exited;
    bool takes_no_agent; /* it is still starting, or shares that of its parent */
};

struct host_targets {
    VECTOR_OF(struct host_target);
};

/* One part of a program that replays: the probe's clauses, under another firing. */
struct firing_part {
    const struct firing *firing;
    const struct probe *probe;
    VECTOR(uint32_t) clauses; /* with no probe: their indexes, in the host's arena */
};

struct host {
    struct arena *arena;
    const struct notifier *notifier;
    struct processes *processes;
    struct follower *follower; /* of the targets, and of any process that is added to it */
    struct ptracer *ptracer;
    struct watch *code_watch;
    struct kernel_symbols *kernel_symbols;
    struct stacks *stacks;             /* started by the engine when a program needs it */
    struct script *script;             /* NULL until a script is being compiled */
    struct types *types;               /* the script's */
    struct host_targets targets;       /* the first is $target */
    const struct selection *selection; /* unless NULL, targets come and go, and may be none */
    /* A program other than a timer's walks user stacks, so new libraries are worth waiting for. */
    bool wants_whole_stacks;
    VECTOR(const char *) support_programs; /* by name, those that providers share and have loaded */
    bool is_listing;                       /* -l or -e: nothing will be attached */

    bool guesses_runtime; /* the script has a runtime's probes in case a target comes to have it */

    /* Whether a profile waits, with its samples to be forgotten, and for how many processes. */
    bool can_prepare;
    unsigned preparing_count;

    /* The value given by -x or a pragma: "" for a bare name, NULL if it was not given. */
    const char *(*option)(struct host *, const char *name);

    /* Whether a provider of this name is_followed_by_pid. */
    bool (*has_process_provider)(struct host *, const char *name);

    /* What another provider's `open` has returned. */
    void *(*provider_self)(struct host *, const struct provider *);

    /* Whether the run goes on without a process that can't be traced. If so, it has said why. */
    bool (*give_up)(struct host *, pid_t pid, const struct error *cause);

    /* Read on first use. */
    struct btf *(*kernel_btf)(struct host *, struct error *);

    /* Sets CONSTANT(name) for programs that are linked from now on. */
    void (*define_constant)(struct host *, const char *name, uint64_t value);
    bool (*has_constant)(struct host *, const char *name);

    /* Makes the loop call every provider's refresh whenever the descriptor is readable. */
    void (*watch)(struct host *, int fd);
    void (*unwatch)(struct host *, int fd);

    /* The rest need a checked script: call them from `sites` on, and never while listing. */

    /* A map of the routine library, which the engine owns; -1 on failure. */
    int (*map_fd)(struct host *, const char *name, struct error *);

    /* The same for an array with BPF_F_MMAPABLE; NULL on failure. */
    void *(*map_memory)(struct host *, const char *name, struct error *);

    /* Whether a program that has been loaded, or a call of map_fd, has needed the map. */
    bool (*uses_map)(struct host *, const char *name);

    /* The `index`th of the clauses that the probe runs (dlang/script.h), or NULL past the last. */
    const struct clause *(*clause)(struct host *, const struct probe *, size_t index);

    /*
     * Loads a program that only evaluates the firing's guard, once for each firing. The engine
     * owns it; -1 on failure. Hand its links to keep_links, which leaves the list empty and
     * closes each when the run or the process that it probes has ended.
     */
    int (*load_hidden)(struct host *, const struct firing *, struct error *);
    void (*keep_links)(struct host *, struct links *);

    /* In a provider's `sweep`. Their ids go to later probes. */
    void (*retire_probes)(struct host *, const struct probes *);

    /* For one who is no provider: sets up what such programs use, before they are attached. */
    bool (*start_hidden)(struct host *, struct error *);
    uint64_t (*drops)(struct host *, enum drop); /* since the start */

    /* Like load_hidden, for a firing with a feeder, if the session allows one. See `catch_up`. */
    bool (*allows_replay)(struct host *);
    int (*load_replaying)(struct host *, const struct firing *, const struct firing_part *parts,
                          size_t part_count, struct error *);
};

static inline struct host_target *host_find_target(struct host *host, pid_t pid)
{
    vector_for_each(target, &host->targets)
        if (target->pid == pid)
            return target;
    return NULL;
}

static inline bool host_has_command(const struct host *host)
{
    return host->targets.count > 0 && host->targets.items[0].is_command;
}

/* Whether it has its libraries, but has run no code of its program. */
bool host_is_held(struct host *host, pid_t pid);

static inline void host_watch(struct host *host, int fd)
{
    host->watch(host, fd);
}
