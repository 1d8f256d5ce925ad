/*
 * The table's header leads to all of it but two base addresses. Those are in the runtime's record
 * of the module, which has no name in a stripped file, but starts with a pointer to the header.
 */
#include "languages/go/tables/pclntab.h"

#include <elf.h>
#include <string.h>

#define FIRST_MAGIC 0xfffffff0
#define SECOND_MAGIC 0xfffffff1

enum {
    /* Words of runtime.moduledata. */
    MODULE_NAMES = 1,
    MODULE_TEXT = 22,
    MODULE_FIRST_FORMAT_DATA = 38,
    MODULE_DATA = 40,
    MODULE_WORDS = 48,

    INLINED_CALLS_TABLE = 2,
    INLINE_TREE_DATA = 3,
};

enum part {
    NAMES,
    UNITS,
    FILES,
    VALUES,
    FUNCTIONS,
    PARTS
};

struct header {
    uint32_t magic;
    uint8_t zeros[2], instruction_unit, word_bytes;
    uint64_t function_count, file_count, text;
    uint64_t offsets[PARTS];
};

struct index_row {
    uint32_t start, record;
};

/* Then come a line number, unless in the first format, a record_end, and two lists of offsets. */
struct record {
    uint32_t start, name, argument_bytes, landing_pad, frame_sizes, files, lines, table_count, unit;
};

struct record_end {
    uint8_t id, flags, padding, data_count;
};

static bool copy(struct go_bytes bytes, uint64_t offset, void *out, size_t size)
{
    if (offset > bytes.size || bytes.size - offset < size)
        return false;
    memcpy(out, bytes.start + offset, size);
    return true;
}

static struct go_bytes bytes_at(const struct elf_file *elf, uint64_t address)
{
    size_t size = 0;
    const uint8_t *start = elf_bytes_at(elf, address, &size);

    return (struct go_bytes){start, start ? size : 0};
}

static struct go_bytes section_bytes(struct elf_file *elf, const char *name, uint64_t *address)
{
    struct elf_section section;

    if (!elf_find_section(elf, name, &section) || !section.bytes)
        return (struct go_bytes){0};
    *address = section.address;
    return (struct go_bytes){section.bytes, section.size};
}

static bool is_header(const struct header *header, size_t room)
{
    if ((header->magic != FIRST_MAGIC && header->magic != SECOND_MAGIC) ||
        header->instruction_unit != 1 || header->word_bytes != sizeof(uint64_t))
        return false;
    for (size_t i = 0; i < PARTS; i++)
        if (header->offsets[i] < (i ? header->offsets[i - 1] : sizeof(*header)))
            return false;
    return header->offsets[FUNCTIONS] < room && header->function_count < UINT32_MAX &&
           header->function_count < (room - header->offsets[FUNCTIONS]) / sizeof(struct index_row);
}

/* An external linker merges a position-independent program's table with other data. */
static struct go_bytes find_header(struct elf_file *elf, struct header *header, uint64_t *address)
{
    static const char *const homes[] = {".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"};

    for (size_t i = 0; i < COUNT_OF(homes); i++) {
        struct go_bytes home = section_bytes(elf, homes[i], address);

        for (size_t at = 0; copy(home, at, header, sizeof(*header)); at += sizeof(uint32_t)) {
            if (is_header(header, home.size - at)) {
                *address += at;
                return (struct go_bytes){home.start + at, home.size - at};
            }
        }
    }
    return (struct go_bytes){0};
}

static bool find_module_in(struct go_bytes home, const uint64_t start[2], uint64_t *words)
{
    const uint8_t *found =
        home.start ? memmem(home.start, home.size, start, 2 * sizeof(*start)) : 0;

    return found && copy(home, found - home.start, words, MODULE_WORDS * sizeof(*words));
}

/* LLVM's linker leaves a pointer's value out of the data, and gives it only in the relocation. */
static bool find_module_in_relocations(struct elf_file *elf, const uint64_t start[2],
                                       uint64_t *words)
{
    uint64_t module = 0;
    struct go_bytes relocations = section_bytes(elf, ".rela.dyn", &(uint64_t){0});
    Elf64_Rela each;

    for (size_t at = 0; !module && copy(relocations, at, &each, sizeof(each)); at += sizeof(each))
        if ((uint64_t)each.r_addend == start[0])
            module = each.r_offset;
    for (size_t at = 0; module && copy(relocations, at, &each, sizeof(each)); at += sizeof(each))
        if (each.r_offset - module < MODULE_WORDS * sizeof(*words))
            words[(each.r_offset - module) / sizeof(*words)] = each.r_addend;
    return words[MODULE_NAMES] == start[1];
}

/* Cut after the last NUL, so that every string in it ends. */
static void trim_strings(struct go_bytes *strings)
{
    const uint8_t *last = memrchr(strings->start, '\0', strings->size);

    strings->size = last ? last + 1 - strings->start : 0;
}

static const char *string_at(struct go_bytes strings, uint32_t offset)
{
    return offset < strings.size ? (const char *)strings.start + offset : NULL;
}

static struct index_row index_row(const struct pclntab *table, uint32_t number)
{
    struct index_row row = {0};

    copy(table->functions, (uint64_t)number * sizeof(row), &row, sizeof(row));
    return row;
}

/* So functions don't overlap, and the work on each is bounded by code that the file really has. */
static bool index_is_sound(const struct pclntab *table)
{
    for (uint32_t i = 0; i < table->function_count; i++)
        if (index_row(table, i).start > index_row(table, i + 1).start)
            return false;
    return elf_is_code(table->elf, table->text) &&
           index_row(table, table->function_count).start <= bytes_at(table->elf, table->text).size;
}

bool pclntab_open(struct pclntab *table, struct elf_file *elf)
{
    struct go_bytes *parts[] = {&table->names, &table->units, &table->files, &table->values,
                                &table->functions};
    uint64_t words[MODULE_WORDS] = {0};
    uint64_t address = 0;
    struct header header;
    struct go_bytes own_home = section_bytes(elf, ".go.module", &address);
    struct go_bytes home = own_home.start ? own_home : section_bytes(elf, ".noptrdata", &address);
    struct go_bytes whole = home.start ? find_header(elf, &header, &address) : home;

    if (!whole.start)
        return false;

    const uint64_t start[] = {address, address + header.offsets[NAMES]};

    if (!find_module_in(home, start, words) && !find_module_in_relocations(elf, start, words))
        return false;
    *table = (struct pclntab){elf, header.magic == FIRST_MAGIC, words[MODULE_TEXT],
                              .function_count = header.function_count};
    table->data = words[table->is_first_format ? MODULE_FIRST_FORMAT_DATA : MODULE_DATA];

    /* Since the record has had its own section, this is the first of its words to point so. */
    for (size_t i = MODULE_WORDS; own_home.start && i-- > MODULE_DATA;)
        if (words[i] - address > header.offsets[FUNCTIONS] && words[i] - address < whole.size)
            table->data = words[i];
    for (size_t i = 0; i < PARTS; i++)
        *parts[i] = (struct go_bytes){whole.start + header.offsets[i],
                                      (i + 1 < PARTS ? header.offsets[i + 1] : whole.size) -
                                          header.offsets[i]};
    trim_strings(&table->names);
    trim_strings(&table->files);
    return index_is_sound(table);
}

uint32_t pclntab_search(const struct pclntab *table, uint64_t address)
{
    uint32_t low = 0;

    for (uint32_t high = table->function_count; low < high;) {
        uint32_t middle = low + (high - low) / 2;

        if (table->text + index_row(table, middle + 1).start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool pclntab_function(const struct pclntab *table, uint32_t number, struct go_function *out)
{
    struct index_row row = index_row(table, number);
    struct record record;
    struct record_end end;
    uint64_t end_at = row.record + sizeof(record) + (table->is_first_format ? 0 : sizeof(uint32_t));
    uint64_t lists_at = end_at + sizeof(end);
    uint32_t tree = UINT32_MAX;

    if (number >= table->function_count ||
        !copy(table->functions, row.record, &record, sizeof(record)) ||
        !copy(table->functions, end_at, &end, sizeof(end)))
        return false;
    *out = (struct go_function){
        .name = string_at(table->names, record.name),
        .start = table->text + row.start,
        .limit = table->text + index_row(table, number + 1).start,
        .landing_pad = record.landing_pad ? table->text + row.start + record.landing_pad : 0,
        .flags = end.flags,
        .unit = record.unit,
        .frame_sizes = record.frame_sizes,
        .files = record.files,
        .lines = record.lines,
    };
    if (record.table_count > INLINED_CALLS_TABLE)
        copy(table->functions, lists_at + INLINED_CALLS_TABLE * sizeof(uint32_t),
             &out->inlined_calls, sizeof(uint32_t));
    if (end.data_count > INLINE_TREE_DATA)
        copy(table->functions,
             lists_at + ((uint64_t)record.table_count + INLINE_TREE_DATA) * sizeof(tree), &tree,
             sizeof(tree));
    out->inline_tree = tree == UINT32_MAX ? 0 : table->data + tree;
    return out->name && out->name[0] && out->limit > out->start;
}

bool pclntab_function_at(const struct pclntab *table, uint64_t address, struct go_function *out)
{
    return pclntab_function(table, pclntab_search(table, address), out) && address >= out->start;
}

uint64_t pclntab_function_end(const struct pclntab *table, const struct go_function *function)
{
    struct go_rows rows = go_rows_of(table, function, function->frame_sizes);

    while (go_rows_next(&rows))
        continue;
    return rows.end > function->start ? rows.end : function->limit;
}

struct go_rows go_rows_of(const struct pclntab *table, const struct go_function *function,
                          uint32_t values)
{
    struct go_rows rows = {.end = function->start, .value = -1, .limit = function->limit};

    if (values != 0 && values < table->values.size)
        rows.rest = (struct go_bytes){table->values.start + values, table->values.size - values};
    return rows;
}

static bool take_varint(struct go_bytes *bytes, uint32_t *out)
{
    *out = 0;
    for (unsigned shift = 0; shift < 32 && bytes->size > 0; shift += 7) {
        uint8_t byte = *bytes->start++;

        bytes->size--;
        *out |= (uint32_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

/* A row is a change of the value, with its sign in the lowest bit, and a length. */
bool go_rows_next(struct go_rows *rows)
{
    bool is_first = rows->start == 0;
    uint32_t change;
    uint32_t length;

    if (rows->end >= rows->limit || !take_varint(&rows->rest, &change) ||
        (change == 0 && !is_first) || !take_varint(&rows->rest, &length) || length == 0)
        return false;
    rows->value = (int32_t)((uint32_t)rows->value + (-(change & 1) ^ change >> 1));
    rows->start = rows->end;
    rows->end = MIN(rows->start + length, rows->limit);
    return true;
}

int32_t pclntab_value_at(const struct pclntab *table, const struct go_function *function,
                         uint32_t values, uint64_t address)
{
    for (struct go_rows rows = go_rows_of(table, function, values); go_rows_next(&rows);)
        if (address < rows.end)
            return rows.value;
    return -1;
}

const char *pclntab_file_at(const struct pclntab *table, const struct go_function *function,
                            uint64_t address)
{
    int32_t number = pclntab_value_at(table, function, function->files, address);
    uint32_t offset;

    if (number < 0 || !copy(table->units, ((uint64_t)function->unit + number) * sizeof(offset),
                            &offset, sizeof(offset)))
        return NULL;
    return string_at(table->files, offset);
}

bool pclntab_inlined_call(const struct pclntab *table, const struct go_function *function,
                          int32_t index, struct go_inlined_call *out)
{
    uint64_t row_bytes = table->is_first_format ? 20 : 16;
    uint64_t name_at = table->is_first_format ? 12 : 4;
    struct {
        uint32_t name, call_site;
    } row;

    if (index < 0 || !function->inline_tree ||
        !copy(bytes_at(table->elf, function->inline_tree), index * row_bytes + name_at, &row,
              sizeof(row)))
        return false;
    *out = (struct go_inlined_call){string_at(table->names, row.name),
                                    function->start + row.call_site};
    return out->name != NULL;
}
