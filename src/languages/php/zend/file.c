/*
 * See file.h. Stripping leaves each module's table of built-in functions, since PHP registers them
 * from it. So it gives their handlers the names that they had: zif_md5 for md5().
 */
#include "languages/php/zend/file.h"

#include <stdlib.h>
#include <string.h>

#include "base/table.h"
#include "base/text.h"
#include "elf/runtime_tables.h"

enum {
    API_DIGITS = 8,
    NAME_LIMIT = 256,

    MODULE_API = 4, /* in a zend_module_entry */
    MODULE_NAME = 32,
    MODULE_FUNCTIONS = 40,
    ENTRY_HANDLER = 8, /* in a zend_function_entry, which starts with its name */
    ENTRY_BYTES = 32,
    ENTRY_BYTES_SINCE_8_4 = 48,
};

const char *php_file_text_at(struct elf_file *elf, uint64_t address)
{
    uint64_t pointer = elf_pointer_at(elf, address);
    size_t available;
    const uint8_t *text = pointer ? elf_bytes_at(elf, pointer, &available) : NULL;

    return text && memchr(text, '\0', MIN(available, (size_t)NAME_LIMIT)) ? (const char *)text : "";
}

uint32_t php_file_api(struct elf_file *elf, const char **kind)
{
    struct elf_section section;

    if (!elf_find_section(elf, ".rodata", &section) || !section.bytes)
        return 0;

    const char *end = (const char *)section.bytes + section.size;

    for (const char *at = (const char *)section.bytes; (at = memmem(at, end - at, "API2", 4));) {
        at += strlen("API");
        *kind = at + API_DIGITS;
        if (memchr(at, '\0', MIN(end - at, NAME_LIMIT)) && strspn(at, "0123456789") == API_DIGITS &&
            **kind == ',')
            return strtoul(at, NULL, 10);
    }
    return 0;
}

uint32_t php_file_release(struct elf_file *elf)
{
    static const char header[] = "X-Powered-By: PHP/";
    struct elf_section section;
    uint32_t release = 0;

    if (!elf_find_section(elf, ".rodata", &section) || !section.bytes)
        return 0;

    const char *end = (const char *)section.bytes + section.size;
    char *at = memmem(section.bytes, section.size, header, strlen(header));

    if (!at || !memchr(at, '\0', MIN(end - at, NAME_LIMIT)))
        return 0;
    at += strlen(header) - 1;
    for (int part = 0; part < 3 && *at; part++)
        release = release * 100 + strtoul(at + 1, &at, 10);
    return release;
}

const struct php_file *php_file_read(struct elf_file *elf)
{
    static const struct php_file other = {.failure.message = "is in another language's program"};
    struct open_tables tables = elf_runtime_tables(elf);
    struct php_file *file = tables.self;

    if (tables.reader != &php_runtime_tables)
        return &other;
    if (!file->has_been_read)
        file->is_understood =
            php_layout_derive(elf, &file->layout, &file->variables, &file->failure);
    file->has_been_read = true;
    return file;
}

static void *open_file(struct elf_file *elf, struct arena *arena)
{
    if (!elf_find_export(elf, "zend_execute_ex") && !elf_find_export(elf, "get_module"))
        return NULL;

    struct php_file *file = ARENA_NEW(arena, struct php_file);

    *file = (struct php_file){elf, arena};
    return file;
}

struct naming {
    const struct php_file *file;
    size_t entry_bytes;
    struct table entries;  /* that have been read, so that no table is read twice */
    struct table handlers; /* that have a name. An alias, such as chop, follows the real one */
    symbol_visitor *visit;
    void *context;
};

static bool is_new(struct table *table, uint64_t address)
{
    void **mark = table_put(table, &address, sizeof(address));
    bool was_absent = !*mark;

    *mark = table;
    return was_absent;
}

static void name_functions(struct naming *naming, uint64_t entry)
{
    struct elf_file *elf = naming->file->elf;

    for (const char *name;
         *(name = php_file_text_at(elf, entry)) && is_new(&naming->entries, entry);
         entry += naming->entry_bytes) {
        uint64_t handler = elf_pointer_at(elf, entry + ENTRY_HANDLER);
        const struct elf_function *code = elf_function_at(elf, handler);

        if (!code || code->start != handler || !is_new(&naming->handlers, handler))
            continue;

        char *symbol = arena_format(naming->file->arena, "zif_%s", name);

        for (char *at = symbol; (at = strchr(at, '\\'));)
            *at = '_';
        naming->visit(naming->context, &(struct symbol){symbol, NULL, handler, code->end - handler,
                                                        SYMBOL_FUNCTION});
    }
}

/* A module's entry is known by the API's number near its start. */
static void visit_symbols(void *self, symbol_visitor *visit, void *context)
{
    const struct php_file *file = self;
    struct elf_section data;
    const char *kind;
    uint32_t api = php_file_api(file->elf, &kind);
    struct naming naming = {file, api < PHP_API_8_4 ? ENTRY_BYTES : ENTRY_BYTES_SINCE_8_4,
                            .visit = visit, .context = context};

    if (api == 0 || !elf_find_section(file->elf, ".data", &data) || !data.bytes)
        return;
    for (size_t at = 0; at + MODULE_FUNCTIONS < data.size; at += sizeof(void *))
        if (memcmp(data.bytes + at + MODULE_API, &api, sizeof(api)) == 0 &&
            *php_file_text_at(file->elf, data.address + at + MODULE_NAME) &&
            elf_pointer_at(file->elf, data.address + at + MODULE_FUNCTIONS))
            name_functions(&naming,
                           elf_pointer_at(file->elf, data.address + at + MODULE_FUNCTIONS));
    table_close(&naming.entries);
    table_close(&naming.handlers);
}

const struct runtime_tables php_runtime_tables = {open_file, visit_symbols};
