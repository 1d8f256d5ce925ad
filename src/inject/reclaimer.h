/*
 * A process that outlives sonde by a moment, to give back the pages of shared memory that targets
 * still map. After kill -9 only an agent could do that otherwise, with a system call that its
 * process may have forbidden itself since.
 */
#pragma once

#include "inject/shared.h"

/* Returns a descriptor, whose closing ends the process; or -1, and the memory is merely kept. */
int reclaimer_start(void);

/* The memory reads as zeroes once sonde has ended, but for its first `kept` bytes. */
void reclaimer_add(int reclaimer, const struct shared *shared, size_t kept);
