/*
 * The session's side of the follower: starting -c and finding -p, which processes a description of
 * $target stands for, how long each is held, and when the run is over.
 */
#pragma once

#include "process/follower.h"

struct session;

/* A process that descriptions of the first target also mean: a worker, or the daemon it became. */
struct stand_in {
    struct followed *followed;
    uint64_t due_ns;     /* unless 0, it gets no probes until then */
    bool has_new_code;   /* since the last round of attaching */
    bool is_late;        /* it has been running without the probes that it may get */
    bool may_take_agent; /* its runtime is its own, and was found at a safe moment */
    bool has_told_lateness;

    /* For selected.c. */
    pid_t agent_pid;           /* under which its agent is known: its own, or a forebear's */
    uint64_t runtime_check_ns; /* when to ask whether its runtime has started; 0 for never */
    uint64_t ready_ns;         /* since when it has had all the probes that it could */
    bool has_late_probes;
};

struct targets {
    VECTOR(struct stand_in) stand_ins;
    size_t worker_count;    /* that have been seen, other than the targets */
    size_t late_count;      /* of processes that got their probes after they had begun */
    size_t unpatched_count; /* of workers that came too late for fastprobes */
    bool has_new_code;      /* in any process that has probes */
    bool has_told_of_orphans;

    /* For session_await_program. */
    uint64_t await_began_ns;
    bool is_awaiting;
    bool has_reminded;
    VECTOR(pid_t) arrivals; /* held, and yet to be returned */
    pid_t last_arrival;
};

/* Fills in host->targets. Commands are left held. */
bool targets_open(struct session *session, struct error *error);

/* When the script is known, and before it starts. */
void targets_start(struct session *session);

/* Lets every process that is held run. */
void targets_release(struct session *session);

/* Has the listeners told what has happened, and ends the run if nothing is left to trace. */
void targets_turn(struct session *session);

/* Whether held commands are ending by themselves, after a Ctrl-C that has reached them too. */
bool targets_need_time(struct session *session);

/* Of processes that ran without their probes, so far. It never falls. */
size_t targets_late_count(const struct session *session);

/* Says which processes the run has not seen, or not from their start. */
void targets_report(struct session *session);

/* Ends and reaps the commands. */
void targets_close(struct session *session);
