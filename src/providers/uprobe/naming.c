/* Names of providers and of functions. */
#include "providers/uprobe/naming.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "elf/demangle.h"
#include "providers/uprobe/spelling.h"

bool naming_split_provider(const char *provider, char name[PROVIDER_NAME_BYTES], pid_t *pid)
{
    size_t length = strlen(provider);
    unsigned long number;

    while (length > 0 && isdigit((unsigned char)provider[length - 1]))
        length--;
    number = strtoul(provider + length, NULL, 10);
    if (number == 0 || number > INT_MAX)
        return false;
    snprintf(name, PROVIDER_NAME_BYTES, "%.*s", (int)length, provider);
    *pid = number;
    return true;
}

const char *naming_function(struct arena *arena, const struct symbol *symbol)
{
    struct text name = {0};
    const char *result;

    if (!demangle(symbol->name, DEMANGLE_NAME, &name))
        text_append_string(&name, symbol->name);
    if (symbol->is_old_version && symbol->version)
        text_printf(&name, "@%s", symbol->version);
    result = string_escaped(arena, text_string(&name));
    text_close(&name);
    return result;
}

const char *naming_address(struct arena *arena, const struct module *module, uint64_t address)
{
    const struct symbol *symbol = elf_symbol_at(module->elf, address);

    return symbol
               ? naming_function(arena, symbol)
               : arena_format(arena, "%s`0x%" PRIx64, string_escaped(arena, module->name), address);
}

const char *naming_quote(struct arena *arena, const char *name)
{
    struct text part = {0};
    bool is_plain = true;

    for (const char *at = name; *at; at++) {
        is_plain &= isalnum((unsigned char)*at) || strchr("_.*?-+\\[]!$", *at);
        text_append_string(&part, *at == '$' ? "\\" : "");
        text_append_char(&part, *at == '"' || iscntrl((unsigned char)*at) ? '?' : *at);
    }

    const char *quoted = arena_format(arena, is_plain ? "%s" : "\"%s\"", text_string(&part));

    text_close(&part);
    return quoted;
}

bool naming_matches(const char *pattern, const struct symbol *symbol)
{
    struct arena arena = {0};
    struct spelling spelling = spelling_read(&arena, pattern);
    enum kinship kinship;
    bool matches = spelling_fit(&spelling, symbol, &kinship) >= FIT_SOURCE;

    arena_close(&arena);
    return matches;
}
