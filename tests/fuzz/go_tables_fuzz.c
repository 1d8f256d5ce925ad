/* Any bytes as a Go program give symbols, rules and places that keep within its code. */
#include <assert.h>
#include <string.h>

#include "elf/debug_info.h"
#include "elf/runtime_tables.h"
#include "languages/go/tables/tables.h"
#include "stacks/unwind_table.h"

static bool take_chunk(void *context, const union unwind_chunk *chunk)
{
    (void)context;
    return chunk != NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct walk {
    struct elf_file *elf;
    size_t file_bytes;
    uint64_t last_end;
};

static void check_places(const struct walk *walk, uint64_t address)
{
    struct source_place places[3];
    size_t count = debug_info_places(walk->elf, address, places, COUNT_OF(places));

    assert(count <= COUNT_OF(places));
    for (size_t i = 0; i < count; i++) {
        assert(strlen(places[i].function) < walk->file_bytes);
        assert(!places[i].file || strlen(places[i].file) < walk->file_bytes);
    }
}

static void check_symbol(void *context, const struct symbol *symbol)
{
    struct walk *walk = context;

    assert(symbol->address >= walk->last_end);
    assert(symbol->size > 0 && symbol->size <= walk->file_bytes);
    assert(strlen(symbol->name) < walk->file_bytes);
    walk->last_end = symbol->address + symbol->size;
    check_places(walk, symbol->address);
    check_places(walk, walk->last_end - 1);
    elf_unwind_rule_at(walk->elf, walk->last_end - 1);
    elf_landing_pad(walk->elf, symbol->address);
    debug_info_inlined_copies(walk->elf, symbol->address);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error error;
    struct walk walk = {elf_open_image(data, size, "fuzzed", &error), size};

    if (walk.elf && go_tables_of(walk.elf)) {
        struct open_tables tables = elf_runtime_tables(walk.elf);
        int levels = unwind_table_build(walk.elf, 1, take_chunk, NULL);

        tables.reader->visit_symbols(tables.self, check_symbol, &walk);
        assert(levels <= UNWIND_MAX_LEVELS);
    }
    elf_close(walk.elf);
    return 0;
}
