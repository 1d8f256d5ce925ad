/*
 * How a language's functions are called, where that is not as in C. They get plain probes only, as
 * their stacks may have no room for an agent, and no typed arguments.
 */
#pragma once

#include "abi/languages.h"
#include "process/process.h"
#include "providers/host.h"

struct convention {
    int (*register_of_argument)(unsigned index); /* REGISTER_NONE if it is on the stack */

    /* Called for a process with such a probe, before that probe's program is linked. */
    bool (*prepare)(struct host *, struct process *, struct error *);
};

/* That of the function at this address, or NULL if it is not the language's. */
#define DECLARE_CONVENTION(name, NAME) \
    const struct convention *name##_convention(struct elf_file *elf, uint64_t address);
FOR_EACH_COMPILED_LANGUAGE(DECLARE_CONVENTION)
