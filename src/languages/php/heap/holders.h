/*
 * What keeps each block of a PHP heap alive. It reads a copy of the process from outside, and so
 * needs no agent, and counts every block, tracked or not.
 *
 *     php_holders_announce -> php_holders_search ... -> php_holders_note -> php_holders_close
 */
#pragma once

#include "base/notice.h"
#include "process/process.h"
#include "providers/heap/holders.h"
#include "providers/heap/options.h"

/* The caller zeroes it, and sets the members down to `context`. */
struct php_holders {
    const struct leaks_options *options;
    const struct notifier *notifier;

    /*
     * Optional: gives the stack that allocated the block which started there when the process
     * stopped. Returns how many blocks that one stands for, or 0 if it is not tracked.
     */
    double (*stack_of)(void *context, pid_t pid, uint64_t address, uint64_t *stack);
    void (*while_stopped)(void *context, pid_t pid); /* optional */
    void *context;

    struct holders holders;
    uint64_t failures;
    pid_t announced;
};

/* Says how long a search would stop the process, and fails if that needs a flag. */
bool php_holders_announce(struct php_holders *self, struct process *process, struct error *error);

/* Says why if it fails. A process that is between requests has no values, and is not stopped. */
void php_holders_search(struct php_holders *self, struct process *process);

void php_holders_note(const struct php_holders *self, struct snapshot *snapshot);
void php_holders_close(struct php_holders *self);
