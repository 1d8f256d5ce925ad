/*
 * Which C++ functions share a name. Demangling a whole file takes too long, so symbols are put in
 * families by the identifiers that they start with, and a family is demangled when it is asked
 * about.
 */
#include "elf/private.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "elf/demangle.h"

static const char several[] = ""; /* in place of a name's only signature */

static uint64_t family_of(const char *mangled)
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
    return table_hash(start, end - start);
}

static int compare_members(const void *left, const void *right)
{
    const struct family_member *a = left;
    const struct family_member *b = right;

    return ORDER(a->family, b->family);
}

static void learn(struct elf_file *elf, const char *mangled)
{
    struct text original = {0}; /* of a clone */
    struct text name = {0};
    struct text signature = {0};

    text_append(&original, mangled, strcspn(mangled, "."));
    if (demangle(text_string(&original), DEMANGLE_NAME, &name) &&
        demangle(text_string(&original), DEMANGLE_SIGNATURE, &signature)) {
        void **known = table_put_string(&elf->signatures, text_string(&name));

        if (!*known)
            *known = arena_string(&elf->arena, text_string(&signature));
        else if (!string_equals(*known, text_string(&signature)))
            *known = (void *)several;
    }
    text_close(&original);
    text_close(&name);
    text_close(&signature);
}

bool elf_is_overloaded(struct elf_file *elf, const char *mangled)
{
    struct symbols symbols = elf_symbols(elf);
    uint64_t family = family_of(mangled);
    struct text name = {0};

    if (elf->families_are_of != symbols.items) {
        elf->families_are_of = symbols.items;
        elf->families.count = 0;
        vector_for_each(symbol, &symbols)
            if (symbol->kind == SYMBOL_FUNCTION && demangle_applies(symbol->name))
                vector_push(&elf->families,
                            (struct family_member){family_of(symbol->name), symbol->name});
        vector_sort(&elf->families, compare_members);
    }
    for (size_t i = vector_count_up_to(&elf->families, family, family); i-- > 0;) {
        struct family_member *member = &elf->families.items[i];

        if (member->family != family || !member->unread_name)
            break;
        learn(elf, member->unread_name);
        member->unread_name = NULL;
    }

    bool is_overloaded = demangle(mangled, DEMANGLE_NAME, &name) &&
                         table_get_string(&elf->signatures, text_string(&name)) == several;

    text_close(&name);
    return is_overloaded;
}
