/* The types of a function's parameters and result, from DWARF, for args[]. */
#pragma once

#include <stdint.h>

#include <elfutils/libdw.h>

#include "dlang/typed_argument.h"
#include "elf/elf.h"

struct types;
struct user_types;

struct user_types *user_types_open(struct types *types);
void user_types_close(struct user_types *user); /* accepts NULL */

/* Both fail without debug information, and for what is not passed as one integer or pointer. */
bool user_types_parameter(struct user_types *user, struct elf_file *elf, uint64_t function,
                          unsigned index, struct typed_argument *out);

/* args[0] is the offset of the exit, and args[1] the result. */
bool user_types_result(struct user_types *user, struct elf_file *elf, uint64_t function,
                       unsigned index, struct typed_argument *out);

/* The DW_AT_type of a DIE: void if it has none, and NULL if D has nothing like it. */
const struct type *user_types_of(struct user_types *user, Dwarf_Die *die);
