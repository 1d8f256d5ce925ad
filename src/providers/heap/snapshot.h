/*
 * What is outstanding at one moment, summed for each process and stack. A tracker counts its blocks
 * into one, and every report is made from it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/arena.h"
#include "base/table.h"
#include "base/vector.h"

/* What a scan made of a block. */
enum reach {
    REACH_UNKNOWN, /* not scanned */
    REACH_REACHABLE,
    REACH_POSSIBLY_LOST,   /* only pointers into its middle lead to it */
    REACH_INDIRECTLY_LOST, /* only lost blocks point to it */
    REACH_LOST,
    REACH_KINDS,
};

/* Fractional, because a sampled block stands for several. */
struct amount {
    double bytes;
    double blocks;
};

/* From the least like a leak to the most. */
enum trend_verdict {
    VERDICT_UNKNOWN, /* it is too early to say */
    VERDICT_STEADY,
    VERDICT_UNCONFIRMED, /* it grows, unless that is garbage which a collector has yet to find */
    VERDICT_GROWING,
};

struct trend {
    enum trend_verdict verdict;
    double bytes_per_second;
    double doubt; /* of unconfirmed growth: 0 if nothing speaks against a leak */
};

struct snapshot_block {
    pid_t pid;
    uint64_t stack; /* the tracker's own number for it */
    uint64_t size;
    uint64_t allocated_ns; /* CLOCK_MONOTONIC */
    enum reach reach;
    double weight; /* how many blocks it stands for; 0 means 1 */

    /* Of a descriptor: what it is open on, which is escaped and copied, and its number. */
    const char *name;
    int descriptor;
};

struct snapshot_name {
    const char *name;
    pid_t pid;
    int descriptor;
};

struct descriptor_use {
    pid_t pid;
    uint64_t open;
    uint64_t limit;
};

struct snapshot_row {
    pid_t pid;
    uint64_t stack;
    struct amount amounts[REACH_KINDS]; /* of the blocks that are old enough */
    double variance;                    /* of their bytes, where they are sampled */
    double bytes_of_any_age;
    uint64_t oldest_ns; /* when the first and the last of them were allocated */
    uint64_t newest_ns;
    VECTOR(struct snapshot_name) names;
    bool is_judged; /* by the tracker */
    struct trend trend;
};

/* Something that the tracker missed: "COUNT WHAT", as in "12 allocations were not recorded: ...".
 */
struct snapshot_drop {
    const char *key; /* for JSON, such as "allocations" */
    const char *what;
    uint64_t count;
};

/* The memory that a process has in RAM, in bytes. */
struct residency {
    uint64_t anonymous;
    uint64_t files; /* and shared memory */
    uint64_t older; /* what was anonymous when tracking began */
};

/* What a runtime itself says of its heap, in bytes. Each is 0 if it is not known. */
struct runtime_figures {
    uint64_t used;      /* garbage included */
    uint64_t committed; /* taken from the system */
    uint64_t resident;  /* of that; if unknown, all is taken to be */
};

struct holders;
struct older_blocks;

struct snapshot {
    uint64_t now_ns;
    uint64_t older_than_ns;
    uint64_t min_size;
    bool is_for_history;           /* which needs only the rows' totals */
    struct descriptor_use fullest; /* of the running process that is nearest its limit */
    const char *tracker_name;      /* a tracker that has several ways of working may say which */
    VECTOR(struct snapshot_row *) rows;
    VECTOR(struct snapshot_drop) drops;
    const struct holders *holders;    /* or NULL */
    const struct older_blocks *older; /* of a native heap that was searched; or NULL */
    struct residency residency;       /* the sum over `resident_pids` */

    /* A managed heap's tracker sets these. */
    uint64_t sample_bytes;          /* 0 if it sees every block. The weights give the error */
    struct runtime_figures figures; /* the sum over its processes */
    const char *caveat;             /* a sentence for the report, or NULL */

    /* For the native tracker: whether a mapping is a managed heap's. May be NULL. */
    bool (*is_managed)(void *context, pid_t pid, uint64_t address, uint64_t size);
    void *context;

    struct table resident_pids;
    struct table rows_by_key;
    struct table process_names;
    struct arena arena;
};

/* Applies --older-than and --min-size, so a tracker counts every block that it has. */
void snapshot_count(struct snapshot *snapshot, const struct snapshot_block *block);

/* For blocks whose sizes and ages are not known one by one. */
void snapshot_count_amount(struct snapshot *snapshot, pid_t pid, uint64_t stack,
                           struct amount amount);

/* For a heap with garbage in it, of which a history of totals can't tell what grows. */
void snapshot_judge(struct snapshot *snapshot, pid_t pid, uint64_t stack, struct trend trend);

/* The name is copied, and need not be escaped. */
void snapshot_name_process(struct snapshot *snapshot, pid_t pid, const char *name);
const char *snapshot_process_name(const struct snapshot *snapshot, pid_t pid); /* "" if unnamed */

void snapshot_add_residency(struct snapshot *snapshot, pid_t pid, struct residency residency);

/* `count` is the total since the start, and may be 0. The strings are literals. */
void snapshot_note_drop(struct snapshot *snapshot, const char *key, const char *what,
                        uint64_t count);

void snapshot_close(struct snapshot *snapshot);
