/*
 * Which C++ functions share a name. Demangling a whole file takes too long, so symbols are put in
 * families by the identifiers that they start with, and a family is demangled when it is asked
 * about.
 */
#include "elf/private.h"

#include <ctype.h>
#include <string.h>
#include <wchar.h>

#include "base/text.h"
#include "elf/demangle.h"

static const char several[] = ""; /* in place of the hash of a name's only signature */

static const char *leading_identifiers(const char *mangled, size_t *size)
{
    const char *start = mangled + strlen("_Z");
    bool is_nested = *start == 'N';

    start += strspn(start, "NrVKROLSt");

    const char *end = start;

    while (isdigit((unsigned char)*end) && (is_nested || end == start)) {
        char *identifier;
        size_t length = strtoul(end, &identifier, 10);

        end = identifier + strnlen(identifier, length);
    }
    *size = end - start;
    return start;
}

/* Never 0. It is a wchar_t as libc is quick to search for one. */
static wchar_t family_of(const char *mangled)
{
    size_t size;
    const char *start = leading_identifiers(mangled, &size);

    return (wchar_t)(table_hash(start, size) | 1);
}

static void **signature_of(struct elf_file *elf, struct text *name)
{
    uint64_t hash = table_hash(text_string(name), name->length);

    return table_put(&elf->signatures, &hash, sizeof(hash));
}

static void learn(struct elf_file *elf, const char *mangled)
{
    struct text original = {0}; /* of a clone */
    struct text name = {0};
    struct text signature = {0};

    text_append(&original, mangled, strcspn(mangled, "."));
    if (demangle(text_string(&original), DEMANGLE_NAME, &name) &&
        demangle(text_string(&original), DEMANGLE_SIGNATURE, &signature)) {
        void **known = signature_of(elf, &name);
        void *hash = (void *)(uintptr_t)table_hash(text_string(&signature), signature.length);

        *known = !*known || *known == hash ? hash : (void *)several;
    }
    text_close(&original);
    text_close(&name);
    text_close(&signature);
}

static void list_families(struct elf_file *elf)
{
    size_t count = elf_symbol_count(elf);

    if (elf->families.count == count)
        return;
    elf->families.count = 0;
    table_close(&elf->learned_families);
    for (size_t i = 0; i < count; i++) {
        const char *name = elf_function_name(elf, i);

        elf_pace_pages(elf, i);
        vector_push(&elf->families, name && demangle_applies(name) ? family_of(name) : 0);
    }
    elf_drop_pages(elf);
}

static void learn_from_list(struct elf_file *elf, wchar_t family)
{
    list_families(elf);

    void **is_learned = table_put(&elf->learned_families, &family, sizeof(family));
    const wchar_t *all = elf->families.items;

    for (size_t at = 0; !*is_learned && at < elf->families.count; at++) {
        const wchar_t *member = wmemchr(all + at, family, elf->families.count - at);

        if (!member)
            break;
        at = (size_t)(member - all);
        learn(elf, elf_function_name(elf, at));
    }
    *is_learned = elf;
}

static void learn_from_selection(struct elf_file *elf, const char *mangled, wchar_t family)
{
    void **is_learned = table_put(&elf->learned_families, &family, sizeof(family));
    size_t size;
    const char *start = leading_identifiers(mangled, &size);

    if (*is_learned)
        return;
    *is_learned = elf;

    struct symbols symbols = elf_symbols_with(elf, arena_substring(&elf->arena, start, size));

    vector_for_each(symbol, &symbols)
        if (symbol->kind == SYMBOL_FUNCTION && demangle_applies(symbol->name) &&
            family_of(symbol->name) == family)
            learn(elf, symbol->name);
}

bool elf_is_overloaded(struct elf_file *elf, const char *mangled)
{
    struct text name = {0};

    if (elf->symbols.is_loaded || elf->packed.items)
        learn_from_list(elf, family_of(mangled));
    else
        learn_from_selection(elf, mangled, family_of(mangled));

    bool is_overloaded =
        demangle(mangled, DEMANGLE_NAME, &name) && *signature_of(elf, &name) == several;

    text_close(&name);
    return is_overloaded;
}
