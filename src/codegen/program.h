/* One program as it is being built: its code, its functions, and the first thing that went wrong.
 */
#pragma once

#include "codegen/emitter.h"
#include "codegen/generator.h"

struct function {
    const char *name;
    struct label label;
    bool is_global; /* the verifier checks it once, by its signature, and not at each call */
    struct signature signature;
    const struct library_function *source; /* NULL if it is generated */
};

struct program {
    struct generator *generator;
    const struct program_request *request;
    struct emitter e;
    VECTOR(struct function) functions;
    bool is_dry_run; /* only sizes are wanted, so nothing is asked of the host */
    bool is_sleepable;
    bool uses_probe_names;
    uint32_t fallible_arguments; /* a bit for each that it may fail to fetch */
    bool has_failed;
    struct error *error;
};

static inline bool program_replays(const struct program *p)
{
    return p->request->firing->feeder || p->request->is_part;
}

/* Generation goes on after a failure, so that no step has to check. Only the first is kept. */
void program_fail(struct program *p, const struct error *cause);
void program_close(struct program *p);

struct label program_add_function(struct program *p, struct function function);
int program_map(struct program *p, const char *name);

/* The arguments are in R1 to R5. */
void program_call_routine(struct program *p, const char *name);

/* link.c: appends the routines that the code so far calls, and those that they call. */
struct label link_function(struct program *p, const struct library_function *function);
void link_routines(struct program *p);

/* stand_in.c: in place of a routine's call of a helper. */
void stand_in_call_helper(struct program *p, enum bpf_func_id helper);

/* constants.c: the value of CONSTANT(name). */
uint64_t constant_value(struct program *p, const char *name);

/* function_types.c: the BTF and the function list that the verifier wants. */
bool function_types_describe(struct program *p, struct program_code *out);
