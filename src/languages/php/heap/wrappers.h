/* Sends the functions of PHP_HEAP_WRAPPED to the agent, which calls their copies. */
#pragma once

#include "inject/agent.h"
#include "inject/patcher.h"
#include "languages/php/abi/heap.h"

struct php_wrappers {
    struct patcher patcher;
    uint64_t functions[PHP_HEAP_WRAPPED_COUNT]; /* as linked */
    uint64_t wrappers[PHP_HEAP_WRAPPED_COUNT];  /* these two are in the process */
    uint64_t originals[PHP_HEAP_WRAPPED_COUNT];
};

/* Fails unless each of PHP's requests ends by calling one of them. It only reads. */
bool php_wrappers_check(const struct module *module, struct error *error);

bool php_wrappers_are_in_place(const struct module *module);

/* Whether a thread there may be about to test the flag, with no wrapper to hide it. */
bool php_wrappers_would_miss(const struct module *module, uint64_t pc);

/* Maps the trampolines. patcher_apply then writes the jumps, and patcher_close ends it. */
bool php_wrappers_prepare(struct php_wrappers *out, struct stopped *stopped,
                          const struct module *module, const struct agent *agent,
                          uint64_t agent_base, struct error *error);
