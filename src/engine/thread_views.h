/*
 * What threads are doing now. Probes tell of those that run. No probe fires in one that stays
 * asleep, so the same walker is run in its place (abi/stand_in.h). None is stopped or woken.
 */
#pragma once

#include "abi/thread_view.h"
#include "process/process.h"
#include "providers/host.h"

struct thread_views {
    struct host *host;
    int views_fd;
    int program_fd;
    struct stand_in *stand_in;
};

/* Before the script is compiled, if it calls thread_view_note. */
void thread_views_define_constants(struct host *host);

/* A constant that ends a sleeper's stack with the lock that it waits for, as thread_view_note does.
 */
#define THREAD_VIEWS_SHOW_LOCKS "VIEWS_SHOW_LOCKS"

/* After session_compile. The engine owns all that it opens. */
bool thread_views_open(struct thread_views *views, struct host *host, struct error *error);

/*
 * Gives a view to each thread that has none and is off its CPU. That of a thread which has run
 * meanwhile may be torn, so the caller's own probes must replace it or take precedence.
 */
void thread_views_add_sleepers(struct thread_views *views, struct process *process);

/* False if the thread has none. Its strings are terminated, and untrusted. */
bool thread_views_get(const struct thread_views *views, pid_t tid, struct thread_view *out);

/* The same, and forgets it, so that the thread can be given another. */
bool thread_views_take(const struct thread_views *views, pid_t tid, struct thread_view *out);
