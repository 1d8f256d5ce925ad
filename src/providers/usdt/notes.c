/* A note holds three addresses and then three strings: provider, name and arguments. */
#include "providers/usdt/notes.h"

#include <gelf.h>
#include <stdlib.h>
#include <string.h>

#include "arch/instruction.h"
#include "arch/registers.h"
#include "base/text.h"
#include "elf/debug_info.h"

enum {
    NOTE_TYPE_PROBE = 3,
};

struct note_addresses {
    uint64_t probe;
    uint64_t base; /* of .stapsdt.base, which shows how far prelinking has moved the others */
    uint64_t semaphore;
};

struct symbol_search {
    struct elf_file *elf;
    uint64_t from;
    bool *is_used;
};

static const char *take_string(const char **at, const char *end)
{
    const char *start = *at;
    const char *last = start ? memchr(start, '\0', end - start) : NULL;

    *at = last ? last + 1 : NULL;
    return last ? start : NULL;
}

/* That of "-4@", or of "8f@" for a floating-point number; or 0. */
static size_t prefix_length(const char *specification)
{
    size_t length = strspn(specification, "-0123456789f");

    return length > 0 && specification[length] == '@' ? length + 1 : 0;
}

static struct usdt_argument parse_argument(const char *specification)
{
    size_t prefix = prefix_length(specification);
    long size = prefix ? strtol(specification, NULL, 10) : (long)sizeof(uint64_t);

    return (struct usdt_argument){size < 0 ? -(unsigned long)size : (unsigned long)size, size < 0,
                                  specification + prefix};
}

/* An operand may hold spaces. Where arguments have sizes, only the next size ends one. */
static void parse_arguments(const char *text, struct arena *arena, struct usdt_note *note)
{
    while (*(text += strspn(text, " "))) {
        bool has_size = prefix_length(text) > 0;
        size_t length = 0;

        for (bool is_inside = false; text[length]; length++) {
            if (text[length] == ' ' && !is_inside &&
                (!has_size || !text[length + 1] || text[length + 1] == ' ' ||
                 prefix_length(text + length + 1)))
                break;
            is_inside = text[length] == '(' || (is_inside && text[length] != ')');
        }
        vector_push_in(arena, &note->arguments,
                       parse_argument(arena_substring(arena, text, length)));
        text += length;
    }
}

static bool parse_note(const struct elf_note *raw, uint64_t base, struct arena *arena,
                       struct usdt_note *out)
{
    struct note_addresses addresses;
    const char *at = (const char *)raw->bytes + sizeof(addresses);
    const char *end = (const char *)raw->bytes + raw->size;
    const char *arguments;
    uint64_t shift;

    if (raw->type != NOTE_TYPE_PROBE || !string_equals(raw->owner, "stapsdt") ||
        raw->size < sizeof(addresses))
        return false;
    memcpy(&addresses, raw->bytes, sizeof(addresses));
    shift = base && addresses.base ? base - addresses.base : 0;
    *out = (struct usdt_note){.address = addresses.probe + shift,
                              .semaphore = addresses.semaphore ? addresses.semaphore + shift : 0};
    out->provider = take_string(&at, end);
    out->name = take_string(&at, end);
    arguments = take_string(&at, end);
    if (arguments)
        parse_arguments(arguments, arena, out);
    return arguments != NULL;
}

void usdt_read_notes(struct elf_file *elf, struct arena *arena, struct usdt_notes *out)
{
    struct elf_section section;
    struct elf_section base = {0};
    struct elf_note raw;
    struct usdt_note note;

    if (!elf_is_native(elf) || !elf_find_section(elf, ".note.stapsdt", &section))
        return;
    elf_find_section(elf, ".stapsdt.base", &base);
    for (size_t position = 0; elf_next_note(&section, &position, &raw);)
        if (parse_note(&raw, base.address, arena, &note) && elf_is_code(elf, note.address))
            vector_push_in(arena, out, note);
}

static bool is_used_around(struct elf_file *elf, uint64_t address, const struct symbol *variable)
{
    const struct elf_function *function = elf_function_at(elf, address);
    struct instruction in;
    size_t size;

    for (uint64_t at = function ? function->start : 0; function && at < function->end;
         at += in.length) {
        const uint8_t *bytes = elf_bytes_at(elf, at, &size);

        if (!bytes || !instruction_decode(bytes, size, at, &in))
            return false;
        if (in.has_memory && in.memory.displacement - variable->address < MAX(variable->size, 1))
            return true;
    }
    return false;
}

/* Static variables of several source files may have one name. NULL if it is in doubt. */
static const struct symbol *find_meant(struct elf_file *elf, uint64_t from, const char *name)
{
    struct symbols symbols = elf_symbols(elf);
    const struct symbol *first = elf_find_symbol(elf, name);
    const struct symbol *used = NULL, *global = NULL;
    size_t namesakes = 0, used_count = 0;

    vector_for_each(symbol, &symbols)
        namesakes += string_equals(symbol->name, name) && !symbol->is_old_version;
    if (namesakes < 2)
        return first;
    vector_for_each(symbol, &symbols) {
        if (!string_equals(symbol->name, name) || symbol->is_old_version)
            continue;
        if (debug_info_share_unit(elf, from, symbol->address))
            return symbol;
        if (is_used_around(elf, from, symbol) && used_count++ == 0)
            used = symbol;
        global = symbol->is_global ? symbol : global;
    }
    if (used_count == 1)
        return used;

    Dwarf_Die function;

    return debug_info_function_at(elf, from, &function) ? global : NULL;
}

static bool find_symbol(void *context, const char *name, int64_t *distance)
{
    const struct symbol_search *search = context;
    const struct symbol *symbol = find_meant(search->elf, search->from, name);

    if (!symbol || symbol->kind == SYMBOL_THREAD_LOCAL)
        return false;
    *distance = symbol->address - search->from;
    *search->is_used = true;
    return true;
}

static bool find_thread_local(void *context, const char *name, int64_t *distance)
{
    const struct symbol_search *search = context;
    const struct symbol *symbol = find_meant(search->elf, search->from, name);
    GElf_Phdr segment;

    for (int i = 0; symbol && gelf_getphdr(elf_handle(search->elf), i, &segment); i++) {
        if (segment.p_type != PT_TLS)
            continue;
        *distance = symbol->address - ALIGN_UP(segment.p_memsz, MAX(segment.p_align, 1));
        *search->is_used = true;
        return symbol->kind == SYMBOL_THREAD_LOCAL;
    }
    return false;
}

bool usdt_is_integer(const struct usdt_argument *argument)
{
    return argument->size == 1 || argument->size == 2 || argument->size == 4 || argument->size == 8;
}

const struct location *usdt_locate_argument(struct elf_file *elf, const struct usdt_note *note,
                                            unsigned index, struct arena *arena, bool *is_local)
{
    const struct usdt_argument *argument = &note->arguments.items[index];
    struct symbol_search search = {elf, note->address, is_local};

    if (!usdt_is_integer(argument))
        return NULL;
    return register_operand_location(
        arena, argument->operand, argument->size, argument->is_signed,
        &(struct operand_symbols){find_symbol, &search, find_thread_local,
                                  location_routine(arena, "usdt_thread_pointer", NULL)});
}
