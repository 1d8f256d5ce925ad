/*
 * Some compilers describe their code in tables that the program's own runtime reads, and that
 * stripping therefore leaves. A language that has such tables supplies a reader. What it finds
 * fills the gaps in a file's symbols, DWARF and .eh_frame, but is never among its elf_functions.
 */
#pragma once

#include "abi/languages.h"
#include "base/arena.h"
#include "elf/debug_info.h"

typedef void symbol_visitor(void *context, const struct symbol *symbol);

/* `self` is what open returned. Addresses are as linked. */
struct runtime_tables {
    /* NULL if the file has none. All that is allocated goes in the arena, which is the file's. */
    void *(*open)(struct elf_file *, struct arena *);

    void (*visit_symbols)(void *self, symbol_visitor *, void *context);

    /* The rest are NULL if the tables only name some functions. */

    /* The unwind rules, by rising address, from `from` or the start of the function around it. */
    void (*visit_rules)(void *self, uint64_t from, cfi_row_visitor *, void *context);

    /* As elf_landing_pad, debug_info_places and debug_info_inlined_copies. */
    uint64_t (*landing_pad)(void *self, uint64_t function);
    size_t (*places)(void *self, uint64_t address, struct source_place *out, size_t capacity);
    size_t (*inlined_copies)(void *self, uint64_t function);
};

#define DECLARE_RUNTIME_TABLES(name, NAME) extern const struct runtime_tables name##_runtime_tables;
FOR_EACH_LANGUAGE_WITH_TABLES(DECLARE_RUNTIME_TABLES)

struct open_tables {
    const struct runtime_tables *reader; /* NULL if the file has none */
    void *self;
};

struct open_tables elf_runtime_tables(struct elf_file *elf);
struct open_tables elf_code_tables(struct elf_file *elf); /* only those that have more than names */

/* Where the runtime resumes a function that an exception has interrupted, if its tables say; or 0.
 */
uint64_t elf_landing_pad(struct elf_file *elf, uint64_t function);
