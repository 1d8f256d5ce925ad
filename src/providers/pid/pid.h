/*
 * The pid provider's own state.
 *
 *     matching.c   descriptions to probes, and pointers.c for variables that point to functions
 *     copies.c     says which of a function's clones count, and which calls are missed
 *     functions.c  reads the functions behind them (body.h), and says whether they can be probed
 *     exits.c      follows their tail calls
 *     exit_plans.c plans what each exit does (exit_plan.h, pid.bpf.c)
 *     placement.c  attaches, so that probes that share an instruction fire in their order
 *     markers.c    takes in the sites of USDT probes, for what follows
 *     fast/        with -x fastprobes, first diverts those instructions to cheaper ones
 *     replay/      and where it can, has their hits recorded and run in batches
 *
 * A probe's sites depend on which other probes are enabled. So the engine is given one site for
 * each, only to learn its program, and the real ones are planned and attached in `start`.
 */
#pragma once

#include "arch/trampoline.h"
#include "base/table.h"
#include "providers/host.h"
#include "providers/pid/anchors.h"
#include "providers/pid/convention.h"
#include "providers/pid/entrances.h"
#include "providers/pid/markers.h"
#include "providers/provider.h"
#include "providers/uprobe/spelling.h"
#include "providers/uprobe/watch.h"

enum {
    MANY_RETURNS = 32,
};

/* A process that some description names. */
struct tracee {
    struct process *process;
    const char *provider_name;
    struct arena arena;
    struct table probes;
    struct table functions;
    struct table placed; /* an instruction to the placements that may need copies */
    uint64_t forgotten_ns;
    size_t unmapped_count; /* of its modules, when the addresses of tail calls were last checked */
    VECTOR(uint64_t) followed; /* its keys in the map pid_followed */
    uint32_t needed_registers; /* by any of its probes */
    struct detours *detours;
    struct timers *timers;
    struct replay *replay;
    bool is_clean;                         /* of what a killed sonde left */
    const struct function *probed_program; /* any function of the executable that has a probe */
    bool is_forgotten;                     /* and kept only for what its agents have gathered */
    struct {
        struct links links; /* hold it where it may have moved its code */
        uint64_t until_ns;
        unsigned looks;
        bool has_told;
    } moving;
    const struct convention *convention; /* that has been prepared for it */
    unsigned prepared_generation;        /* the process's, at that time */
    bool avoids_calls;                   /* see hazard_in_calls */
};

struct tracees {
    VECTOR_OF(struct tracee *);
};

/* A program of the engine's. */
struct pid_program {
    int fd;
    uint32_t number;     /* among those that serve chains */
    struct probe *probe; /* any that runs it */
    struct needs needs;
    struct links *links; /* the engine's, for this program */
    const struct firing *firing;
    const struct firing *replayed_firing; /* NULL if it can have none */
    const char *marker_provider;          /* NULL for pid probes */
    uint32_t replayed_part; /* its clauses' number in the programs that replay, or 0 */
};

/* Code in one process, under any number of names. */
struct function {
    struct tracee *tracee;
    struct elf_file *elf;
    struct code_range range; /* empty if its end is unknown */
    uint32_t number;
    const struct convention *convention; /* NULL for C's */
    bool has_offset_probes;
    bool has_entry_in_place;
    bool has_moved_entry;
    bool must_stay;    /* a clause looks at the registers or the stack, so no trampoline will do */
    struct body *body; /* see function_body */

    VECTOR(struct pid_probe *) returns; /* those enabled */
    size_t placed_returns;

    /* The chains that tail calls may bring here, and those that its exits serve so far. */
    struct pid_followed wanted;
    struct pid_followed served;
    bool is_queued;
};

struct function_list {
    VECTOR_OF(struct function *);
};

enum probe_kind {
    PROBE_ENTRY,
    PROBE_OFFSET,
    PROBE_RETURN,
};

struct pid_probe {
    struct probe probe;
    enum probe_kind kind;
    uint64_t offset;
    struct tracee *tracee;
    struct elf_file *elf;
    const struct symbol *symbol;
    struct function *function; /* NULL until it is known what a pointer or an IFUNC stands for */
    struct needs needs;
    struct anchor anchor; /* unless it is a return probe */
    struct pid_program *program;
    enum kinship kinship; /* of the symbol, to the function that the probe is named after */
    bool has_original;    /* which has a probe too */
    bool is_named;        /* and not only matched by a glob */
};

/* A symbol that a description fits. */
struct candidate {
    struct module *module;
    const struct symbol *symbol;
    enum fit fit;
    enum kinship kinship;
    bool has_original;
    bool is_left_out; /* its calls are seen at another */
};

struct candidates {
    VECTOR_OF(struct candidate);
};

struct pid_probes {
    VECTOR_OF(struct pid_probe *);
};

/* The order in which the programs at one instruction run. Each turn at a chain has its own. */
enum rank {
    RANK_FLUSH, /* of what the thread has recorded */
    RANK_ENTRY,
    RANK_MARKER,
    RANK_OFFSET,
    RANK_NEXT_OFFSET, /* that of the next instruction, which has a hazard */
    RANK_EXIT,
    RANK_CHAIN,
};

struct marker {
    const struct marker_site *site;
    struct needs needs;
    struct captures captures;
    bool can_move;
    bool is_recordable;
};

/* One program at one instruction. */
struct placement {
    struct function *function;
    uint64_t address;
    unsigned rank;
    struct probe *probe;
    struct pid_program *program;
    uint32_t data;
    bool has_plan; /* which is yet to be stored, and to give the data */
    struct pid_exit_plan plan;
    const struct marker *marker; /* with RANK_MARKER */

    /* Where the uprobe goes, and how far that is from the instruction in the process. */
    const char *path;
    uint64_t file_offset;
    int64_t shift;
    bool is_diverted;
};

static inline uint64_t placement_cookie(const struct placement *placement)
{
    return (uint64_t)placement->data << 32 | placement->probe->id;
}

struct placements {
    VECTOR_OF(struct placement);
};

enum firing_kind {
    FIRING_ENTRY,
    FIRING_RETURN,
    FIRING_RETURN_WITH_CHAINS,
    FIRING_REPLAYED_ENTRY,
    FIRING_KINDS,
};

struct foreign_entry {
    const struct convention *convention;
    struct firing firing;
};

struct pid_provider {
    struct host *host;
    struct arena arena;
    struct watch *watch;
    struct entrances entrances;
    struct tracees tracees;
    struct tracees forgotten; /* whose probes may still be named by records */
    struct table pointers;    /* variables that were searched for, to their struct pointer_uses */
    struct table told;        /* see copies.c */
    struct table copies;      /* likewise */
    struct user_types *types;

    bool is_prepared; /* the rest is set */
    bool is_fast;
    bool has_started;
    uint64_t next_check_ns;
    struct firing firings[FIRING_KINDS];
    VECTOR(struct foreign_entry *) foreign_entries;
    struct firing deferred_firings[2]; /* see fast/deferrals.c */
    struct table deferred_programs;
    bool has_withdrawn_timer;
    bool reads_through_stack_argument; /* some clause does, so it must stay an address */

    VECTOR(struct pid_program *) programs;
    VECTOR(struct pid_program *) chain_programs;
    size_t return_count; /* of probes that have been matched */
    struct pid_probes unplaced;
    struct placements unplaced_markers;
    struct pid_probes unbound;
    struct links hold_points;        /* for the unbound */
    VECTOR(struct function *) queue; /* those whose exits have more to do */

    struct table plans; /* an exit plan to its index, plus 1 */
    struct pid_control *control;
};

/* Then most callees are probed anyway, and some path is sure to lead to any common function. */
static inline bool has_many_returns(const struct pid_provider *provider)
{
    return provider->return_count > MANY_RETURNS;
}

/* provider.c */
void pid_prepare(struct pid_provider *provider);
struct pid_program *pid_find_program(struct pid_provider *provider, int fd, const struct site *site,
                                     const struct needs *needs);

/* matching.c */
struct tracee *pid_find_tracee(struct pid_provider *provider, pid_t pid, struct error *error);
bool pid_match(void *self, const struct pattern *pattern, struct probes *out, struct error *error);
void pid_suggest(void *self, const struct pattern *pattern, struct nearest *out);
bool pid_may_match_later(void *self, const struct pattern *pattern);

/* copies.c. copies_admit is false for a clone whose arguments would mislead. */
void copies_sort_out(struct pid_provider *provider, struct tracee *tracee, struct candidates *all);
void copies_tell(struct pid_provider *provider, struct pid_probe *probe);
enum coverage copies_coverage(void *self, const struct probe *entry);
bool copies_admit(struct pid_provider *provider, const struct pid_probe *probe,
                  uint32_t used_arguments);

/* functions.c */
struct module *tracee_module(const struct tracee *tracee, const struct elf_file *elf); /* or NULL */
struct function *function_get(struct tracee *tracee, struct elf_file *elf, uint64_t start);
struct body *function_body(struct pid_provider *provider, struct function *function); /* or NULL */
bool function_is_in_file(const struct function *function, uint64_t address, struct error *error);
bool function_is_unchanged_at(const struct function *function, uint64_t address,
                              struct error *error);
bool function_is_unchanged(const struct function *function, struct error *error);
bool function_check_exits(struct pid_provider *provider, struct function *function,
                          struct error *error);
bool function_anchor_probe(struct pid_provider *provider, struct pid_probe *probe,
                           struct error *error);
void pid_functions_forget(struct tracee *tracee);

/* firings.c */
void firings_describe(struct pid_provider *provider);
const struct firing *firings_choose(struct pid_provider *provider, const struct pid_probe *probe);
const struct firing *firings_for_replay(const struct pid_provider *provider,
                                        const struct firing *firing); /* or NULL */
struct needs firings_needs(const struct pid_provider *provider, const struct pid_probe *probe,
                           uint32_t used_arguments);

/* pointers.c */
bool pointer_is_called(struct pid_provider *provider, const struct module *module,
                       const struct symbol *symbol);
bool pointer_bind(struct pid_provider *provider, struct pid_probe *probe);
bool pointer_await(struct pid_provider *provider, struct pid_probe *probe, struct error *error);
void pointers_report(struct pid_provider *provider);
void pointers_close(struct pid_provider *provider);

/* exits.c */
void exits_add_probe(struct pid_provider *provider, struct pid_probe *probe);
bool exits_place(struct pid_provider *provider, struct placements *placements, struct error *error);
struct function *exits_find_callee(struct pid_provider *provider, const struct function *function,
                                   const struct body_exit *exit); /* NULL if it is not known */
void exits_serve_tail_call(void *self, const struct request *request);
void exits_forget_unmapped(struct pid_provider *provider, struct tracee *tracee);

/* exit_plans.c */
/* Appends the functions that are called just before this exit, and whose exits stand in for it. */
void exit_plans_find_last_calls(struct pid_provider *provider, struct function *function,
                                const struct body_exit *exit, struct function_list *out);
void exit_plans_place(struct pid_provider *provider, struct function *function,
                      struct placements *out);

/* placement.c */
int placements_compare(const void *left, const void *right); /* the later one runs first */
bool placements_attach(struct pid_provider *provider, struct placements *placements,
                       struct error *error);

/* moved_code.c. Check after each refresh of the process, before its threads are released. */
bool moved_code_await(struct pid_provider *provider, struct tracee *tracee, struct error *error);
void moved_code_check(struct pid_provider *provider, struct tracee *tracee);
void moved_code_stop(struct tracee *tracee);
