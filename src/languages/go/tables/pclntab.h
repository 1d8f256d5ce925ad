/*
 * Reads the table in which Go's linker describes every function to the runtime, as Go 1.18 and
 * later lay it out (runtime/symtab.go). Every offset in it is checked before it is used.
 */
#pragma once

#include "elf/elf.h"

struct go_bytes {
    const uint8_t *start;
    size_t size;
};

struct pclntab {
    struct elf_file *elf;
    bool is_first_format; /* that of Go 1.18 and 1.19 */
    uint64_t text;        /* functions' entries count from here */
    uint64_t data;        /* and their inline trees from here */
    uint32_t function_count;
    struct go_bytes names, units, files, values, functions;
};

enum go_function_flag {
    GO_IS_OUTERMOST = 1,
    GO_SWITCHES_STACKS = 2, /* it sets the stack pointer in a way that `frame_sizes` leaves out */
    GO_IS_ASSEMBLY = 4,
};

struct go_function {
    const char *name;
    uint64_t start;
    uint64_t limit;       /* where the next one starts, after any padding */
    uint64_t landing_pad; /* where it goes on after recover(), or 0 */
    unsigned flags;
    uint32_t unit;
    uint64_t inline_tree; /* its address, or 0 */

    /* Tables from an address to a value, for go_rows_of. 0 is an empty one. */
    uint32_t frame_sizes, files, lines, inlined_calls;
};

/* Goes through such a table: `value` holds from `start` up to `end`. */
struct go_rows {
    uint64_t start, end;
    int32_t value;
    struct go_bytes rest;
    uint64_t limit;
};

struct go_inlined_call {
    const char *name;
    uint64_t call_site; /* an address that has the caller's place */
};

bool pclntab_open(struct pclntab *table, struct elf_file *elf);

/* Functions are numbered by rising address. This gives function_count past the last one. */
uint32_t pclntab_search(const struct pclntab *table, uint64_t address);
bool pclntab_function(const struct pclntab *table, uint32_t number, struct go_function *out);
bool pclntab_function_at(const struct pclntab *table, uint64_t address, struct go_function *out);
uint64_t pclntab_function_end(const struct pclntab *table, const struct go_function *function);

struct go_rows go_rows_of(const struct pclntab *table, const struct go_function *function,
                          uint32_t values);
bool go_rows_next(struct go_rows *rows);

/* -1 if the table has none for the address. */
int32_t pclntab_value_at(const struct pclntab *table, const struct go_function *function,
                         uint32_t values, uint64_t address);

const char *pclntab_file_at(const struct pclntab *table, const struct go_function *function,
                            uint64_t address); /* or NULL */

/* `index` is a value of the function's `inlined_calls`. */
bool pclntab_inlined_call(const struct pclntab *table, const struct go_function *function,
                          int32_t index, struct go_inlined_call *out);
