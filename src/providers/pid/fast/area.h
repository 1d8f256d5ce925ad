/* The trampolines of one module in one process, and the jumps that lead to them. */
#pragma once

#include "inject/patcher.h"

/* A call that a trampoline makes just before an instruction. */
struct hook {
    uint64_t address; /* in the file */
    unsigned rank;    /* the lowest is called first */
    struct trampoline_call call;
};

/* Where the nop in front of a moved instruction is. */
struct moved {
    uint64_t address; /* in the module's file */
    uint64_t nop_offset;
};

struct area {
    struct module *module;
    struct patcher patcher;
    VECTOR(struct hook) hooks;

    /* Set by area_map. */
    int fd;
    char path[32];
    uint64_t address;
    VECTOR(struct moved) moved; /* by address */
};

/* Maps the trampolines. On failure the area is left with nothing to patch. */
bool area_map(struct area *area, struct stopped *stopped, struct error *error);

const struct moved *area_find(const struct area *area, uint64_t address); /* or NULL */

void area_close(struct area *area);
