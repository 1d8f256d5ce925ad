/* What the ready commands ask about a JVM's waits and samples: see struct language. */
#pragma once

#include "languages/language.h"

extern const struct wait_rule java_wait_rules[];
extern const struct allocation_probe java_allocation_probes[];

const char *java_parks_in(const struct process *process);
const char *java_sampling_caveat(const struct process *process);
