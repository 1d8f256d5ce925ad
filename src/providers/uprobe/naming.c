/* Names of providers and of functions. */
#include "providers/uprobe/naming.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "elf/demangle.h"

bool naming_split_provider(struct arena *arena, const char *provider, const char **name, pid_t *pid)
{
    size_t length = strlen(provider);
    unsigned long number;

    while (length > 0 && isdigit((unsigned char)provider[length - 1]))
        length--;
    number = strtoul(provider + length, NULL, 10);
    if (number == 0 || number > INT_MAX)
        return false;
    *name = arena_substring(arena, provider, length);
    *pid = number;
    return true;
}

static void replace_colons(struct text *name)
{
    size_t kept = 0;

    for (size_t i = 0; i < name->length; i++) {
        bool is_scope = name->bytes[i] == ':' && name->bytes[i + 1] == ':';

        name->bytes[kept++] = is_scope ? '.' : name->bytes[i];
        i += is_scope;
    }
    text_truncate(name, kept);
}

static const char *describe(struct arena *arena, const struct symbol *symbol, bool has_colons)
{
    struct text name = {0};
    const char *result;

    if (!demangle(symbol->name, DEMANGLE_NAME, &name))
        text_append_string(&name, symbol->name);
    if (symbol->is_old_version && symbol->version)
        text_printf(&name, "@%s", symbol->version);
    if (!has_colons)
        replace_colons(&name);
    result = string_escaped(arena, text_string(&name));
    text_close(&name);
    return result;
}

const char *naming_function(struct arena *arena, const struct symbol *symbol)
{
    return describe(arena, symbol, true);
}

const char *naming_address(struct arena *arena, const struct module *module, uint64_t address)
{
    const struct symbol *symbol = elf_symbol_at(module->elf, address);

    return symbol
               ? naming_function(arena, symbol)
               : arena_format(arena, "%s`0x%" PRIx64, string_escaped(arena, module->name), address);
}

const char *naming_for_description(struct arena *arena, const struct symbol *symbol)
{
    return describe(arena, symbol, false);
}

/* Spares demangling most symbols: a plain identifier is spelt out in the mangled name. */
static bool may_be_in(const char *pattern, const char *mangled)
{
    static const char identifier[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

    return pattern[strspn(pattern, identifier)] != '\0' || strstr(mangled, pattern);
}

static bool matches_demangled(const char *pattern, const char *mangled, enum demangle_style style)
{
    struct text name = {0};
    bool matches = false;

    if (demangle(mangled, style, &name)) {
        matches = glob_matches(pattern, text_string(&name));
        replace_colons(&name);
        matches = matches || glob_matches(pattern, text_string(&name));
    }
    text_close(&name);
    return matches;
}

static bool matches_versioned(const char *pattern, const struct symbol *symbol)
{
    struct text name = {0};
    bool matches;

    text_printf(&name, "%s@%s", symbol->name, symbol->version);
    matches = glob_matches(pattern, text_string(&name));
    text_close(&name);
    return matches;
}

bool naming_matches(const char *pattern, const struct symbol *symbol)
{
    if (glob_matches(pattern, symbol->name))
        return true;
    if (symbol->version && strchr(pattern, '@'))
        return matches_versioned(pattern, symbol);
    if (!demangle_applies(symbol->name) || !may_be_in(pattern, symbol->name))
        return false;
    return matches_demangled(pattern, symbol->name, DEMANGLE_NAME) ||
           (strchr(pattern, '(') && matches_demangled(pattern, symbol->name, DEMANGLE_SIGNATURE));
}
