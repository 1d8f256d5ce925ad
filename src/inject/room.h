/* What a process's limits leave for the memory that sonde maps there, which counts against them. */
#pragma once

#include "inject/stopped.h"

/* How many more bytes RLIMIT_AS and RLIMIT_DATA both let it map. UINT64_MAX if neither is set. */
uint64_t room_left(const struct process *process);

/* The bytes of private memory that it has touched. */
uint64_t room_in_use(const struct process *process);

/* Whether that many bytes are little enough of it to take for an agent that sonde can do without.
 */
bool room_check(const struct process *process, uint64_t bytes, struct error *error);

/* After mlockall(MCL_FUTURE), a new mapping would use up what RLIMIT_MEMLOCK allows. */
void room_unlock(struct stopped *stopped, uint64_t address, size_t size);
