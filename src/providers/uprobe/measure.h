/* What a uprobe really costs on this machine, where uprobe_cost_ns only knows what is usual. */
#pragma once

#include "arch/probe_samples.h"
#include "providers/host.h"

/* What `run` makes of a copy of the code in sonde's own memory, under a probe. 0 on failure. */
uint64_t uprobe_try_sample(struct probe_check sample, int program_fd, uint64_t (*run)(void *code));

/* Times hits on a function in sonde's own memory, which takes some milliseconds. 0 on failure. */
uint64_t uprobe_measure_ns(struct host *host, bool is_emulated);
uint64_t uprobe_measure_nop_ns(struct host *host); /* at uprobe_best_nop, as an agent's sites are */
