/*
 * The front end: D text to a checked tree.
 *
 *     script_open -> script_parse ... -> script_check -> script_close
 *
 * Between parsing and checking, the caller applies `options` and matches each clause's
 * descriptions, since the types of args[] depend on the probes.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "abi/values.h"
#include "base/arena.h"
#include "base/error.h"
#include "base/vector.h"
#include "dlang/pattern.h"
#include "dlang/place.h"
#include "dlang/stability.h"
#include "dlang/tree.h"

struct btf;
struct clause;
struct typed_argument;

/* A subroutine that a command offers to its own script. It returns uint64_t. */
struct extra_subroutine {
    const char *name;
    unsigned argument_count; /* each an integer, a pointer or a stack */
};

/* What the front end asks of the world. Any callback may be NULL. */
struct environment {
    void *context;

    /* Called only when a script needs a kernel type. NULL if the kernel has no BTF. */
    const struct btf *(*kernel_btf)(void *context);

    /* The address of `name, or of module`name. `module` may be NULL. */
    bool (*kernel_symbol)(void *context, const char *module, const char *name, uint64_t *address);

    /*
     * What args[index] is in all of the clause's probes. If they have none, it returns false and
     * leaves the error alone; for any other cause, such as probes that disagree, it sets it.
     */
    bool (*typed_argument)(void *context, const struct clause *, unsigned index,
                           struct typed_argument *out, struct error *);

    const struct extra_subroutine *subroutines;
    size_t subroutine_count;

    /* Whether the clause's args[] are a runtime's values (abi/values.h). The next goes with it. */
    bool (*has_runtime_values)(void *context, const struct clause *);

    /* False if none of its probes has what the path starts at. */
    bool (*runtime_value)(void *context, const struct clause *, const struct value_path *,
                          bool *is_integer, struct error *);
};

/* What the command line says. It is copied, but what it points to must outlive the script. */
struct script_settings {
    struct environment environment;
    struct strings arguments; /* $0, $1 and so on */
    /* $target. With several, a description that uses it stands for one for each. */
    const pid_t *targets;
    size_t target_count;
    /* In their place: gives $target as a number, and descriptions keep the word. */
    const char *target_routine;
};

/* Which part of a description its last field is: -P, -m, -f, and -n or -s; or -i. */
enum description_form {
    DESCRIPTION_NAME,
    DESCRIPTION_FUNCTION,
    DESCRIPTION_MODULE,
    DESCRIPTION_PROVIDER,
    DESCRIPTION_ID,
};

struct description {
    struct pattern pattern;
    uint32_t id;      /* if not 0, it names the probe with this id, and the pattern is empty */
    const char *text; /* as written, with macros expanded */
    struct place place;
};

enum clause_flag {
    CLAUSE_RECORDS = 1 << 0,        /* some action in it is for the consumer */
    CLAUSE_DEFAULT_ACTION = 1 << 1, /* it has no statements, so it records only that it fired */
    CLAUSE_SPECULATES = 1 << 2,
    CLAUSE_DESTRUCTIVE = 1 << 3, /* the caller refuses it without -w */
    CLAUSE_EXITS = 1 << 4,
};

struct clause {
    unsigned index;        /* in script->clauses */
    unsigned source_index; /* counts the calls that parsed text or files */
    struct place place;
    VECTOR(struct description) descriptions;

    /* Set by script_check. */
    struct node *predicate; /* a scalar, or NULL */
    struct nodes statements;
    unsigned flags;
    uint32_t used_arguments; /* a bit for each NODE_ARGUMENT */
    uint64_t used_values;    /* a bit for each of script->values */
    unsigned temporary_count;
    struct stability stability;     /* the lowest of what its predicate and statements use */
    struct place destructive_place; /* of the first destructive action */
};

/* #pragma D option name=value */
struct script_option {
    const char *name;
    const char *value; /* NULL if there is no = */
    struct place place;
};

struct script_value {
    const char *name; /* as a script writes it */
    const struct value_path *path;
};

struct script {
    struct arena arena; /* owns everything here */
    struct types *types;
    VECTOR(struct clause *) clauses;
    VECTOR(struct script_option) options; /* without those that script_set_option takes */

    /* Set by script_check. */
    VECTOR(struct variable *) variables;
    VECTOR(struct aggregation *) aggregations;
    VECTOR(struct script_value) values;
    bool uses_user_stacks;
    VECTOR(const char *) unfilled_members; /* that it reads, and a translator gives NOT_ON_LINUX */

    struct front_end *front_end; /* private */
};

struct script *script_open(const struct script_settings *settings);
void script_close(struct script *script); /* accepts NULL */

/*
 * The options that belong to the compiler: amin, argref, cpp, cpphdrs, cpppath, defaultargs,
 * define, empty, incdir, libdir, nolibs, pspec, stdc, syslibdir, undef, version and a few more.
 * Pass on those of -x before parsing. `value` may be NULL.
 */
bool script_has_option(const char *name);
bool script_set_option(struct script *script, const char *name, const char *value, struct error *);

/* `name` is what errors call the text. Both are copied. */
bool script_parse(struct script *script, const char *name, const char *text, size_t size,
                  enum description_form form, struct error *error);
bool script_parse_file(struct script *script, const char *path, struct error *error);

bool script_check(struct script *script, uint32_t string_size, struct error *error);
