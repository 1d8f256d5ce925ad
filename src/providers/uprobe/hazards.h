/*
 * Where a uprobe would harm a process, or would not fire once for each execution. Most of that
 * follows from the instruction alone (arch/instruction.h). This adds what depends on the code
 * around it, on the process and on the kernel.
 */
#pragma once

#include "arch/instruction.h"
#include "process/process.h"

/* Whether a probe on a call would leave this process's shadow stack behind. */
bool hazard_in_calls(const struct process *process);

/* Fails, and names the hazard, unless a uprobe can go at this address as linked. */
bool hazard_check(struct elf_file *elf, uint64_t address, bool avoids_calls, struct error *error);

/* Whether its function may keep values under the stack pointer while the address is reached. */
bool hazard_may_use_red_zone(struct elf_file *elf, uint64_t address);
