/* Any bytes as an ELF file can be asked everything that providers and stacks ask. */
#include <assert.h>
#include <string.h>

#include "stacks/unwind_table.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void read_everything(struct elf_file *elf, size_t size)
{
    struct symbols symbols = elf_symbols(elf);
    struct unwind_table table = unwind_table_build(elf, 1);
    const char *strings[] = {elf_soname(elf), elf_interpreter(elf), elf_build_id(elf)};

    for (size_t i = 0; i < COUNT_OF(strings); i++)
        assert(!strings[i] || strlen(strings[i]) < 2 * size);
    for (size_t i = 0; i < symbols.count; i++) {
        const struct symbol *symbol = &symbols.items[i];
        const struct symbol *around = elf_symbol_at(elf, symbol->address);

        assert(!around || around->address <= symbol->address);
        assert(strchr(symbol->name, '@') || elf_find_symbol(elf, symbol->name));
        elf_unwind_rule_at(elf, symbol->address);
    }
    assert(table.levels <= UNWIND_MAX_LEVELS);
    vector_close(&table);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error error;
    struct elf_file *elf = elf_open_image(data, size, "fuzzed", &error);

    if (elf)
        read_everything(elf, size);
    elf_close(elf);
    return 0;
}
