/* args[], receiver, retval and exception in the probes of PHP functions (abi/values.h). */
#pragma once

#include "languages/php/provider/tracee.h"

/* As a provider's value_root. */
enum value_root php_values_root(void *self, const struct probe *, unsigned root, struct error *);

/* Has the agent prepare what the probe's clauses read. Its tracee must be connected. */
void php_values_use(const struct php_probe *probe);

/* Tells once, for each path, of a property that is not there. */
void php_values_report(struct php_tracee *tracee);
