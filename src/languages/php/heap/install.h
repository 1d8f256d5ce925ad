/* Everything that tracking PHP's heap changes in a process. */
#pragma once

#include "inject/agent.h"
#include "languages/php/heap/link.h"

/* Addresses in the process, which its forks share. */
struct php_installation {
    uint64_t channel;
    uint64_t identity;
    uint64_t found; /* the agent's struct php_heap_found */
    uint64_t leave; /* its php_heap_leave */
};

/* Says why, if this PHP's heap can't be tracked. It only reads. */
bool php_install_check(struct process *process, struct error *error);

/* Whether the process already reports to this link, as a fork of one that did. */
bool php_install_find(struct php_heap_link *link, const struct agent *agent,
                      struct process *process, struct php_installation *out);

/* Stops the process for a moment. If that fails, it runs on as it was. */
bool php_install(struct php_heap_link *link, const struct agent *agent, struct process *process,
                 struct php_installation *out, struct error *error);

/* The link's patches must have been closed. */
bool php_install_undo(const struct php_heap_link *link, struct stopped *stopped,
                      const struct php_installation *installation, struct error *error);
