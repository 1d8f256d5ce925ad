/* The tracker in the kernel (agents/kernel), loaded and attached. */
#pragma once

#include "base/error.h"
#include "base/vector.h"
#include "providers/heap/options.h"
#include "stacks/kernel_symbols.h"

struct kernel_link {
    const char *name; /* of its program */
    struct bpf_link *link;
};

/* A zeroed one is closed. */
struct kernel_programs {
    struct bpf_object *object;
    VECTOR(struct kernel_link) links;
};

bool kernel_programs_open(struct kernel_programs *programs, const struct leaks_options *options,
                          struct kernel_symbols *symbols, struct error *error);
void kernel_programs_close(struct kernel_programs *programs);

int kernel_programs_map(const struct kernel_programs *programs, const char *name);

/* Allocations that the kernel did not report, as they interrupted the recording of another. */
uint64_t kernel_programs_skipped(const struct kernel_programs *programs);
