/* Merges a file's symbol tables into one, which is searched by name here. */
#include "elf/private.h"

#include <limits.h>
#include <string.h>

#include "base/memory.h"
#include "base/table.h"
#include "base/text.h"

enum {
    VERSION_HIDDEN = 0x8000,
    MAX_VERSIONS = 1024,
    RADIX_BITS = 11,
    RADIX = 1 << RADIX_BITS,
};

struct versions {
    Elf_Data *of_symbols;
    const char *names[MAX_VERSIONS];
};

static void read_versions(const struct elf_file *elf, struct versions *versions)
{
    GElf_Shdr header;
    Elf_Scn *section = elf_next_section(elf, NULL, SHT_GNU_versym, &header);

    versions->of_symbols = section ? elf_getdata(section, NULL) : NULL;
    section = elf_next_section(elf, NULL, SHT_GNU_verdef, &header);

    Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
    GElf_Verdef version;
    GElf_Verdaux name;

    for (size_t at = 0; data && at < data->d_size && gelf_getverdef(data, (int)at, &version);) {
        if (!(version.vd_flags & VER_FLG_BASE) && version.vd_ndx < MAX_VERSIONS &&
            gelf_getverdaux(data, (int)(at + version.vd_aux), &name))
            versions->names[version.vd_ndx] =
                elf_strptr(elf->handle, header.sh_link, name.vda_name);
        if (version.vd_next == 0)
            break;
        at += version.vd_next;
    }
}

/* .dynsym has versions in a table beside it, and .symtab has them in its names. */
static void set_version(struct elf_file *elf, const struct versions *versions, int index,
                        struct symbol *symbol)
{
    const char *mark = strchr(symbol->name, '@');
    GElf_Versym number;

    if (versions->of_symbols && gelf_getversym(versions->of_symbols, index, &number)) {
        if ((number & ~VERSION_HIDDEN) < MAX_VERSIONS)
            symbol->version = versions->names[number & ~VERSION_HIDDEN];
        symbol->is_old_version = number & VERSION_HIDDEN;
    } else if (mark) {
        symbol->is_old_version = mark[1] != '@';
        symbol->version = mark + (symbol->is_old_version ? 1 : 2);
        symbol->name = arena_substring(&elf->arena, symbol->name, (size_t)(mark - symbol->name));
    }
}

static bool classify(const struct elf_file *elf, const GElf_Sym *entry, enum symbol_kind *kind)
{
    if (entry->st_shndx == SHN_UNDEF || entry->st_shndx == SHN_ABS)
        return false;
    switch (GELF_ST_TYPE(entry->st_info)) {
    case STT_FUNC:
        *kind = SYMBOL_FUNCTION;
        return true;
    case STT_GNU_IFUNC:
        *kind = SYMBOL_INDIRECT_FUNCTION;
        return true;
    case STT_TLS:
        *kind = SYMBOL_THREAD_LOCAL;
        return true;
    case STT_OBJECT:
        *kind = SYMBOL_DATA;
        return true;
    case STT_NOTYPE: /* assembly that gives a size but no type means a function */
        *kind = entry->st_size && elf_is_code(elf, entry->st_value) ? SYMBOL_FUNCTION : SYMBOL_DATA;
        return entry->st_size || GELF_ST_BIND(entry->st_info) != STB_LOCAL;
    default:
        return false;
    }
}

/*
 * The first from `*index` on that names a source file or that the selection takes, or NULL. A call
 * of libelf for each, or a copy, would be most of what a selection costs.
 */
static const GElf_Sym *next_symbol(const struct elf_file *source, Elf_Data *data,
                                   const struct selection *selection, int *index, GElf_Sym *room)
{
    const GElf_Sym *entries = data->d_buf;
    size_t count = MIN(data->d_size / sizeof(*entries), (size_t)INT_MAX);

    if (source->header.e_ident[EI_CLASS] != ELFCLASS64 || data->d_type != ELF_T_SYM)
        return gelf_getsym(data, *index, room);
    for (size_t at = *index; at < count; at++) {
        PREFETCH_AHEAD(&entries[at]);
        if (!selection || GELF_ST_TYPE(entries[at].st_info) == STT_FILE ||
            selection_takes(selection, &entries[at])) {
            *index = (int)at;
            return &entries[at];
        }
    }
    return NULL;
}

/* `source` is `elf` or its debug file. False if it has no such table. */
static bool read_table(struct elf_file *elf, const struct elf_file *source, uint32_t type,
                       struct symbol_table *table, struct selection *selection)
{
    GElf_Shdr header;
    Elf_Scn *section = elf_next_section(source, NULL, type, &header);
    Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
    struct versions versions = {0};
    size_t source_name = 0;
    const GElf_Sym *entry;
    GElf_Sym room;

    if (!data)
        return false;
    if (selection && elf_strptr(source->handle, header.sh_link, 0)) /* which unpacks it */
        selection_search(selection, elf_getdata(elf_getscn(source->handle, header.sh_link), NULL));
    if (selection && selection->word && selection->hits.count == 0)
        return true;
    if (type == SHT_DYNSYM)
        read_versions(source, &versions);
    for (int i = 1; (entry = next_symbol(source, data, selection, &i, &room)); i++) {
        if (GELF_ST_TYPE(entry->st_info) == STT_FILE)
            source_name = entry->st_name;
        if (selection && !selection_takes(selection, entry))
            continue;

        struct symbol symbol = {
            .name = elf_strptr(source->handle, header.sh_link, entry->st_name),
            .address = entry->st_value,
            .size = entry->st_size,
            .is_global = GELF_ST_BIND(entry->st_info) != STB_LOCAL,
            .is_exported = type == SHT_DYNSYM,
        };

        elf_pace_pages(elf, table->count);
        if (!symbol.name || !symbol.name[0] || !classify(elf, entry, &symbol.kind))
            continue;
        set_version(elf, &versions, i, &symbol);
        if (symbol.kind == SYMBOL_FUNCTION && !symbol.is_global && !symbol.version) {
            symbol.has_namesake = true; /* until keep_namesakes has looked */
            symbol.version = elf_strptr(source->handle, header.sh_link, source_name);
        }
        vector_push(table, symbol);
    }
    return true;
}

/* Lower is better: the name that programs call, rather than an internal or a retired one. */
static unsigned binding_rank(const struct symbol *symbol)
{
    return (unsigned)symbol->is_old_version << 2 | (unsigned)!symbol->is_exported << 1 |
           (unsigned)!symbol->is_global;
}

static int compare_symbols(const void *left, const void *right)
{
    const struct symbol *a = left;
    const struct symbol *b = right;
    int order = ORDER(a->address, b->address);

    order = order ? order : ORDER(binding_rank(a), binding_rank(b));
    order = order ? order : ORDER(strspn(a->name, "_"), strspn(b->name, "_"));
    order = order ? order : ORDER(strlen(a->name), strlen(b->name));
    return order ? order : strcmp(a->name, b->name);
}

struct ranked_symbol {
    uint32_t address; /* its low half */
    uint32_t index;
};

/* A stable pass of a radix sort. */
static void sort_by_digit(const struct ranked_symbol *in, struct ranked_symbol *out, size_t count,
                          unsigned shift)
{
    uint32_t starts[RADIX + 1] = {0};

    for (size_t i = 0; i < count; i++)
        starts[(in[i].address >> shift) % RADIX + 1]++;
    for (size_t digit = 1; digit < RADIX; digit++)
        starts[digit] += starts[digit - 1];
    for (size_t i = 0; i < count; i++)
        out[starts[(in[i].address >> shift) % RADIX]++] = in[i];
}

/* In place, a cycle at a time. */
static void permute(struct symbol *items, struct ranked_symbol *ranks, size_t count)
{
    for (uint32_t start = 0; start < count; start++) {
        struct symbol first = items[start];

        for (uint32_t to = start, from; (from = ranks[to].index) != to; to = from) {
            items[to] = from == start ? first : items[from];
            ranks[to].index = to;
        }
    }
}

/* As vector_sort with compare_symbols, which would be half the cost of reading a large table. */
static void sort_symbols(struct symbol_table *table)
{
    struct symbol *items = table->items;
    size_t count = table->count;
    struct ranked_symbol *ranks = memory_resize(NULL, 2 * count + 1, sizeof(*ranks));
    bool is_narrow = true;

    for (size_t i = 0; i < count; i++) {
        ranks[count + i] = (struct ranked_symbol){(uint32_t)items[i].address, (uint32_t)i};
        is_narrow &= items[i].address >> 32 == items[0].address >> 32;
    }
    sort_by_digit(ranks + count, ranks, count, 0);
    sort_by_digit(ranks, ranks + count, count, RADIX_BITS);
    sort_by_digit(ranks + count, ranks, count, 2 * RADIX_BITS);
    permute(items, ranks, count);
    free(ranks);
    for (size_t start = 0, end = 0; start < count; start = end) {
        while (end < count && (!is_narrow || items[end].address == items[start].address))
            end++;
        if (end - start > 1)
            qsort(items + start, end - start, sizeof(*items), compare_symbols);
    }
}

static bool repeats_recent(const struct symbol_table *table, size_t kept, const struct symbol *next)
{
    for (size_t i = kept; i-- > 0 && kept - i <= MAX_NESTED_SYMBOLS;) {
        if (table->items[i].address != next->address)
            break;
        if (string_equals(table->items[i].name, next->name))
            return true;
    }
    return false;
}

static struct symbol_table *exports_of(struct elf_file *elf)
{
    if (!elf->exports.is_loaded)
        read_table(elf, elf, SHT_DYNSYM, &elf->exports, NULL);
    elf->exports.is_loaded = true;
    return &elf->exports;
}

struct filling {
    struct symbol_table *table;
    size_t sorted_count;
};

static void add_if_unnamed(void *context, const struct symbol *symbol)
{
    struct filling *filling = context;
    struct symbols sorted = {filling->table->items, filling->sorted_count};
    size_t after = vector_count_up_to(&sorted, address, symbol->address);

    if (after > 0 && sorted.items[after - 1].address == symbol->address)
        return;
    vector_push(filling->table, *symbol);
    vector_last(filling->table).is_from_tables = true;
}

static void fill_from_runtime_tables(struct elf_file *elf, struct symbol_table *table)
{
    struct open_tables tables = elf_runtime_tables(elf);
    struct filling filling = {table, table->count};

    if (tables.reader)
        tables.reader->visit_symbols(tables.self, add_if_unnamed, &filling);
    if (table->count > filling.sorted_count)
        sort_symbols(table);
}

static void keep_namesakes(struct elf_file *elf, struct symbol_table *table);

void elf_fill_symbols(struct elf_file *elf, struct symbol_table *table, struct selection *selection)
{
    size_t kept = 0;

    read_table(elf, elf, SHT_DYNSYM, table, selection);
    if (!read_table(elf, elf, SHT_SYMTAB, table, selection) &&
        !(elf_debug_file(elf) && read_table(elf, elf->debug_file, SHT_SYMTAB, table, selection)) &&
        elf_mini_debug_file(elf))
        read_table(elf, elf->mini_debug_file, SHT_SYMTAB, table, selection);
    sort_symbols(table);
    fill_from_runtime_tables(elf, table);
    vector_for_each(symbol, table) {
        elf_pace_pages(elf, (size_t)(symbol - table->items));
        if (!repeats_recent(table, kept, symbol))
            table->items[kept++] = *symbol;
    }
    table->count = kept;
    keep_namesakes(elf, table);
    table->is_loaded = true;
}

struct symbol_table *elf_read_symbols(struct elf_file *elf)
{
    elf_take_download(elf);
    if (!elf->symbols.is_loaded)
        elf_fill_symbols(elf, &elf->symbols, NULL);
    return &elf->symbols;
}

struct symbol_table *elf_lend_symbols(struct elf_file *elf)
{
    elf->has_lent_symbols = true;
    return elf_read_symbols(elf);
}

void elf_close_symbols(struct symbol_table *table)
{
    free(table->by_name);
    vector_close(table);
    *table = (struct symbol_table){0};
}

struct symbols elf_symbols(struct elf_file *elf)
{
    const struct symbol_table *table = elf_lend_symbols(elf);

    return (struct symbols){table->items, table->count};
}

/* The slot that holds this name, or the empty one where it belongs. */
static uint32_t *name_slot(const struct symbol_table *table, const char *name)
{
    for (size_t at = table_hash(name, strlen(name));; at++) {
        uint32_t *slot = &table->by_name[at & (table->slot_count - 1)];

        if (*slot == 0 || string_equals(table->items[*slot - 1].name, name))
            return slot;
    }
}

static void index_names(struct elf_file *elf, struct symbol_table *table)
{
    for (table->slot_count = 16; table->slot_count < table->count * 2;)
        table->slot_count *= 2;
    table->by_name = memory_alloc(table->slot_count * sizeof(*table->by_name));
    for (size_t i = 0; i < table->count; i++) {
        uint32_t *slot = name_slot(table, table->items[i].name);

        elf_pace_pages(elf, i);
        if (*slot == 0 || binding_rank(&table->items[i]) < binding_rank(&table->items[*slot - 1]))
            *slot = (uint32_t)i + 1;
    }
}

/* Rust's symbols have a hash in them, so those that are the same are copies of one function. */
static bool is_hashed(const char *name)
{
    const size_t suffix = strlen("17h0123456789abcdefE");

    return string_starts_with(name, "_R") ||
           (strlen(name) > suffix && string_starts_with(name + strlen(name) - suffix, "17h"));
}

/* Where the source files have one name too, or none, they are numbered. */
static void keep_namesakes(struct elf_file *elf, struct symbol_table *table)
{
    bool has_candidates = false;

    vector_for_each(symbol, table)
        has_candidates |= symbol->has_namesake;
    if (!has_candidates)
        return;

    bool *is_shared = memory_alloc(table->count + 1);
    struct table counts = {0};

    index_names(elf, table);
    vector_for_each(symbol, table) {
        uint32_t first = symbol->has_namesake ? *name_slot(table, symbol->name) - 1 : 0;

        elf_pace_pages(elf, (size_t)(symbol - table->items));
        if (symbol->has_namesake && table->items[first].address != symbol->address &&
            !is_hashed(symbol->name))
            is_shared[first] = is_shared[symbol - table->items] = true;
    }
    vector_for_each(symbol, table) {
        if (!symbol->has_namesake)
            continue;

        const char *file = symbol->version ? string_basename(symbol->version) : "";

        symbol->version = NULL;
        if (!(symbol->has_namesake = is_shared[symbol - table->items]))
            continue;

        void **count =
            table_put_string(&counts, arena_format(&elf->arena, "%s@%s", symbol->name, file));
        size_t number = (uintptr_t)*count + 1;

        *count = (void *)number;
        symbol->version = *file && number == 1 ? file
                                               : arena_format(&elf->arena, "%s%s%zu", file,
                                                              *file ? "." : "", number);
    }
    table_close(&counts);
    free(is_shared);
}

static const struct symbol *find_versioned(struct elf_file *elf, const char *name)
{
    size_t length = strcspn(name, "@");
    const char *version = name + length + strspn(name + length, "@");
    struct symbol_table *table = exports_of(elf);

    vector_for_each(symbol, table)
        if (symbol->version && strncmp(symbol->name, name, length) == 0 &&
            symbol->name[length] == '\0' && string_equals(symbol->version, version))
            return symbol;
    return NULL;
}

static const struct symbol *find_in(struct elf_file *elf, struct symbol_table *table,
                                    const char *name)
{
    if (strchr(name, '@'))
        return find_versioned(elf, name);
    if (!table->by_name)
        index_names(elf, table);

    uint32_t found = *name_slot(table, name);

    return found ? &table->items[found - 1] : NULL;
}

const struct symbol *elf_find_symbol(struct elf_file *elf, const char *name)
{
    return find_in(elf, elf_select_by_word(elf, name), name);
}

/* The dynamic linker's Bloom filter spares reading the exports of most files that lack a name. */
static bool may_export(struct elf_file *elf, const char *name)
{
    GElf_Shdr header;
    Elf_Scn *section = elf_next_section(elf, NULL, SHT_GNU_HASH, &header);
    Elf_Data *data = section && elf_is_native(elf) ? elf_rawdata(section, NULL) : NULL;
    struct {
        uint32_t bucket_count, first_symbol, word_count, shift;
    } filter;
    uint32_t hash = (uint32_t)elf_gnu_hash(name);
    uint64_t word;

    if (!data || !data->d_buf || data->d_size < sizeof(filter) || strchr(name, '@'))
        return true;
    memcpy(&filter, data->d_buf, sizeof(filter));
    if (filter.word_count == 0 || filter.shift >= 32 ||
        filter.word_count > (data->d_size - sizeof(filter)) / sizeof(word))
        return true;
    memcpy(&word,
           (char *)data->d_buf + sizeof(filter) + hash / 64 % filter.word_count * sizeof(word),
           sizeof(word));
    return word >> hash % 64 & word >> (hash >> filter.shift) % 64 & 1;
}

const struct symbol *elf_find_export(struct elf_file *elf, const char *name)
{
    return elf->exports.is_loaded || may_export(elf, name) ? find_in(elf, exports_of(elf), name)
                                                           : NULL;
}
