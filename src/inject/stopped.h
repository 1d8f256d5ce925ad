/*
 * A process with every thread stopped, which is the only state in which sonde changes one. Keep it
 * short, and use it from one thread. If sonde dies at any instant, the process runs on as it was.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/vector.h"
#include "inject/sleeping.h"
#include "process/process.h"

struct stopped_thread {
    pid_t tid;
    uint64_t pc; /* where it goes on; an interrupted system call restarts just before it */
    uint64_t sp;
    uint64_t storage_pointer;
    bool in_system_call;
    bool has_seccomp;
    bool has_shadow_stack;
    bool is_borrowed;       /* the caller already traced it, and keeps it */
    struct sleeper sleeper; /* as it was found */
};

/* How a stop shows to the program in spite of inject/interruption.h. */
enum stop_effect {
    STOP_IS_HIDDEN,
    STOP_RESTARTS_TIMEOUT,
    STOP_SHORTENS_CALL,
    STOP_EFFECTS,
};

struct noticed_stop {
    pid_t tid; /* or 0 */
    int64_t system_call;
};

struct stopped {
    struct process *process; /* refreshed by stopped_open, and whenever src/inject needs to */
    VECTOR(struct stopped_thread) threads;
    int memory_fd;
    struct remote *remote; /* inject/remote.c's, from the first remote call on */
    uint64_t stub;         /* likewise */
    sigset_t caller_mask;
    struct noticed_stop unreported[STOP_EFFECTS];
};

/*
 * Fails, having changed nothing, without the right to ptrace or under a debugger; error->number
 * is ESRCH if the process has gone. A thread that the calling thread holds in a ptrace stop
 * (seized, with PTRACE_O_TRACESYSGOOD) is borrowed, and is still stopped after stopped_close.
 */
bool stopped_open(struct stopped *stopped, struct process *process, struct error *error);

/*
 * For one who traces a thread, which is in a stop that it would not have had untraced: has it
 * finish the system call that it was in. stopped_open does so for the threads that it stops.
 */
void stopped_hide_stop(struct process *process, pid_t tid);

/* Lets the process run. Accepts what a failed open left, and a zeroed struct. */
void stopped_close(struct stopped *stopped);

bool stopped_read(const struct stopped *stopped, uint64_t address, void *bytes, size_t size,
                  struct error *error);

/* Writes to read-only private pages too. Use inject/patches.h for what must be undone. */
bool stopped_write(const struct stopped *stopped, uint64_t address, const void *bytes, size_t size,
                   struct error *error);

/* Makes a thread go on at another address. */
bool stopped_move_thread(struct stopped_thread *thread, uint64_t pc, struct error *error);
