/*
 * From a checked script to BPF programs.
 *
 *     codegen_open      lays out variables, records and keys, by generating each clause once
 *     codegen_program   for one firing and list of clauses: entry.c claims a workspace and reads
 *                       the arguments, clause.c adds the clauses, and link.c the routines
 *
 * Programs may be asked for at any time, as probes appear. The generator makes no bpf() call: it
 * asks its host for each map by name. The runtime itself needs these:
 *
 *     records       the ring: struct record_header and what follows. Only exit() wakes the
 *                   consumer, which otherwise polls.
 *     state         struct state, mappable
 *     claims        struct claim for each workspace, mappable
 *     drops         an array of __u64, at cpu * DROP_KINDS + kind, mappable
 *     probe_names   __u32 probe id to struct probe_names; to be filled for the probes of any
 *                   program with uses_probe_names, and for ERROR
 */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/vector.h"
#include "bpf/map_definition.h"
#include "codegen/layout.h"
#include "dlang/firing.h"

struct btf;
struct generator;
struct script;

struct codegen_options {
    uint32_t string_size; /* strsize, with the NUL */
    uint32_t scratch_size;
    uint32_t stack_frames;
    uint32_t ustack_frames;
    uint32_t ring_size;             /* a power of two, and at least a page */
    uint64_t aggregation_size;      /* the bytes that each table may hold; 0 for the default */
    uint64_t dynamic_variable_size; /* the same */
    uint32_t speculation_count;
    uint32_t speculation_size;
    uint32_t cpu_count;      /* possible ones */
    bool is_never_preempted; /* so a CPU needs few workspaces */
    int only_cpu;            /* -1, or the one CPU on which gated probes fire */
    bool record_all; /* a clause without data-recording actions writes a record too, for -F */
};

struct named_map {
    const char *name;
    struct map_definition definition;
};

struct named_maps {
    VECTOR_OF(struct named_map);
};

/* What the generator asks of the runtime. */
struct codegen_host {
    void *context;

    /* The descriptor of the named map, which is created on first use; -1 on failure. */
    int (*map)(void *context, const char *name, const struct map_definition *, struct error *);

    /* A CONSTANT that a provider or a command has defined; false if none has. */
    bool (*constant)(void *context, const char *name, uint64_t *value);

    /* Its raw bytes, which last until the program is generated. NULL on failure. */
    const void *(*kernel_btf)(void *context, struct error *);
};

struct clause_list {
    VECTOR_OF(uint32_t); /* indexes in the script, in the order in which they run */
};

struct program_request {
    const struct firing *firing;
    struct clause_list clauses; /* may be empty, to run only the firing's guard */
    struct clause_list error_clauses;
    uint32_t error_probe_id;
    bool kernel_can_sleep;

    uint64_t cookie; /* for IDENTITY_CONSTANT */

    /*
     * For IDENTITY_SELECTOR: a map to 8-byte cookies, where none or 0 means no site. It is an
     * array if the firing has a selector_limit, and otherwise a hash with 8-byte keys.
     */
    int selector_map_fd;

    /* For a firing with a feeder. */
    const struct program_request *parts;
    size_t part_count;
    bool is_part;
};

struct program_code {
    VECTOR(struct bpf_insn) instructions;
    VECTOR(struct bpf_func_info) functions;
    struct btf *btf; /* of the functions; load it, and pass it with them */
    bool is_sleepable;
    bool uses_probe_names;
};

/* Something that must be attached for the script's built-ins to work. */
struct support_program {
    const char *raw_tracepoint;
    const struct firing *firing; /* to be generated with no clauses */
};

/* The script must outlive the generator. The options and the host are copied. */
struct generator *codegen_open(const struct script *script, const struct codegen_options *options,
                               const struct codegen_host *host, struct error *error);
void codegen_close(struct generator *generator);

const struct record_layout *codegen_record_layout(const struct generator *generator,
                                                  uint32_t clause);
const struct aggregation_layout *codegen_aggregation_layout(const struct generator *generator,
                                                            uint32_t aggregation);
uint32_t codegen_workspace_count(const struct generator *generator);

/* Gives each once, when the script or a program generated so far needs it. */
bool codegen_next_support_program(struct generator *generator, struct support_program *out);

/* Asks the host for any map that the generator or the library defines. -1 on failure. */
int codegen_map(struct generator *generator, const char *name, struct error *error);

/* The large ones of a script that keeps times in self->start[probemod, probefunc, NUMBER]. */
struct named_maps codegen_maps_for_timing(const struct codegen_options *options,
                                          struct arena *arena);

/* Close `out` whether or not this succeeds. */
bool codegen_program(struct generator *generator, const struct program_request *request,
                     struct program_code *out, struct error *error);
void program_code_close(struct program_code *code);
