/*
 * Attaches a program to instructions in files, for every provider that probes user code.
 *
 * From Linux 6.6 one uprobe_multi link covers all places in a file. Before, each place takes a
 * perf event. The kernel removes both kinds when sonde dies.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "arch/breakpoint.h"
#include "providers/provider.h"

#define UPROBE_ALL_SKIPPED "D_PROC_NOSITE"

struct module;

struct uprobe_place {
    uint64_t offset;           /* in the file */
    uint64_t cookie;           /* usually site_cookie() */
    uint64_t semaphore_offset; /* in the file, of a counter that is raised meanwhile; or 0 */
    const struct probe *probe; /* names the place if it is skipped; may be NULL */
};

struct uprobe_places {
    VECTOR_OF(struct uprobe_place);
};

/* Where a program is to run. */
struct uprobe_target {
    const char *path; /* as sonde can open it; /proc/self/fd/N will do, for a memfd too */
    pid_t pid;        /* all threads of this process, or 0 for every process */
    bool on_return; /* a uretprobe, which replaces the return address: see docs/providers/pid.md */
    /* The module of that file, to skip its hazards. NULL for code that was written to be probed. */
    const struct module *module;
};

/* The ten bytes to put where code is written to be probed. Older kernels refuse the fastest. */
const struct code_bytes *uprobe_best_nop(void);

/* Whether a probed nop leaves alone what is under the stack pointer. Some kernels make it a call.
 */
bool uprobe_keeps_red_zone(void);

/* Whether a probed call pushes its return address on a shadow stack too. */
bool uprobe_keeps_shadow_stack(void);

/* Roughly what a hit costs the target, apart from its program. */
uint32_t uprobe_cost_ns(bool is_emulated);

/* A firing without arguments whose programs uprobe_attach takes. Its context is the registers. */
struct firing uprobe_firing(void);

/* Loads a program that only calls a routine, whatever the session's state; -1 on failure. */
int uprobe_load_routine(struct host *host, const struct location *routine, struct error *error);

/*
 * A place with a hazard, or that the kernel refuses, is named in a notice and skipped. If all are,
 * that is an error with the tag UPROBE_ALL_SKIPPED. Of the programs
 * at one instruction, the one that was attached last runs first.
 */
bool uprobe_attach(const struct uprobe_target *target, const struct uprobe_places *places,
                   int program_fd, const struct notifier *notifier, struct links *out,
                   struct error *error);

/* See anchor.h. False, with a notice, if probes had gone. */
bool uprobe_renew_anchors(struct host *host, struct links *links);

/* Empties `links`. Closing takes the kernel tens of milliseconds, for which nobody need wait. */
void uprobe_close_in_background(struct links *links);

/* What the `detail` of a site points at, or begins with, for uprobe_attach_sites. */
struct uprobe_site {
    struct uprobe_target target;
    uint64_t offset;
    uint64_t semaphore_offset;
};

/* A provider's whole `attach`: groups the sites by target, and gives each its site_cookie(). */
bool uprobe_attach_sites(const struct sites *sites, int program_fd, const struct notifier *notifier,
                         struct links *out, struct error *error);
