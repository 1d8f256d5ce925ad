/*
 * From an address to its symbol. Most files are only ever asked that, so their table is packed to a
 * third of its size, and a search unpacks the few symbols that it looks at.
 */
#include "elf/private.h"

#include "base/memory.h"

enum {
    WINDOW_SYMBOLS = 2 * MAX_NESTED_SYMBOLS,
};

static bool covers(struct elf_file *elf, const struct symbol *symbol, uint64_t address)
{
    struct elf_range function;

    if (symbol->kind == SYMBOL_THREAD_LOCAL)
        return false;
    if (symbol->size != 0 || symbol->kind == SYMBOL_DATA)
        return address - symbol->address < symbol->size;
    return address == symbol->address ||
           (elf_function_range_at(elf, symbol->address, &function) && address < function.end);
}

static const struct symbol *symbol_at(struct elf_file *elf, struct symbols table, uint64_t address)
{
    const struct symbol *best = NULL;
    size_t after = vector_count_up_to(&table, address, address);

    for (size_t i = after; i-- > 0 && (best || after - i <= MAX_NESTED_SYMBOLS);) {
        if (best && table.items[i].address != best->address)
            break;
        if (covers(elf, &table.items[i], address))
            best = &table.items[i];
    }
    return best;
}

const struct symbol *elf_symbol_at(struct elf_file *elf, uint64_t address)
{
    return symbol_at(elf, elf_symbols_around(elf, address), address);
}

static bool share_code_section(const struct elf_file *elf, uint64_t first, uint64_t second)
{
    GElf_Shdr header;

    for (Elf_Scn *at = NULL; (at = elf_next_section(elf, at, SHT_PROGBITS, &header));)
        if ((header.sh_flags & SHF_EXECINSTR) && first - header.sh_addr < header.sh_size)
            return second - header.sh_addr < header.sh_size;
    return false;
}

/* For assembly that gives no size: the label before the address, if nothing else starts between. */
static const struct symbol *label_at(struct elf_file *elf, struct symbols table, uint64_t address)
{
    size_t after = vector_count_up_to(&table, address, address);
    struct elf_range function;

    if (after == 0)
        return NULL;

    const struct symbol *label = &table.items[after - 1];

    while (label > table.items && label[-1].address == label->address && label->size == 0)
        label--;
    if (label->size != 0 || label->kind == SYMBOL_THREAD_LOCAL ||
        !share_code_section(elf, label->address, address))
        return NULL;
    if (!elf_function_range_before(elf, address, &function) || function.end <= label->address)
        return label;
    return function.start == label->address && address < function.end ? label : NULL;
}

static bool pack(struct packed_symbols *packed, const struct symbol_table *table)
{
    packed->items = memory_resize(NULL, table->count, sizeof(*packed->items));
    vector_for_each(symbol, table) {
        struct packed_symbol *row = &packed->items[packed->count++];

        *row = (struct packed_symbol){symbol->name, symbol->address, symbol->size, symbol->kind,
                                      symbol->has_namesake};
        if (row->address != symbol->address || row->size != symbol->size)
            return false;
        if (symbol->has_namesake)
            *table_put(&packed->namesakes, &row, sizeof(row)) = (void *)symbol->version;
    }
    return true;
}

void elf_close_packed_symbols(struct elf_file *elf)
{
    table_close(&elf->packed.namesakes);
    vector_close(&elf->packed);
    vector_close(&elf->families);
}

/* Returns whether the packed table is the one to use. */
static bool prefer_packed(struct elf_file *elf)
{
    elf_take_download(elf);
    if (elf->packed.items || elf->has_lent_symbols)
        return elf->packed.items != NULL;
    if (pack(&elf->packed, elf_read_symbols(elf))) {
        elf_close_symbols(&elf->symbols);
    } else {
        elf_close_packed_symbols(elf);
        elf->has_lent_symbols = true;
    }
    elf_drop_pages(elf);
    return elf->packed.items != NULL;
}

static struct symbols unpack_before(const struct packed_symbols *packed, uint64_t address,
                                    struct symbol window[WINDOW_SYMBOLS])
{
    size_t after = vector_count_up_to(packed, address, address);
    size_t count = MIN(after, (size_t)WINDOW_SYMBOLS);

    for (size_t i = 0; i < count; i++) {
        const struct packed_symbol *row = &packed->items[after - count + i];
        const char *source =
            row->has_namesake ? table_get(&packed->namesakes, &row, sizeof(row)) : NULL;

        window[i] = (struct symbol){row->name, source,    row->address,
                                    row->size, row->kind, .has_namesake = source != NULL};
    }
    return (struct symbols){window, count};
}

bool elf_name_address(struct elf_file *elf, uint64_t address, struct symbol *out)
{
    struct symbol window[WINDOW_SYMBOLS];
    struct symbols table =
        prefer_packed(elf) ? unpack_before(&elf->packed, address, window) : elf_symbols(elf);
    const struct symbol *found = symbol_at(elf, table, address) ?: label_at(elf, table, address);

    if (found)
        *out = *found;
    return found != NULL;
}

size_t elf_symbol_count(struct elf_file *elf)
{
    return prefer_packed(elf) ? elf->packed.count : elf_symbols(elf).count;
}

const char *elf_function_name(const struct elf_file *elf, size_t index)
{
    if (elf->packed.items)
        return elf->packed.items[index].kind == SYMBOL_FUNCTION ? elf->packed.items[index].name
                                                                : NULL;
    return elf->symbols.items[index].kind == SYMBOL_FUNCTION ? elf->symbols.items[index].name
                                                             : NULL;
}
