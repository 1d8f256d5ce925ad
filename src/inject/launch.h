/*
 * Starts a command (-c) and holds it with its libraries mapped and relocated, but before any
 * initialiser has run, so that probes see the very first call.
 *
 * A held child has one thread, which is in a ptrace stop, seized by the thread that started it.
 * No breakpoint is left in it, so if sonde dies the kernel lets it go and it runs on.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/arena.h"
#include "base/error.h"
#include "base/notice.h"
#include "base/vector.h"

/* A command that has not started. A zeroed one is empty. */
struct launch_command {
    struct arena arena;
    struct strings words;  /* the program first, and NULL last */
    const char *path;      /* of the program, found through PATH */
    bool writes_to_stderr; /* in place of standard output */
};

/* Splits a line as a shell would at spaces, quotes and backslashes, but expands nothing. */
bool launch_command_parse(struct launch_command *command, const char *line, struct error *error);

void launch_command_close(struct launch_command *command);

/* Tells of a command that was killed by a signal, and of no other. */
void launch_report_death(const struct notifier *notifier, pid_t pid, int wait_status);

/* A zeroed one has no child. */
struct launch {
    pid_t pid;
    bool is_held;
    bool is_at_entry; /* the initialisers have run */
    int wait_status;  /* once it has ended before it could be held */
};

/*
 * The child shares sonde's standard streams and process group, and starts with the signals
 * that sonde did. A static program is held at its first instruction, a script in its
 * interpreter, and the dynamic loader in the program that it is given.
 */
bool launch_start(struct launch *launch, const struct launch_command *command, struct error *error);

/*
 * Takes a process that the caller has seized, and that is in its PTRACE_EVENT_EXEC stop, to the
 * same hold. Set launch->pid first; it is 0 afterwards if the process has ended and been reaped.
 */
bool launch_hold_after_exec(struct launch *launch, long ptrace_options, struct error *error);

/*
 * Lets the libraries' initialisers run, and holds the main thread again at the program's entry
 * point. Before this, libc has no `environ` yet, and calling dlopen in the child is not safe.
 */
bool launch_run_to_entry(struct launch *launch, struct error *error);

/* Kills and reaps a child that is still held, and so has done nothing. Another is left alone. */
void launch_close(struct launch *launch);
