/*
 * Builds a probe's sites out of tracepoints, system calls, functions and clocks, and its
 * arguments out of kernel structures. Failure is sticky: whatever this kernel lacks fills in the
 * error and sets `failed`, and the caller goes on and looks once, at the end.
 */
#pragma once

#include "arch/system_calls.h"
#include "providers/host.h"
#include "providers/provider.h"

struct hooks {
    struct host *host;
    struct probe *probe;
    struct sites *sites;
    struct error *error;
    bool failed;
    int parameter; /* of the probe's row, where rows share a hook */
};

enum boundary {
    AT_ENTRY,
    AT_RETURN,
    BOUNDARY_COUNT,
};

extern const char *const boundary_names[BOUNDARY_COUNT];

void hook_fail(struct hooks *hooks, const char *reason);
bool hook_has_tracepoint(struct hooks *hooks, const char *name);

/* Each adds sites, and returns their firing for the caller to give a guard and arguments. */
struct firing *hook_tracepoint(struct hooks *hooks, const char *name);
struct firing *hook_clock(struct hooks *hooks, uint64_t period_ns);

/* Each event of one of perf's software counters, PERF_COUNT_SW_*. */
struct firing *hook_software_event(struct hooks *hooks, unsigned counter);

/*
 * Calls a routine that keeps state for probes, at a tracepoint and before any probe there. It stays
 * for the session. A tracepoint has one such routine, so asking again does nothing.
 */
void hook_support(struct hooks *hooks, const char *tracepoint, const struct location *guard);

/* The same at a native system call, whose first two arguments the routine gets. */
void hook_support_call(struct hooks *hooks, enum boundary boundary, const char *call,
                       const char *routine);

/* Calls a routine now, once in a session, for each step of one of the kernel's BPF iterators. */
void hook_iterate(struct hooks *hooks, const char *iterator, const struct location *guard);

/* Kprobes on the function and on the copies that the compiler made of it. */
struct firing *hook_function(struct hooks *hooks, const char *name);

/* `names` ends with NULL. */
struct firing *hook_system_calls(struct hooks *hooks, enum boundary boundary,
                                 const char *const *names);

/* The two halves of that, for sharing one firing among many probes. */
struct firing *hook_system_call_firing(struct hooks *hooks, enum boundary boundary);
void hook_system_call_number(struct hooks *hooks, const struct firing *firing,
                             enum system_call_abi abi, unsigned number);

const struct location *hook_tracepoint_argument(struct hooks *hooks, unsigned index);
const struct location *hook_function_argument(struct hooks *hooks,
                                              unsigned index); /* at a kprobe */
const struct location *hook_system_call_argument(struct hooks *hooks, unsigned index);
const struct location *hook_system_call_result(struct hooks *hooks); /* as the kernel has it */
const struct location *hook_system_call_errno(struct hooks *hooks);  /* 0 after a success */

/* base->member, where base points to a struct of this name. The member may be "outer.inner". */
const struct location *hook_member(struct hooks *hooks, const struct location *base,
                                   const char *structure, const char *member);

/* The value of a constant in one of the kernel's enums. */
int64_t hook_enumerator(struct hooks *hooks, const char *enumeration, const char *name);

/* The same for one that this kernel may lack. */
bool hook_find_enumerator(struct hooks *hooks, const char *enumeration, const char *name,
                          int64_t *out);

/* Where a guard has left argN, in the workspace. */
const struct location *hook_left_argument(struct hooks *hooks, unsigned index);

const struct location *hook_number(struct hooks *hooks, int64_t value);

/* 1 if the BPF_JMP condition holds between the value and the number, else 0. */
const struct location *hook_test(struct hooks *hooks, const struct location *value,
                                 unsigned bpf_condition, int64_t number);

/* `then` if the condition is not 0, else 0. */
const struct location *hook_if(struct hooks *hooks, const struct location *condition,
                               const struct location *then);
