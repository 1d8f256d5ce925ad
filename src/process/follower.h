/*
 * The one follower of processes. It keeps the set that a run is about, and tells its listeners what
 * becomes of each:
 *
 *     (forked | executed) -> remapped ... -> replaced -> executed -> ... -> exiting -> exited
 *
 * By itself it only observes, through the kernel's task events if it may and else through /proc. No
 * process waits for that, and the news comes a moment late. A command and its descendants may be
 * handed to inject/ptracer.h instead, which holds each at a fork or an exec until the listeners
 * have returned.
 *
 * With follower_select there are no targets: each process that matches is a worker while it lasts.
 */
#pragma once

#include "arch/thread.h"
#include "process/process.h"
#include "process/selection.h"
#include "process/task_events.h"

#define HOLD_FOREVER UINT64_MAX

/*
 * It lasts until `exited` has returned, and a target's until the follower closes. A listener that
 * keeps its process for longer calls process_hold.
 */
struct followed {
    pid_t pid;
    struct process *process; /* NULL if it went before it could be read; no listener hears of it */
    pid_t parent;            /* 0 unless it was found as a descendant */

    bool is_target;
    bool is_command;  /* sonde's own child */
    bool is_related;  /* a target, or a descendant of one */
    bool is_worker;   /* a target, or a descendant that runs its program or was launched by it */
    bool is_fork;     /* it has not run a program of its own */
    bool is_launcher; /* its program is there to start another: a shell, env, nice and the like */
    bool is_held;     /* it has its libraries, but has run no code of its program */
    bool is_traced;   /* by the ptracer, which tells of it meanwhile */
    bool is_heir;     /* the daemon that a target, or another heir, became */
    bool has_exited;
    bool has_lost_first_thread; /* which, after an exec by another, is not the one that it was */
    int wait_status;            /* of a command that has exited */

    struct followed *heir; /* during `exited` */

    /* Listeners may set these. */
    bool watches_modules;   /* look for `remapped`, and don't only pass on what others have found */
    bool stays_held;        /* after `executed`, until ptracer_release */
    uint64_t hold_until_ns; /* when the ptracer is to leave it to be observed; forks inherit it */

    /* The follower's own. */
    uint64_t image;   /* changes at an exec */
    uint64_t program; /* a hash of the executable's path */
    uint64_t since_ns;
    uint64_t next_look_ns;
    uint64_t rest_ns;
    unsigned generation;
    bool is_gone;
    pid_t session_id; /* of a target, which its heirs have left */
    int pidfd;        /* of a target */
};

struct followed_list {
    VECTOR_OF(struct followed *);
};

struct last_threads {
    VECTOR_OF(struct thread_registers);
    pid_t held_tid; /* keeps the process's memory in being */
};

/* All are optional. They may add processes, but must not call follower_turn. */
struct follower_listener {
    void *context;
    bool hears_unrelated; /* too, which follower_add and FOLLOW_MACHINE bring */

    /* The child has a copy of its parent's memory. One that only shares it may go untold. */
    void (*forked)(void *context, const struct followed *parent, struct followed *child);

    /* The process has given up its program. It may not have been told of before. */
    void (*replaced)(void *context, struct followed *);

    /*
     * It has a new program, or has just been found. Unless it is_held, its libraries may be yet to
     * come. A `failure` says why it could not be held.
     */
    void (*executed)(void *context, struct followed *, const struct error *failure);

    /* It has mapped or unmapped modules, and its `process` shows that. */
    void (*remapped)(void *context, struct followed *);

    /* No thread will run again, but the memory is still there. Only with HOLD_FOREVER. */
    void (*exiting)(void *context, struct followed *, const struct last_threads *);

    void (*exited)(void *context, struct followed *);
};

enum follower_scope {
    FOLLOW_WORKERS = 1,     /* the workers that the targets have, and all that they start later */
    FOLLOW_DESCENDANTS = 2, /* their other descendants too */
    FOLLOW_MACHINE = 4,     /* every process that runs a program of its own, as unrelated */
    FOLLOW_SELECTED = 8,    /* see follower_select */
};

/* Read-only for its users. */
struct follower {
    struct processes *processes;
    struct followed_list targets; /* also those that have exited */
    struct followed_list all;     /* that have not exited, in no order */
    struct table by_pid;
    VECTOR(struct follower_listener) listeners;
    unsigned scope;
    size_t untold_count; /* of a worker's children that exited before they could be read */
    struct task_events events;
    uint64_t next_search_ns; /* of /proc, for what `events` can't tell */
    struct selector *selector;
    VECTOR(struct task_event) doubtful; /* execs that it has turned down, perhaps too early */
    uint64_t next_survey_ns;            /* of /proc, for those that came to match without an exec */
    int epoll_fd;                       /* readable when follower_turn has something to do */
};

struct follower *follower_open(struct processes *processes);
void follower_close(struct follower *follower);

/* The listener is copied. It hears of nothing that has happened already. */
void follower_listen(struct follower *follower, const struct follower_listener *listener);
void follower_unlisten(struct follower *follower, const void *context);

/* Neither tells the listeners. Without follower_widen, only the process itself is followed. */
struct followed *follower_add_target(struct follower *follower, pid_t pid, struct error *error);
struct followed *follower_add(struct follower *follower, struct process *process);

/* Those that it takes in at once are told of as `executed`, parents first. */
void follower_widen(struct follower *follower, enum follower_scope scope);

/* Takes in what matches, now and later, and tells of each as `executed`, parents first. */
void follower_select(struct follower *follower, struct selector *selector);

/* NULL once it has exited. */
struct followed *follower_find(const struct follower *follower, pid_t pid);

/* Tells what has happened, without waiting. Call it many times a second. */
void follower_turn(struct follower *follower);

/* Makes the next turn look at everything, however lately it has. */
void follower_hurry(struct follower *follower);

/* Tells now whether this process has a new program or other modules. A listener may call it. */
void follower_look(struct follower *follower, pid_t pid);

/* For the ptracer, which sees these happen. Each tells the listeners. */
struct followed *follower_note_fork(struct follower *follower, struct followed *parent, pid_t pid,
                                    bool shares_memory);
void follower_note_replaced(struct follower *follower, struct followed *followed);
void follower_note_executed(struct follower *follower, struct followed *followed,
                            const struct error *failure);
void follower_note_exiting(struct follower *follower, struct followed *followed,
                           const struct last_threads *threads);
void follower_note_exited(struct follower *follower, struct followed *followed);
