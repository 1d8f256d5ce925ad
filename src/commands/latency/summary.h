/* A row's figures for one report, in nanoseconds, and the writers that show them. */
#pragma once

#include "commands/latency/latency.h"

enum {
    SUMMARY_POWERS = 64,
};

/* A part of the calls' time. */
struct share {
    const char *name; /* of a system call; "" for being blocked outside any */
    uint64_t ns;
};

/* A line that calls a function of the tree. */
struct call_place {
    const char *file;
    unsigned line;
    uint64_t ns;
};

/* A function whose overrides are not timed. */
struct overridden {
    const char *label;
    struct strings by;
};

/* A function in the tree of --callees. Its amount includes its children's. */
struct callee {
    const char *name;
    struct amount amount;
    VECTOR(struct call_place) places; /* in its parent, the dearest first */
    VECTOR(struct callee *) children; /* the dearest first */
};

struct summary {
    const struct row *row;
    const struct account *account;
    uint64_t calls, total_ns, min_ns, p50_ns, p90_ns, p99_ns, max_ns;
    uint64_t running;
    bool began_earlier; /* those calls, than sonde */
    bool misses_calls;  /* they go to copies of the function */
    uint64_t floor_ns;
    uint64_t powers[SUMMARY_POWERS]; /* the calls that took from 2^n up to 2^(n+1) ns */

    uint64_t on_cpu_ns;
    VECTOR(struct share) blocked; /* the longest first */
    struct callee callees;
};

/* What may have become of a function that has no calls, the surest first. */
enum idle_verdict {
    IDLE_NOT_CALLED,
    IDLE_UNLESS_INLINED,
    IDLE_BUT_FOR_EARLIER_CALLS,
    IDLE_BUT_FOR_INLINED_CALLS,
};

struct report {
    const struct latency *latency;
    bool is_final; /* it covers the whole run, and not the last interval */
    bool targets_have_exited;
    uint64_t duration_ns;
    VECTOR(struct summary) called;      /* by falling total */
    struct strings idle;                /* functions that were not called */
    struct strings doubtful;            /* those of them that may have run all the same */
    struct strings missing;             /* names that have matched nothing so far */
    VECTOR(enum idle_verdict) verdicts; /* of each of `idle` */
    VECTOR(struct overridden) overridden;
};

/* One call, for --events and --slower-than. */
struct call {
    const struct row *row;
    const char *process_name; /* untrusted, as is the URI */
    const char *uri;
    const char *thread; /* its runtime's name for it, also untrusted; or NULL */
    uint64_t pid, tid, duration_ns, wall_ns;
    struct strings stack;
    const char *line;          /* that ran a query, or NULL */
    const char *asked;         /* the question's text, which is untrusted too */
    const struct value *shown; /* for each expression of --show */
};

void summary_make(struct latency *latency, bool is_final, struct arena *arena, struct report *out);
void summary_make_callees(struct latency *latency, struct arena *arena, struct summary *summary);

void latency_text_report(const struct report *report, struct text *out);
void latency_text_call(const struct latency *latency, const struct call *call, struct text *out);
void latency_json_report(const struct report *report, struct text *out);
void latency_json_call(const struct latency *latency, const struct call *call, struct text *out);
