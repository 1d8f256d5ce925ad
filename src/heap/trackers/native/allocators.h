/* Finds the functions that allocate and release memory in a process's files. */
#pragma once

#include "abi/heap/event.h"
#include "base/error.h"
#include "base/notice.h"
#include "base/table.h"
#include "process/process.h"
#include "providers/heap/options.h"
#include "providers/heap/snapshot.h"

enum {
    UNSEEN_KINDS = 3,
};

/* A function named by --alloc or --free. */
struct pool_function {
    const char *name;
    struct heap_function function;
    bool was_found;
    const char *clone; /* a copy that the compiler specialised, or NULL */
};

/* What is known of the files that have been seen. A zeroed one is ready. */
struct allocators {
    VECTOR(struct pool_function) pool_functions;
    bool has_unknown_operators;            /* neither an allocator's nor a C++ library's */
    uint64_t unseen_callers[UNSEEN_KINDS]; /* files that import a function that is not tracked */
    struct table by_file;
    struct arena arena;
};

struct allocator_function {
    const char *name;
    uint64_t address; /* as linked */
    uint64_t size;
    struct heap_function function;
};

struct allocator_file {
    VECTOR(struct allocator_function) functions; /* one for each address */
    VECTOR(uint64_t) loader_calls; /* all that lead to its ROLE_LOADER, or none if that is unsure */
    bool has_malloc;
    bool is_only_an_allocator; /* a library such as jemalloc's, all of whose code and data are so */
    bool keeps_frames;         /* whatever its malloc calls, a frame known to be its stays below */
};

bool allocators_open(struct allocators *allocators, const struct leaks_options *options,
                     struct error *error);

const struct allocator_file *allocators_in(struct allocators *allocators,
                                           const struct module *module);

/* Fails if there is nothing to track in the process. */
bool allocators_check(struct allocators *allocators, const struct process *process,
                      struct error *error);

/* Tells of functions whose calls will not all be seen. */
void allocators_warn(const struct allocators *allocators, const struct notifier *notifier);

void allocators_note_unseen(const struct allocators *allocators, struct snapshot *snapshot);

/* Fails if another tool has patched one of the module's allocator functions, not just probed it. */
bool allocators_are_intact(struct allocators *allocators, const struct module *module,
                           struct error *error);

/* Whether it is an agent. */
bool allocators_is_sondes(const struct module *module);

/* An exported symbol of a library, or any symbol of a program. */
const struct symbol *allocators_find_symbol(const struct module *module, const char *name);

void allocators_close(struct allocators *allocators);
