/* A Go file's own tables, as the rest of sonde asks for them (elf/runtime_tables.h). */
#pragma once

#include "languages/go/tables/pclntab.h"

/* NULL unless the file has Go code, of version 1.18 or later. */
const struct pclntab *go_tables_of(struct elf_file *elf);

/* The function of this name that is written in assembly, and not its wrapper. */
bool go_find_assembly(const struct pclntab *table, const char *name, struct go_function *out);
