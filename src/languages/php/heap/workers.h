/* The processes whose PHP heaps are tracked, kept up to date from the follower's news. */
#pragma once

#include "languages/php/heap/install.h"
#include "process/follower.h"
#include "providers/heap/drainer.h"
#include "providers/host.h"

enum {
    PHP_LINK_SHIFT = 32, /* of a link's number, in a stack's number */
};

struct php_worker {
    pid_t pid;
    char name[16];
    struct process *process; /* NULL once it has gone */
    struct php_heap_link *link;
    struct php_installation installation;
    struct php_sender *sender; /* NULL until it is known to have allocated */
    struct runtime_figures figures;
};

struct php_workers {
    struct host *host;
    const struct leaks_options *options;
    struct agent agent;
    int reclaimer;
    VECTOR(struct php_worker *) all; /* and those that ended with blocks that are worth a report */
    VECTOR(pid_t) newcomers;
    struct table links; /* by stack_base */
    uint64_t links_made;

    /* The drainer's thread holds the lock, and so must the main one for these and for senders. */
    pthread_mutex_t lock;
    struct drainer drainer;
    VECTOR(struct php_heap_link *) live_links;

    struct losses losses;
    uint64_t partial_requests; /* these two, of links that have been closed */
    uint64_t untracked_requests;
    uint64_t next_settle_ns;
};

void php_workers_open(struct php_workers *workers, struct host *host,
                      const struct leaks_options *options);

/* Takes the processes that are there, and listens for more. Fails if none could be taken. */
bool php_workers_start(struct php_workers *workers, struct error *error);
void php_workers_turn(struct php_workers *workers);

/* Brings the senders, the figures and the losses up to date. */
void php_workers_settle(struct php_workers *workers);

/* The newest with this pid, or NULL. */
struct php_worker *php_workers_find(const struct php_workers *workers, pid_t pid);

/* Its blocks stay as they are now. */
void php_workers_freeze(struct php_workers *workers, struct php_worker *worker);

/* Freezes them all, and takes the agent out of service. */
void php_workers_stop(struct php_workers *workers);
void php_workers_close(struct php_workers *workers);
