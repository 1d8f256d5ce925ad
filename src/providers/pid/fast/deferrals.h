/*
 * The entry and return probes of a function whose calls the timer defers (abi/timing_deferral.h).
 * They are at the agent's sites, and the function has only the timer's hooks.
 */
#pragma once

#include "providers/pid/pid.h"

/*
 * For `sites`. False for any other probe, and where the entry's clauses read more than the timer
 * keeps, which is then taken off the function.
 */
bool deferrals_take_probe(struct pid_provider *provider, struct pid_probe *probe,
                          struct sites *out);

/* For `attach`. */
bool deferrals_have_firing(const struct pid_provider *provider, const struct firing *firing);
bool deferrals_attach(struct pid_provider *provider, const struct sites *sites, int program_fd,
                      struct links *out, struct error *error);
