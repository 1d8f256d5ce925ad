/*
 * Follows a -c command and all its descendants with ptrace, so that each is caught before its first
 * allocation and after its last. Signals are passed on. If sonde dies, the kernel lets them all go.
 *
 * A process can have only one tracer, so one that another wants to trace is let go (tracers.h).
 */
#pragma once

#define follower_close heap_follower_close

#include "base/error.h"
#include "base/notice.h"
#include "base/table.h"
#include "heap/lineage.h"
#include "process/process.h"

struct follower {
    struct lineage_observer observer;
    struct processes *processes;
    const struct notifier *notifier;
    pid_t first_pid;
    bool first_has_ended;
    int wait_status;          /* of the first process */
    uint64_t asked_to_end_ns; /* when a process was last sent SIGINT or SIGTERM */
    bool is_killing;
    pid_t pid_to_hold;
    struct table tasks; /* by tid */
    VECTOR(struct thread_group *) groups;
};

/* Starts the command, and leaves it held until follower_release. */
bool follower_start(struct follower *follower, const char *command, struct error *error);

/* Deals with what has happened, without waiting. SIGCHLD says when there is more. */
void follower_pump(struct follower *follower);

static inline bool follower_is_over(const struct follower *follower)
{
    return follower->groups.count == 0;
}

/* Stops every thread of a process in such a way that stopped_open can borrow it. */
bool follower_hold(struct follower *follower, pid_t pid, struct error *error);
void follower_release(struct follower *follower, pid_t pid);

/* Kills every process, and pumps until they have gone. */
void follower_kill(struct follower *follower);

void follower_close(struct follower *follower);
