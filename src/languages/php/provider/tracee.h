/* One -p or -c target that is PHP, from the first description that names it until sonde ends. */
#pragma once

#include "languages/php/provider/link.h"
#include "languages/php/provider/obstacles.h"
#include "languages/php/provider/pool.h"
#include "providers/host.h"
#include "providers/replay/batches.h"

enum php_tracee_state {
    TRACEE_UNTOUCHED,
    TRACEE_STARTING, /* the agent has joined, and waits for PHP's startup to end */
    TRACEE_TRACED,
    TRACEE_SKIPPED,
    TRACEE_RELOADING, /* PHP has been loaded afresh, without the agent's hooks */
};

struct php_tracee {
    struct host *host;
    struct php_runtime runtime;
    struct process_image image;
    struct php_build build;
    struct php_catalog catalog;
    bool has_listed_functions;
    bool is_optional; /* only a glob named it, so a failure skips it */

    /* What is wanted. The channel's copy may have been overwritten. */
    VECTOR(struct php_name) patterns;
    uint32_t events;
    uint32_t timings_used;
    bool has_new_wishes;
    const char *path_names[VALUE_MAX_PATHS]; /* of those that are in the channel */
    bool has_complained[VALUE_MAX_PATHS];

    enum php_tracee_state state;
    struct agent *agent; /* relatives share one, which the provider owns */
    struct php_link link;
    struct batches *batches;
    uint64_t trigger; /* what the agent made of sapi_module.activate */
    uint64_t next_check_ns;
    bool has_reloaded; /* and has been joined again; the provider clears it */
};

bool php_tracee_open(struct php_tracee *tracee, struct host *host, struct process *process,
                     struct error *error);

/* Adds the functions that the target and some of its workers have loaded now to the catalog. */
void php_tracee_list_functions(struct php_tracee *tracee);

bool php_tracee_wish(struct php_tracee *tracee, const struct php_name *pattern,
                     struct error *error);

/* Makes the channel, which changes nothing in the target. Needs `agent`. */
bool php_tracee_connect(struct php_tracee *tracee, struct error *error);

/* Goes on in the daemon that the target has become, as php-fpm does at each reload. */
void php_tracee_move(struct php_tracee *tracee, pid_t pid);

/* After a failure: whether the run goes on without it. */
bool php_tracee_skip(struct php_tracee *tracee, const struct error *cause);

/* As a provider's. */
bool php_tracee_start(struct php_tracee *tracee, struct error *error);
bool php_tracee_refresh(struct php_tracee *tracee, bool *changed, struct error *error);
void php_tracee_stop(struct php_tracee *tracee);
void php_tracee_close(struct php_tracee *tracee);
