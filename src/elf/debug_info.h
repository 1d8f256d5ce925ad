/* Source lines and inlined functions, from DWARF in a file or in its separate debug file. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <elfutils/libdw.h>

#include "elf/elf.h"

/* The strings live as long as the file. */
struct source_place {
    const char *function; /* mangled, or NULL */
    const char *file;     /* or NULL */
    unsigned line;
    unsigned column; /* or 0 */
};

Dwarf *debug_info_handle(struct elf_file *elf); /* NULL without debug information */

/* The DW_TAG_subprogram whose code covers the address. */
bool debug_info_function_at(struct elf_file *elf, uint64_t address, Dwarf_Die *out);

/* The innermost inlined function first and the real one last. Returns how many; 0 if unknown. */
size_t debug_info_places(struct elf_file *elf, uint64_t address, struct source_place *out,
                         size_t capacity);

/* In how many places the function at this address was also inlined. */
size_t debug_info_inlined_copies(struct elf_file *elf, uint64_t address);

/* Whether there is anything to tell that by. */
bool debug_info_describes(struct elf_file *elf, uint64_t address);

/* The same count for all functions of this name, which has no scopes. */
size_t debug_info_inlined_by_name(struct elf_file *elf, const char *name);

/* Whether the variable at one address is defined in the compilation unit of the code at another. */
bool debug_info_share_unit(struct elf_file *elf, uint64_t code, uint64_t variable);
