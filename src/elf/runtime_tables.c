/* Finds which language, if any, has left its tables in a file. */
#include "elf/runtime_tables.h"

#include "elf/private.h"

#define READER_ROW(name, NAME) &name##_runtime_tables,
static const struct runtime_tables *const readers[] = {FOR_EACH_LANGUAGE_WITH_TABLES(READER_ROW)};

struct open_tables elf_runtime_tables(struct elf_file *elf)
{
    if (elf->has_sought_tables || !elf_is_native(elf))
        return elf->tables;
    elf->has_sought_tables = true;
    for (size_t i = 0; i < COUNT_OF(readers) && !elf->tables.reader; i++)
        if ((elf->tables.self = readers[i]->open(elf, &elf->arena)))
            elf->tables.reader = readers[i];
    return elf->tables;
}

struct open_tables elf_code_tables(struct elf_file *elf)
{
    struct open_tables tables = elf_runtime_tables(elf);

    return tables.reader && tables.reader->visit_rules ? tables : (struct open_tables){0};
}

uint64_t elf_landing_pad(struct elf_file *elf, uint64_t function)
{
    struct open_tables tables = elf_code_tables(elf);

    return tables.reader ? tables.reader->landing_pad(tables.self, function) : 0;
}
