/* Has the agent in agents/timer time native functions, from trampolines at their entries and exits.
 */
#pragma once

#include "providers/pid/fast/area.h"
#include "providers/pid/pid.h"

struct timed_hook {
    struct function *function; /* that holds the instruction */
    const struct probe *probe; /* of the function that is timed */
    struct hook hook;
};

struct timed_hooks {
    VECTOR_OF(struct timed_hook);
};

/* The provider's `time`. error->number is ENOTSUP if the function, or its returns, can't be found.
 */
struct timing_function *native_timers_add(void *self, struct probe *entry, struct error *error);

/* The entry probe by which the function is timed, if its calls are deferred; else NULL. */
const struct pid_probe *native_timers_deferring(const struct function *function,
                                                uint64_t *selector);
void native_timers_withdraw(const struct pid_probe *entry); /* before the process is patched */
const struct agent *native_timers_agent(const struct tracee *tracee);

/* What the process's trampolines must call. */
const struct timed_hooks *native_timers_hooks(const struct tracee *tracee);

/* Before the patches are applied: maps the results of as many functions as there are now. */
bool native_timers_install(struct tracee *tracee, struct stopped *stopped, struct error *error);

/* Once they are undone: gives back the pages of this sonde's timers, and of any that has gone. */
bool native_timers_release(const struct tracee *tracee, struct stopped *stopped,
                           struct error *error);

/* Names the functions whose hooks are not in place, or not any more. */
void native_timers_check(struct pid_provider *provider, struct tracee *tracee);

void native_timers_close(struct tracee *tracee);
