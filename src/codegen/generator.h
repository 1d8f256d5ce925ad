/* What the generator has decided about a script, for all of its programs. */
#pragma once

#include "codegen/codegen.h"
#include "codegen/kernel_layout.h"
#include "codegen/library.h"
#include "dlang/script.h"

/* The start of a key in a table of dynamic variables: the variable, and for self-> the thread. */
enum {
    KEY_VARIABLE = 0,
    KEY_THREAD = 8,
};

struct variable_home {
    uint32_t offset;   /* in the globals, or in the workspace's locals */
    const char *table; /* of a self-> variable or an associative array, else NULL */
    uint32_t key_size;
    bool is_cached; /* by programs that replay: two words at `offset` (replay.c) */
    struct fields keys;
};

/* What a clause needs from the program around it. */
struct clause_needs {
    bool context; /* to take a kernel stack */
    bool error_number;
    bool scratch;
    bool token; /* strtok's position */
    VECTOR(const struct variable *) locals;
    uint32_t instruction_count;
};

/*
 * Where each part of a workspace starts. struct workspace is first, and then integer temporaries.
 */
struct workspace_layout {
    uint32_t locals;
    uint32_t string_work;
    uint32_t scratch;
    uint32_t record;
    uint32_t buffers; /* temporaries that are handled by address */
    uint32_t size;
};

/* The most that any clause uses of each part. */
struct workspace_demand {
    uint64_t words, locals, record, buffers;
};

struct generator {
    struct arena arena;
    const struct script *script;
    struct codegen_options options;
    struct codegen_host host;
    struct library library;
    struct table maps; /* the generator's own definitions, by name */
    struct kernel_layout kernel_layout;

    struct variable_home *homes;
    struct aggregation_layout *aggregations;
    struct record_layout *records;
    struct clause_needs *needs;
    struct table lasting_strings; /* the offset in the globals, by literal whose address is taken */
    uint64_t globals_size;
    uint32_t fewest_keyed_entries; /* that the table of any aggregation with keys holds */
    bool uses_scratch;
    bool keeps_scratch; /* from one clause of a firing to the next */
    bool uses_vtimestamp;
    bool uses_last_error;
    bool follows_switches; /* the support program for that has been handed out */
    bool follows_errors;

    struct workspace_demand demand;
    struct workspace_layout space;
    uint32_t workspaces_per_cpu;
};

/* survey.c: finds each clause's needs, and the widest value in each position of each key. */
void survey_script(struct generator *generator);
uint32_t survey_field_size(const struct generator *generator, const struct node *value);

/* storage.c */
bool storage_place_variables(struct generator *generator, struct error *error);
bool storage_place_workspace(struct generator *generator, struct error *error);
uint32_t storage_value_size(const struct type *type);
