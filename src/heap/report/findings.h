/*
 * From snapshots to a report. The history remembers each stack's bytes over the whole run, for the
 * verdicts. Stacks whose frames read the same, in any process, make one finding.
 */
#pragma once

#include <math.h>

#include "heap/report/trend.h"
#include "providers/heap/holders.h"
#include "providers/heap/tracker.h"
#include "report/weighted_stacks.h"

#define REACH_BIT(reach) (1U << (reach))
#define NO_TRACKER "none" /* the name of the native heap's, where there is none */

struct baseline;
struct suppressions;

struct history {
    const struct tracker *tracker;
    void *tracking;
    uint64_t start_ns;
    uint64_t first_resident; /* of a managed heap, when its runtime first told of it */

    uint64_t times_ns[TREND_SAMPLES];
    size_t sample_count;
    uint64_t spacing_ns; /* doubles whenever the samples are thinned out */

    struct table stacks;  /* by the tracker's number */
    struct table origins; /* by their frames */
    struct table types;
    struct table frames; /* by their description */
    struct arena arena;
};

/* A named stack. */
struct origin {
    const struct stack_frame *const *frames; /* innermost first */
    size_t frame_count;
    const char *type; /* of what it allocated, or NULL */
    bool is_cut_short;
    bool is_runtimes;
    bool is_languages;  /* that runtime is not C's */
    bool is_allocators; /* what it holds is handed out again, and counted then */
    size_t serial;      /* orders findings of the same size */
};

struct finding {
    const struct origin *origin;
    struct amount total;
    struct amount amounts[REACH_KINDS];
    double variance;
    uint64_t oldest_age_ns;
    uint64_t newest_age_ns;
    struct trend trend;
    bool is_judged; /* by the tracker */
    VECTOR(pid_t) pids;
    VECTOR(double) bytes_by_pid;        /* one for each of those */
    VECTOR(struct snapshot_name) names; /* of descriptors */
    double *samples;
    const struct holder *holder; /* that has most of it, or NULL */
    double held_bytes;
    bool is_running;             /* its process is, so growth is a leak even if it is reachable */
    unsigned suppressed_reaches; /* REACH_BITs, which its amounts leave out */
    bool is_bookkeeping;         /* of a managed heap that is tracked */
    bool is_known;               /* to the baseline */
};

/* Blocks that were not tracked, of one class or size. */
struct older_finding {
    const char *name;
    struct amount total;
    const struct amount *amounts; /* by reach */
    const struct holder *holder;
    double held_bytes;
};

struct suppressed {
    const char *rule;
    struct amount amount;
};

struct process_total {
    pid_t pid;
    const char *name;
    struct amount total;
};

/* Where resident memory is, in bytes. The four parts add up to the total. */
struct resident {
    uint64_t total; /* 0 if it is not known */
    uint64_t tracked;
    uint64_t older;
    uint64_t files;
    uint64_t rest;
    uint64_t absent; /* tracked, and beyond all that is resident */

    /* How much of the older, and of the rest, is in managed heaps. */
    uint64_t older_managed;
    uint64_t newer_managed;
};

/* It borrows the snapshot and the history. Findings and processes are largest first. */
struct report {
    const struct leaks_options *options;
    const struct snapshot *snapshot;
    const struct report *next; /* of the run's next heap, which is a managed one */
    bool is_managed;
    bool is_absent; /* the native heap, where it is not tracked */
    const struct history *history;
    const char *tracker_name;
    uint64_t sample_bytes;
    uint64_t elapsed_ns;
    bool is_final;
    bool was_scanned;
    const struct suppressions *suppressions;
    const struct baseline *baseline; /* or NULL */

    struct amount total;
    double variance;
    struct amount amounts[REACH_KINDS];
    struct amount unwalked;   /* whose stacks lack their language's frames */
    struct amount runtimes;   /* set apart, and in no other figure */
    bool has_languages_own;   /* among those */
    struct amount suppressed; /* set apart too */
    VECTOR(struct suppressed) used_rules;
    struct resident resident;
    struct amount *held; /* by the index of a holder, without its children's */
    VECTOR(struct finding *) findings;
    VECTOR(struct older_finding) older; /* in no other figure but `held` */
    struct amount older_amounts[REACH_KINDS];
    VECTOR(struct process_total *) processes;
    struct arena arena;
};

#define report_for_each(each, first) \
    for (const struct report *each = (first); each; each = each->next)

void history_open(struct history *history, const struct tracker *tracker, void *tracking);
uint64_t history_next_sample_ns(const struct history *history);
void history_add(struct history *history, const struct snapshot *snapshot);
void history_close(struct history *history);

/* The caller sets the members up to is_absent, and is_final, suppressions and baseline. */
void report_build(struct report *report, struct history *history);
void report_close(struct report *report);

/* Innermost first, and starting with the type as a frame of its own. */
void origin_list_frames(const struct origin *origin, struct stack_frames *out);

/* Two standard deviations, in bytes: an estimate is this near the truth 19 times in 20. */
static inline uint64_t sampling_error(double variance)
{
    return (uint64_t)ceil(2 * sqrt(variance));
}

/* A descriptor weighs one byte. */
static inline enum weight_unit report_unit(const struct report *report)
{
    return report->options->tracks_descriptors ? WEIGHT_DESCRIPTORS : WEIGHT_BYTES;
}

/* Negative if `a` is more like a leak. */
int finding_compare_suspicion(const struct finding *a, const struct finding *b);

/* What is growing is shown before what is only large. */
static inline bool finding_is_growing(const struct finding *finding)
{
    return finding->trend.verdict == VERDICT_GROWING;
}

/* For vector_sort: the largest first. */
int older_findings_compare(const void *left, const void *right);

/* Lost memory, or, where there was no scan to tell, a stack that grows. */
bool finding_leaks(const struct finding *finding);

/* How many findings leak, and are not in the baseline. */
size_t report_count_new_leaks(const struct report *report);

static inline void amount_add(struct amount *total, struct amount amount)
{
    total->bytes += amount.bytes;
    total->blocks += amount.blocks;
}

static inline uint64_t amount_rounded(double figure)
{
    return (uint64_t)(figure + 0.5);
}
