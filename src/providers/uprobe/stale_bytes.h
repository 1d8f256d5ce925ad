/* Mends code in which uprobes have left bytes that the kernel no longer looks after. */
#pragma once

#include "process/process.h"
#include "providers/provider.h"

/* Takes those that the file lacks out of the code between two page boundaries. Returns how many. */
size_t stale_bytes_remove_breakpoints(const struct module *module, uint64_t start, uint64_t end);

/* Closes links made for an earlier build, whose bytes the kernel then writes into this one. */
void stale_bytes_drop_links(const struct module *module, struct links *links);
