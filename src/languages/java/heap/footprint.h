/* How much private memory a heap has, between two addresses. */
#pragma once

#include "process/process.h"
#include "providers/heap/snapshot.h"

/* Sets `committed` and `resident`, unless the process has gone. */
void footprint_measure(const struct process *process, uint64_t start, uint64_t end,
                       struct runtime_figures *out);
