/*
 * Holds a running process's memory still for a search: as a copy if that is safe, or else by
 * stopping the process, if the user allows it. The pause is stated before it happens, and after.
 *
 *     is_consistent ... -> prepare -> stop -> is_consistent, note_stop -> copy, resume -> search
 */
#pragma once

#include "base/notice.h"
#include "inject/copy.h"
#include "providers/heap/options.h"

/* The tag of the error that asks for --allow-pause. */
#define PAUSE_NOT_ALLOWED "PAUSE_NOT_ALLOWED"

struct paused_search {
    struct process *process;
    const struct leaks_options *options;
    const struct notifier *notifier;
    pid_t *announced; /* the caller keeps it for pause_announce, so that a stop is stated once */
    const char *heap; /* the title of a managed one, as each heap takes a pause of its own */
    const char *obstacle; /* the caller's own reason why a copy would not do, or NULL */
    uint64_t search_ns;   /* how long `search` may take; 0 to judge by the anonymous memory */
    void *context;

    /*
     * Optional: whether the heap can be read as it is, as it can't in a collection. It is asked
     * while the process runs, with NULL, and again once it is stopped, until both say yes.
     */
    bool (*is_consistent)(void *context, const struct stopped *stopped);

    /* Optional. Just before each stop. */
    void (*prepare)(void *context);

    /* Optional. Takes what a copy lacks, such as registers. In place, `copy` is NULL. */
    bool (*note_stop)(void *context, struct stopped *stopped, const struct copy *copy,
                      struct error *error);

    /* `still` is the copy, or else the stopped process. */
    bool (*search)(void *context, struct process *still, struct error *error);
};

/* Says how long pause_and_search would stop the process, and fails if that needs a flag. */
bool pause_announce(const struct paused_search *search, struct error *error);

/* If it fails, it has said why, unless the process has gone, and what was found is not valid. */
bool pause_and_search(const struct paused_search *search);
