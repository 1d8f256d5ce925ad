/*
 * Generating one clause. An expression leaves its value in R0: a scalar itself, and anything that
 * is handled by reference as its kernel address, which is a plain number to the verifier. A NULL
 * string is the address 0. No register but WORKSPACE and CONTEXT lives across a subexpression, and
 * temporaries are in the workspace, where the verifier does not track them and so has few states.
 */
#pragma once

#include <stddef.h>

#include "codegen/program.h"

#define CONTEXT R8 /* only in a function that holds a clause which needs it */
#define WORKSPACE R9

#define IN_WORKSPACE(member) ((int32_t)offsetof(struct workspace, member))

struct labels {
    VECTOR_OF(struct label);
};

/* What the code around a clause offers it. */
struct surroundings {
    struct labels error_functions; /* to call after a fault: ERROR's clauses */
    bool is_error_clause;
    unsigned call_depth; /* below the program's entry */
};

struct gen {
    struct program *p;
    struct emitter *e;
    struct generator *generator;
    const struct clause *clause;
    const struct surroundings *around;

    struct label faulted; /* expects the fault in R1, its value in R2 and its site in R3 */
    struct label raised;  /* the same, where a routine has left the value in the workspace */
    struct label done;
    size_t last_relay; /* where jumps to those three were last passed on */
    unsigned action;
    size_t action_start;
    unsigned branch_depth;

    uint64_t words_used;
    uint64_t buffers_used;
    uint64_t buffers_pinned; /* a pointer to one of them may be in a variable */
    uint64_t record_used;
    int32_t temporaries; /* the words behind NODE_TEMPORARY */
    int32_t speculation;
};

/* entry.c, fetch.c and clause.c */
void gen_entry(struct program *p);
void gen_part(struct program *p, const struct program_request *part, struct label function);
void gen_fetch(struct program *p, const struct location *location, const struct label *unreadable);
void gen_call_clauses(struct program *p, struct label function);
void gen_clause(struct program *p, const struct clause *clause, const struct surroundings *around);

/* replay.c: the loop, in the entry function, and then the function that it returns. */
struct label gen_replay_loop(struct program *p);
void gen_replay_round(struct program *p, struct label round);

/* workspace.c: temporaries. They last to the end of the statement, unless released. */
struct mark {
    uint64_t words, buffers;
};

struct mark gen_mark(const struct gen *g);
void gen_release(struct gen *g, struct mark mark);
int32_t gen_new_word(struct gen *g);
int32_t gen_new_buffer(struct gen *g, uint32_t size);
int32_t gen_save(struct gen *g, enum reg reg); /* in a new word */
int32_t gen_saved_value(struct gen *g, const struct node *node);
void gen_restore(struct gen *g, enum reg reg, int32_t word);
void gen_workspace_address(struct gen *g, enum reg to, int32_t offset);
void gen_address_of_pointer(struct gen *g, enum reg reg);
void gen_zero(struct emitter *e, int32_t offset, uint32_t size);

/* fault.c */
void gen_fault_if(struct gen *g, unsigned condition, enum reg left, int32_t right, enum fault fault,
                  enum reg value);
void gen_routine(struct gen *g, const char *name); /* passes the workspace in R1 */
void gen_faulting_routine(struct gen *g, const char *name);
void gen_fault_handler(struct gen *g);
void gen_count_drop(struct gen *g, enum drop kind);
void gen_refuse(struct gen *g, const struct node *node, const char *what, const char *fix);

/* expression.c and operator.c */
void gen_value(struct gen *g, const struct node *node);
void gen_branch(struct gen *g, const struct node *condition, bool when, struct label to);
void gen_binary(struct gen *g, const struct node *node);
void gen_unary(struct gen *g, const struct node *node);
void gen_arithmetic(struct gen *g, enum operation operation, const struct type *type); /* R0, R1 */
void gen_wrap(struct gen *g, enum reg reg, const struct type *type);

/* copy.c: moving values that are handled by address. */
void gen_read(struct gen *g, uint32_t size, bool is_user); /* from the address in R0, to R1 */
void gen_read_string(struct gen *g, uint32_t size);        /* the same; leaves the length in R0 */
void gen_literal(struct gen *g, const char *string, enum reg base, int32_t offset, uint32_t size);
void gen_field(struct gen *g, const struct node *value, int32_t offset, uint32_t size, bool is_key);
void gen_keys(struct gen *g, const struct node *use, const struct fields *keys, int32_t buffer,
              uint32_t size);

/* object.c and assign.c */
enum object_base {
    IN_WORKSPACE_MEMORY,
    IN_GLOBALS,
    IN_TABLE,
    AT_ADDRESS,
};

/* Where an lvalue is, with its operands evaluated. */
struct object {
    enum object_base base;
    const struct type *type;
    uint32_t offset; /* from the start of the variable, or from the address */
    uint32_t start;  /* of the variable, in the workspace or the globals */
    int32_t word;    /* holds the address, or else a further offset; 0 if there is none */
    uint32_t extent; /* of the whole variable, which bounds that further offset */
    const struct variable_home *home;
    int32_t key; /* the buffer with the key, for IN_TABLE */
    bool is_whole_variable;
    bool is_threads_own; /* so no other CPU can free it */
    bool is_user;
    uint8_t bit_offset, bit_width;
};

struct object gen_object(struct gen *g, const struct node *node, bool for_writing);
void gen_object_address(struct gen *g, const struct object *object);
void gen_object_value(struct gen *g, const struct object *object);
void gen_extract(struct gen *g, const struct object *object);
void gen_table_call(struct gen *g, const struct object *object, enum bpf_func_id helper);
void gen_pointer_into(struct gen *g, const struct object *object); /* from the variable's, in R0 */
void gen_variable_pointer(struct gen *g, const struct object *object);
void gen_store(struct gen *g, const struct object *object, int32_t value_word);
void gen_assign(struct gen *g, const struct node *node);
void gen_update(struct gen *g, const struct node *node);

/* A string variable that holds NULL starts with these two bytes. */
enum {
    NULL_STRING_MARK = 0x7f00,
};

/* builtins.c, actions.c and aggregate.c */
void gen_builtin(struct gen *g, const struct node *node);
void gen_action(struct gen *g, const struct node *call);
void gen_aggregate(struct gen *g, const struct node *node);
