/* Any bytes as an ELF file can be asked everything that providers and stacks ask. */
#include <assert.h>
#include <string.h>

#include "stacks/unwind_table.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool take_chunk(void *context, const union unwind_chunk *chunk)
{
    (void)context;
    return chunk != NULL;
}

static void read_everything(struct elf_file *elf, size_t size)
{
    bool has_name = elf_name_address(elf, elf_entry_point(elf), &(struct symbol){0});
    struct symbols symbols = elf_symbols(elf);
    int levels = unwind_table_build(elf, 1, take_chunk, NULL);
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
    assert(levels <= UNWIND_MAX_LEVELS);
    assert(!has_name || symbols.count > 0);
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
