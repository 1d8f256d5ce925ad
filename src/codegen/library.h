/* The functions and maps of the NAME.bpf.c files, read from the objects that the build embedded. */
#pragma once

#include <elf.h>
#include <linux/bpf.h>
#include <stdbool.h>

#include "base/table.h"
#include "base/vector.h"
#include "bpf/map_definition.h"

struct library_object;

struct library_function {
    const char *name;
    bool is_global;
    const struct bpf_insn *code;
    size_t length;
    struct library_object *object;
};

/* What an instruction refers to: a function in its own file, or else a name. */
struct library_target {
    const struct library_function *function;
    const char *name;
};

enum {
    SIGNATURE_INTEGER = -1,
    SIGNATURE_WORKSPACE = -2,
};

/* Each parameter is one of the two above, or the size of what it points to. */
struct signature {
    unsigned count;
    int64_t parameters[5];
};

struct library {
    struct arena arena;
    VECTOR(struct library_object *) objects;
    struct table functions; /* the global ones, by name */
    struct table maps;      /* struct map_definition, by name */
};

void library_open(struct library *library);
void library_close(struct library *library);

/* False if the instruction at `index` refers to nothing. */
bool library_target(const struct library_function *function, size_t index,
                    struct library_target *out);
struct signature library_signature(const struct library_function *function);
