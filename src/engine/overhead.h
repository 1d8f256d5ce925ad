/*
 * What the probes cost their targets: --max-overhead, and the advice to use -x fastprobes.
 *
 * The kernel times a program, but not the trap that leads to it. That is estimated from the hits
 * and each site's cost_ns, and capped by the system time that the targets have really used.
 */
#pragma once

#include "providers/provider.h"

struct session;

struct program_cost {
    uint64_t site_count;
    uint64_t site_total_ns;
    bool has_fast_path;

    /* At the last check. */
    uint64_t hits;
    uint64_t run_ns;
    uint64_t recent_trap_ns;
    uint64_t recent_run_ns;
    bool is_switched_off;
};

struct cpu_time {
    uint64_t user_ns;
    uint64_t system_ns;
};

struct overhead {
    int statistics_fd;
    uint64_t checked_ns;
    struct cpu_time at_start;
    struct cpu_time at_check;
};

void overhead_add_site(struct program_cost *cost, const struct site *site);

bool overhead_open(struct session *session, struct error *error);
void overhead_close(struct overhead *overhead);

/* Switches off the dearest programs until the rest are within the limit. */
void overhead_check(struct session *session);

void overhead_advise(struct session *session);
