/*
 * libdw reads the DWARF. What is added here is two indexes, each built when first needed: from an
 * address to its compilation unit, as clang writes no .debug_aranges, and on to its function.
 */
#include "elf/debug_info.h"

#include <dwarf.h>

#include "base/memory.h"
#include "base/table.h"
#include "base/text.h"
#include "elf/private.h"

enum {
    MAX_NESTING = 128,
};

struct range {
    uint64_t start;
    uint64_t end;
    Dwarf_Die die;
};

struct ranges {
    VECTOR_OF(struct range);
};

struct debug_info {
    struct elf_file *holder;
    bool has_unsafe_links; /* libdw 0.188 follows those of `dwz -5` to the wrong entries */
    Dwarf *dwarf;
    struct elf_file *supplement_file;
    Dwarf *supplement;
    struct ranges units;
    bool has_units;
    struct table functions; /* a struct ranges for each unit, by its offset */
    struct table inlined;   /* a count for each function, by its identity */
    bool has_inlined;
};

void debug_info_close(struct debug_info *info)
{
    if (!info)
        return;
    table_for_each(entry, &info->functions) {
        vector_close((struct ranges *)entry->value);
        free(entry->value);
    }
    table_close(&info->functions);
    table_close(&info->inlined);
    vector_close(&info->units);
    dwarf_end(info->dwarf);
    dwarf_end(info->supplement);
    elf_close(info->supplement_file);
    free(info);
}

void debug_info_retry(struct elf_file *elf)
{
    if (elf->debug_info && !elf->debug_info->dwarf) {
        debug_info_close(elf->debug_info);
        elf->debug_info = NULL;
    }
}

static bool has_dwarf(struct elf_file *elf)
{
    struct elf_section section;

    return elf && (elf_find_section(elf, ".debug_info", &section) ||
                   elf_find_section(elf, ".zdebug_info", &section));
}

Dwarf *debug_info_handle(struct elf_file *elf)
{
    elf_take_download(elf);
    if (elf->debug_info)
        return elf->debug_info->dwarf;

    struct debug_info *info = elf->debug_info = memory_alloc(sizeof(*info));
    struct elf_file *holder = has_dwarf(elf) ? elf : elf_debug_file(elf);
    struct elf_section link;

    if (!has_dwarf(holder) || !elf_unpack(holder))
        return NULL;
    info->supplement_file = elf_open_supplement(elf, holder);
    if (info->supplement_file && elf_unpack(info->supplement_file))
        info->supplement = dwarf_begin_elf(info->supplement_file->handle, DWARF_C_READ, NULL);

    /* Left to itself, libdw would open whatever path the target's file names. */
    if (!info->supplement && elf_find_section(holder, ".gnu_debugaltlink", &link))
        return NULL;
    info->holder = holder;
    info->has_unsafe_links = elf_find_section(holder, ".debug_sup", &link);
    info->dwarf = dwarf_begin_elf(holder->handle, DWARF_C_READ, NULL);
    if (info->dwarf && info->supplement)
        dwarf_setalt(info->dwarf, info->supplement);
    return info->dwarf;
}

static void add_ranges(struct ranges *ranges, Dwarf_Die *die)
{
    Dwarf_Addr base;
    Dwarf_Addr start;
    Dwarf_Addr end;

    /* The linker leaves the functions that it discards at address 0. */
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
        if (start != 0 && start < end)
            vector_push(ranges, (struct range){start, end, *die});
}

static int compare_ranges(const void *left, const void *right)
{
    const struct range *a = left;
    const struct range *b = right;

    return ORDER(a->start, b->start);
}

static bool find_range(const struct ranges *ranges, uint64_t address, Dwarf_Die *out)
{
    size_t after = vector_count_up_to(ranges, start, address);

    if (after == 0 || address >= ranges->items[after - 1].end)
        return false;
    *out = ranges->items[after - 1].die;
    return true;
}

static bool find_unit(struct elf_file *elf, uint64_t address, Dwarf_Die *out)
{
    if (!debug_info_handle(elf))
        return false;

    struct debug_info *info = elf->debug_info;
    Dwarf_Die unit;

    if (!info->has_units) {
        for (Dwarf_CU *at = NULL; dwarf_get_units(info->dwarf, at, &at, 0, 0, &unit, 0) == 0;)
            if (unit.addr)
                add_ranges(&info->units, &unit);
        vector_sort(&info->units, compare_ranges);
        info->has_units = true;
    }
    return find_range(&info->units, address, out);
}

typedef void die_visitor(void *context, Dwarf_Die *die);

static void visit_tree(Dwarf_Die *parent, int tag, unsigned nesting, die_visitor *visit,
                       void *context)
{
    Dwarf_Die die;

    if (nesting > MAX_NESTING || dwarf_child(parent, &die) != 0)
        return;
    do {
        if (dwarf_tag(&die) == tag)
            visit(context, &die);
        visit_tree(&die, tag, nesting + 1, visit, context);
    } while (dwarf_siblingof(&die, &die) == 0);
}

static const char *own_string(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;

    return dwarf_formstring(dwarf_attr(die, name, &attribute));
}

/* With split DWARF, the unit in the program is a skeleton, and its entries are in a .dwo file. */
static Dwarf_Die entries_of(struct debug_info *info, Dwarf_Die *unit)
{
    const char *name = own_string(unit, DW_AT_dwo_name) ?: own_string(unit, DW_AT_GNU_dwo_name);
    Dwarf_Die split;

    if (name && elf_has_split_file(info->holder, own_string(unit, DW_AT_comp_dir) ?: "", name) &&
        dwarf_cu_info(unit->cu, NULL, NULL, NULL, &split, NULL, NULL, NULL) == 0 && split.addr)
        return split;
    return *unit;
}

static void add_function(void *ranges, Dwarf_Die *die)
{
    add_ranges(ranges, die);
}

static bool find_function(struct debug_info *info, Dwarf_Die *unit, uint64_t address,
                          Dwarf_Die *out)
{
    if (info->has_unsafe_links) {
        elf_tell_of_trouble(info->holder, "lacks inlined frames, as sonde can't read .debug_sup");
        return false;
    }

    Dwarf_Off offset = dwarf_dieoffset(unit);
    struct ranges *functions = table_get(&info->functions, &offset, sizeof(offset));

    if (!functions) {
        Dwarf_Die entries = entries_of(info, unit);

        functions = memory_alloc(sizeof(*functions));
        *table_put(&info->functions, &offset, sizeof(offset)) = functions;
        visit_tree(&entries, DW_TAG_subprogram, 0, add_function, functions);
        vector_sort(functions, compare_ranges);
    }
    return find_range(functions, address, out);
}

bool debug_info_function_at(struct elf_file *elf, uint64_t address, Dwarf_Die *out)
{
    Dwarf_Die unit;

    return find_unit(elf, address, &unit) && find_function(elf->debug_info, &unit, address, out);
}

static const char *string_attribute(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;

    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static const char *function_name(Dwarf_Die *die)
{
    const char *name = string_attribute(die, DW_AT_linkage_name);

    name = name ? name : string_attribute(die, DW_AT_MIPS_linkage_name);
    return name ? name : string_attribute(die, DW_AT_name);
}

static Dwarf_Word number_attribute(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number;

    return dwarf_formudata(dwarf_attr(die, name, &attribute), &number) == 0 ? number : 0;
}

/* Moves to the call that was inlined directly into `scope` and covers the address. */
static bool enter_inlined_call(Dwarf_Die *scope, uint64_t address)
{
    Dwarf_Die die;

    for (bool more = dwarf_child(scope, &die) == 0; more;) {
        int tag = dwarf_tag(&die);

        if (tag == DW_TAG_subprogram || dwarf_haspc(&die, address) != 1) {
            more = dwarf_siblingof(&die, &die) == 0;
        } else if (tag == DW_TAG_inlined_subroutine) {
            *scope = die;
            return true;
        } else {
            more = dwarf_child(&die, &die) == 0;
        }
    }
    return false;
}

static void set_call_site(struct source_place *place, Dwarf_Die *unit, Dwarf_Die *call)
{
    Dwarf_Files *files;
    size_t count;

    place->line = (unsigned)number_attribute(call, DW_AT_call_line);
    place->column = (unsigned)number_attribute(call, DW_AT_call_column);
    place->file = dwarf_getsrcfiles(unit, &files, &count) == 0
                      ? dwarf_filesrc(files, number_attribute(call, DW_AT_call_file), NULL, NULL)
                      : NULL;
}

size_t debug_info_places(struct elf_file *elf, uint64_t address, struct source_place *out,
                         size_t capacity)
{
    struct source_place inward[MAX_NESTING] = {0};
    size_t count = 1;
    Dwarf_Die unit;
    Dwarf_Die scope;

    if (!find_unit(elf, address, &unit))
        return elf_code_tables(elf).reader
                   ? elf->tables.reader->places(elf->tables.self, address, out, capacity)
                   : 0;
    if (find_function(elf->debug_info, &unit, address, &scope)) {
        inward[0].function = function_name(&scope);
        for (; count < MAX_NESTING && enter_inlined_call(&scope, address); count++) {
            set_call_site(&inward[count - 1], &unit, &scope);
            inward[count].function = function_name(&scope);
        }
    }

    Dwarf_Line *line = dwarf_getsrc_die(&unit, address);
    int number;

    if (line && dwarf_lineno(line, &number) == 0) {
        inward[count - 1].file = dwarf_linesrc(line, NULL, NULL);
        inward[count - 1].line = (unsigned)number;
        inward[count - 1].column = dwarf_linecol(line, &number) == 0 ? (unsigned)number : 0;
    }

    /* If they don't all fit, the real function and the innermost ones are kept. */
    size_t kept = MIN(count, capacity);

    for (size_t i = 0; i < kept; i++)
        out[i] = inward[i + 1 == kept ? 0 : count - 1 - i];
    return kept;
}

/* Each unit describes a function anew, so it is known by its name and where it is declared. */
static void identify(Dwarf_Die *die, struct text *identity)
{
    const char *name = function_name(die);
    int line = 0;

    dwarf_decl_line(die, &line);
    text_printf(identity, "%s:%d", name ? name : "", line);
}

static void count_under(struct table *counts, const char *key)
{
    void **count = table_put_string(counts, key);

    *count = (void *)((uintptr_t)*count + 1);
}

/* GCC has the part that it split off a function called from the very place of its declaration. */
static bool is_own_part(Dwarf_Die *call)
{
    int line, column;

    return dwarf_decl_line(call, &line) == 0 && dwarf_decl_column(call, &column) == 0 &&
           number_attribute(call, DW_AT_call_line) == (Dwarf_Word)line &&
           number_attribute(call, DW_AT_call_column) == (Dwarf_Word)column;
}

static void count_inlined_copy(void *counts, Dwarf_Die *die)
{
    struct text identity = {0};

    if (is_own_part(die))
        return;
    identify(die, &identity);
    count_under(counts, text_string(&identity));
    count_under(counts, string_attribute(die, DW_AT_name) ?: "");
    text_close(&identity);
}

size_t debug_info_inlined_by_name(struct elf_file *elf, const char *name)
{
    struct debug_info *info = debug_info_handle(elf) ? elf->debug_info : NULL;
    Dwarf_Die unit;

    if (!info)
        return 0;
    if (!info->has_inlined)
        for (Dwarf_CU *at = NULL; dwarf_get_units(info->dwarf, at, &at, 0, 0, &unit, 0) == 0;)
            if (unit.addr && (unit = entries_of(info, &unit)).addr)
                visit_tree(&unit, DW_TAG_inlined_subroutine, 0, count_inlined_copy, &info->inlined);
    info->has_inlined = true;
    return (uintptr_t)table_get_string(&info->inlined, name);
}

/* Spares reading every unit: no other has the source of a function that is in this one's file. */
static bool may_be_inlined(Dwarf_Die *function)
{
    Dwarf_Die unit;
    const char *file = dwarf_decl_file(function);
    const char *main_file = dwarf_diecu(function, &unit, NULL, NULL) ? dwarf_diename(&unit) : NULL;

    return dwarf_hasattr(function, DW_AT_abstract_origin) || !file || !main_file ||
           !string_equals(string_basename(file), string_basename(main_file));
}

size_t debug_info_inlined_copies(struct elf_file *elf, uint64_t address)
{
    Dwarf_Die die;
    struct text identity = {0};

    if (elf_code_tables(elf).reader && !elf_function_at(elf, address))
        return elf->tables.reader->inlined_copies(elf->tables.self, address);
    if (!debug_info_function_at(elf, address, &die) || !may_be_inlined(&die))
        return 0;
    identify(&die, &identity);

    size_t count = debug_info_inlined_by_name(elf, text_string(&identity));

    text_close(&identity);
    return count;
}

bool debug_info_describes(struct elf_file *elf, uint64_t address)
{
    Dwarf_Die die;

    return (elf_code_tables(elf).reader && !elf_function_at(elf, address)) ||
           debug_info_function_at(elf, address, &die);
}

struct variable_search {
    uint64_t address;
    bool is_found;
};

static void compare_variable(void *context, Dwarf_Die *die)
{
    struct variable_search *search = context;
    Dwarf_Attribute location, indexed;
    Dwarf_Op *operations;
    Dwarf_Addr address;
    size_t count;

    if (dwarf_getlocation(dwarf_attr(die, DW_AT_location, &location), &operations, &count) != 0 ||
        count != 1)
        return;
    address = operations->atom == DW_OP_addr ? operations->number : 0;
    if (operations->atom == DW_OP_addrx &&
        dwarf_getlocation_attr(&location, operations, &indexed) == 0)
        dwarf_formaddr(&indexed, &address);
    search->is_found |= address == search->address;
}

bool debug_info_share_unit(struct elf_file *elf, uint64_t code, uint64_t variable)
{
    struct variable_search search = {variable};
    Dwarf_Die unit;

    if (find_unit(elf, code, &unit))
        visit_tree(&unit, DW_TAG_variable, 0, compare_variable, &search);
    return search.is_found;
}
