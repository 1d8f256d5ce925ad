/* Python's frames for a thread that is asleep, where no probe fires to walk its stack. */
#pragma once

#include "abi/stacks.h"
#include "languages/python/abi/layout.h"
#include "process/process.h"

/* As add_to_sleeper in struct frame_namer. */
void python_add_to_sleeper(const struct process *process, const struct python_view *view, pid_t tid,
                           struct stack_message *stack);
