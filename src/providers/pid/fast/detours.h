/*
 * -x fastprobes: moves probed instructions to trampolines, where each follows a ten-byte nop that
 * takes the uprobe. Only the first round of attaching patches; whatever it can't gets plain probes.
 */
#pragma once

#include "providers/pid/pid.h"

/* Whether the step has been moved, or is going to be if it gets a probe now. */
bool detours_will_cover(const struct pid_provider *provider, const struct function *function,
                        uint32_t step);

bool detours_cover(const struct function *function, uint64_t address);
bool detours_can_cover(const struct function *function, uint32_t step); /* its body must be read */

/* Whether no other tool's patch is in these bytes of the function, or leads around them. */
bool detours_is_intact(const struct function *function, const struct module *module,
                       struct code_range range);

/* Whether any sonde has patched the process, and whether one of its jumps is in the function. */
bool detours_may_be_in(const struct process *process);
bool detours_are_in(const struct function *function);

/* Patches the process if this is the first round, and gives a path to each moved placement. */
void detours_divert(struct pid_provider *provider, struct tracee *tracee,
                    struct placements *placements);

/* Appends, to be attached again as plain ones, the placements that exec or dlclose has undone. */
void detours_take_lost(struct tracee *tracee, struct placements *out);

/* Takes out what a killed sonde has left in the process, the first time that it is called. */
void detours_undo_abandoned(struct pid_provider *provider, struct tracee *tracee);

void detours_undo(struct pid_provider *provider, struct tracee *tracee);
void detours_close(struct tracee *tracee);
