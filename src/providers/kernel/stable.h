/*
 * What proc, sched, tcp and their like share. Each is a table of the Dynamic Tracing Guide's
 * probes, which mean the same on every kernel, whatever they have to be built from.
 */
#pragma once

#include "providers/kernel/hooks.h"
#include "providers/kernel/points.h"

enum {
    STABLE_ARGUMENTS = 6,
};

/* args[N] is argN as `type`, translated if `translated` is given. */
struct stable_argument {
    const char *type;
    const char *translated;
};

/* clang-format off */
#define AS_INT {"int"}
#define AS_THREAD {"struct task_struct *", "lwpsinfo_t *"}
#define AS_PROCESS {"struct task_struct *", "psinfo_t *"}
/* clang-format on */

struct stable_definition {
    const char *name;
    void (*hook)(struct hooks *); /* NULL if Linux has no such event */
    struct stable_argument arguments[STABLE_ARGUMENTS];
    int parameter;        /* for the hook */
    const char *function; /* the third part of the probe's name, if it has one */
    const char *absence;  /* why there is no hook, if that is only so in this kernel */
};

/* The table ends with a NULL name. */
void *stable_open(struct host *host, const char *provider, const struct stable_definition *table);

/* Adds a probe like `model` for each of the names, which are separated by spaces. */
void stable_add(void *self, const char *names, struct stable_definition model);

/* For an event that Linux has, and that sonde cannot see. Enabling its probe fails. */
void stable_hook_unseen(struct hooks *hooks);

bool stable_match(void *self, const struct pattern *, struct probes *out, struct error *);
void stable_suggest(void *self, const struct pattern *, struct nearest *out);
bool stable_typed_argument(void *self, const struct probe *, unsigned index,
                           struct typed_argument *out);
bool stable_sites(void *self, struct probe *, uint32_t used_arguments, struct sites *out,
                  struct error *);

#define STABLE_OPERATIONS                                                                      \
    .match = stable_match, .suggest = stable_suggest, .typed_argument = stable_typed_argument, \
    .sites = stable_sites, .attach = points_attach

/* Makes arg0 and arg1 this task, for AS_THREAD and AS_PROCESS. */
void stable_pass_task(struct firing *firing, const struct location *task);

/* Fires in a thread that has just been given a CPU. */
struct firing *stable_hook_switch_in(struct hooks *hooks);
