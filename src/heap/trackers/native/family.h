/*
 * The processes that are tracked: the -c command or the -p process, and its descendants. Each has a
 * live heap, which a sensor fills. The agent and the uprobes are the two sensors, and all else is
 * common to them, so they give the same report.
 *
 * A thread of its own drains the sensor's events. It holds `lock` meanwhile, and so must the main
 * thread, to touch the live heap of a live member or anything else that `drain` uses.
 */
#pragma once

#include <pthread.h>

#include "heap/reach/older.h"
#include "heap/trackers/native/allocators.h"
#include "heap/trackers/trackers.h"
#include "process/follower.h"
#include "providers/heap/blocks/live_heap.h"
#include "providers/heap/blocks/losses.h"
#include "providers/heap/drainer.h"
#include "providers/heap/holders.h"

struct family;

/* One run of one program in one process. */
struct family_member {
    struct process *process; /* NULL once it has departed */
    pid_t pid;
    char name[sizeof(((struct process *)0)->name)]; /* at its departure */
    struct live_heap *live_heap;
    uint64_t stack_base;
    bool live_heap_is_whole;    /* it has been kept since the program started */
    struct residency residency; /* when it was last measured */
    bool is_attached;
    bool has_loaded; /* set by `drain`: its libraries have changed */
    void *detail;    /* the sensor's */
};

struct family_members {
    VECTOR_OF(struct family_member *);
};

enum departure {
    MEMBER_ENDED,
    MEMBER_REPLACED,   /* by exec */
    MEMBER_STILL_RUNS, /* and is to be left as it was found */
};

struct sensor {
    const char *name;
    void *(*open)(struct family *, struct error *);

    /* Starts on a new program. It may not have changed the process if it fails. */
    bool (*attach)(void *self, struct family_member *, struct error *);
    bool (*inherit)(void *self, const struct family_member *parent, struct family_member *child,
                    struct error *);

    /* After has_loaded, with the process refreshed. */
    bool (*refresh)(void *self, struct family_member *, struct error *);

    /* No events come for the member after this.  */
    void (*detach)(void *self, struct family_member *, enum departure);

    /* With the lock: takes the events that have arrived, and returns how many. */
    size_t (*drain)(void *self);

    /*
     * With the lock: drains, removes blocks with missed releases, and updates `losses`. It applies
     * all events too, unless the live heaps `may_lag`.
     */
    void (*settle)(void *self, bool may_lag);

    void (*name_stack)(void *self, uint64_t stack, struct stack_frames *out);

    /* Optional: frees what names the stacks of each stack_base that is not a key of `kept`. */
    void (*sweep)(void *self, const struct table *kept);

    void (*close)(void *self);
};

extern const struct sensor agent_sensor;
extern const struct sensor uprobe_sensor;

struct family {
    const struct leaks_options *options;
    struct host *host;
    const struct notifier *notifier;
    struct allocators allocators;

    const struct sensor *sensor;
    void *sensing;
    struct family_members members;
    struct family_members departed;      /* whose blocks stay in the report */
    struct family_members discarded;     /* freed when no caller can still hold one */
    VECTOR(struct followed *) newcomers; /* whose programs are too young to be worth stopping */
    size_t unswept;                      /* programs that have ended since the last sweep */
    struct losses losses;
    struct holders holders;
    pid_t announced;
    struct older_blocks older;
    uint64_t end_ns;     /* of the run, if a search followed it, whose time no report counts */
    uint64_t unsearched; /* processes for which --holders failed */

    pthread_mutex_t lock;
    int wake_fd; /* by which the other thread has the session take a turn */
    uint64_t next_settle_ns;
    struct drainer drainer;
    bool is_loading; /* one dlopen, which may be waiting, is often followed by more */
};

/* From now on the family keeps up with the follower, and a -p process's workers are newcomers. */
void family_follow(struct family *family);

/* Adds members for the newcomers that have run for `age_ns`. */
void family_track_newcomers(struct family *family, uint64_t age_ns);

/* Adds a member for the program that the process runs now. */
bool family_track(struct family *family, const struct followed *followed, struct error *error);

/* Brings the live heaps up to date. */
void family_settle(struct family *family);

/* The member and its live heap stay. */
void family_detach(struct family *family, struct family_member *member, enum departure departure);

void family_measure(struct family_member *member);

/* Each sets the classes of the member's blocks, and finds their holders if those are wanted. */
void family_search_ending(struct family *family, struct family_member *member,
                          const struct last_threads *threads);
void family_search_running(struct family *family, struct family_member *member);

/* Says how long family_search_running would stop the process, and fails if that needs a flag. */
bool family_announce_search(struct family *family, struct process *process, struct error *error);

/* Frees the discarded members, and now and then what was known of their processes. */
void family_sweep(struct family *family);
void family_free_members(struct family_members *members);

/*
 * Before and after stopped_open, which can't stop threads that the ptracer traces. Holding fails
 * if the member is detached meanwhile.
 */
bool family_hold(struct family *family, const struct family_member *member, struct error *error);
void family_release(struct family *family, const struct family_member *member);

/* For `drain`: has the main thread take a turn soon, or also call `refresh`. */
void family_wake(struct family *family);
void family_note_load(struct family *family, struct family_member *member);

void family_start_draining(struct family *family);
void family_stop_draining(struct family *family);
