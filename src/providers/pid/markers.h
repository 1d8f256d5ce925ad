/*
 * A marker is a nop that another provider probes, as USDT does. Under -x fastprobes this one places
 * it among its own probes, so that a process has one patcher, one recorder and one order of firing.
 */
#pragma once

#include "providers/uprobe/uprobe.h"

struct marker_site {
    struct uprobe_site uprobe; /* with a module */
    uint64_t address;          /* in the file */
    const char *provider;      /* its name, without the pid */
    bool is_silent;            /* it is there only for its semaphore */
};

/* The guard that a firing must have if its sites are to be taken; may be NULL. */
const struct location *markers_guard(struct host *host);

/*
 * In a provider's `attach`, for a site whose detail is a marker_site. False if it is left to the
 * caller. Otherwise it is attached at the end of this round.
 */
bool markers_take(struct host *host, const struct site *site, int program_fd, struct links *links);
