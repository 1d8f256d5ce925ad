/* See passing.h. Which C++ classes go by address is the Itanium ABI's "non-trivial for calls". */
#include "providers/pid/passing.h"

#include <dwarf.h>
#include <string.h>

#include "base/text.h"

enum {
    MAX_NESTING = 32, /* the file is untrusted, and its types may form a cycle */
    MAX_TYPES = 65536,
    WORD = sizeof(void *),
};

struct walk {
    struct call_value *value;
    unsigned types_left;
    bool is_rust;
    bool is_gnu;
};

static uint64_t number_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value;

    return dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &value) == 0 ? value : 0;
}

/* Without typedefs and qualifiers, and from its type unit if it has one. */
static bool type_of(Dwarf_Die *die, Dwarf_Die *out)
{
    Dwarf_Attribute attribute;

    if (!dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute), out) ||
        dwarf_peel_type(out, out) != 0)
        return false;
    return !dwarf_attr(out, DW_AT_signature, &attribute) || dwarf_formref_die(&attribute, out);
}

/* A constructor of a template is named without the arguments. */
static bool is_named_as(Dwarf_Die *die, Dwarf_Die *class)
{
    const char *name = dwarf_diename(die) ?: "";
    const char *own = dwarf_diename(class) ?: "";
    size_t length = strcspn(own, "<");

    return string_equals(name, own) || (strncmp(name, own, length) == 0 && !name[length]);
}

static bool copies_or_moves(Dwarf_Die *method, Dwarf_Die *class)
{
    Dwarf_Die parameter, type;
    unsigned count = 0;
    bool takes_own = false;

    for (int end = dwarf_child(method, &parameter); !end;
         end = dwarf_siblingof(&parameter, &parameter)) {
        if (dwarf_tag(&parameter) != DW_TAG_formal_parameter ||
            dwarf_hasattr(&parameter, DW_AT_artificial))
            continue;
        takes_own = count++ == 0 && type_of(&parameter, &type) &&
                    (dwarf_tag(&type) == DW_TAG_reference_type ||
                     dwarf_tag(&type) == DW_TAG_rvalue_reference_type) &&
                    type_of(&type, &type) &&
                    string_equals(dwarf_diename(&type) ?: "", dwarf_diename(class) ?: "");
    }
    return takes_own && is_named_as(method, class);
}

/* By its own methods and bases. Clang says it outright. */
static bool must_keep_its_address(Dwarf_Die *class)
{
    Dwarf_Die child;
    unsigned copiers = 0, deleted = 0;

    if (dwarf_hasattr(class, DW_AT_calling_convention))
        return number_of(class, DW_AT_calling_convention) == DW_CC_pass_by_reference;
    for (int end = dwarf_child(class, &child); !end; end = dwarf_siblingof(&child, &child)) {
        bool is_method = dwarf_tag(&child) == DW_TAG_subprogram;
        bool is_copier = is_method && copies_or_moves(&child, class);
        bool is_destructor = is_method && *(dwarf_diename(&child) ?: "") == '~';
        bool is_deleted = dwarf_hasattr(&child, DW_AT_deleted);

        copiers += is_copier;
        deleted += is_copier && is_deleted;
        if (number_of(&child, DW_AT_virtuality) ||
            ((is_copier || is_destructor) && !is_deleted &&
             !dwarf_hasattr(&child, DW_AT_artificial) &&
             number_of(&child, DW_AT_defaulted) != DW_DEFAULTED_in_class))
            return true;
    }
    return copiers > 0 && deleted == copiers;
}

static bool add_type(struct walk *walk, Dwarf_Die *type, uint64_t offset, unsigned depth);

static bool add_record(struct walk *walk, Dwarf_Die *record, uint64_t offset, unsigned depth)
{
    Dwarf_Die member, type;

    /* GCC only declares a class whose virtual table is elsewhere, and Clang a string too. */
    if (dwarf_hasattr(record, DW_AT_declaration))
        return walk->value->is_by_address =
                   walk->is_gnu || string_starts_with(dwarf_diename(record) ?: "", "basic_");
    if (must_keep_its_address(record))
        return walk->value->is_by_address = true;
    for (int end = dwarf_child(record, &member); !end && !walk->value->is_by_address;
         end = dwarf_siblingof(&member, &member)) {
        int tag = dwarf_tag(&member);
        uint64_t at = offset + number_of(&member, DW_AT_data_member_location);

        if (tag == DW_TAG_variant_part)
            return false;
        if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) ||
            dwarf_hasattr(&member, DW_AT_declaration))
            continue;
        if (dwarf_hasattr(&member, DW_AT_bit_size))
            call_value_add(walk->value, CALL_INTEGER,
                           at + number_of(&member, DW_AT_data_bit_offset) / 8, 1);
        else if (!type_of(&member, &type) || !add_type(walk, &type, at, depth + 1))
            return false;
    }
    return true;
}

static bool add_array(struct walk *walk, Dwarf_Die *array, uint64_t offset, unsigned depth)
{
    Dwarf_Die element;
    Dwarf_Word size, step;

    if (dwarf_aggregate_size(array, &size) != 0) /* a flexible one */
        return true;
    if (dwarf_hasattr(array, DW_AT_GNU_vector)) {
        call_value_add(walk->value, CALL_VECTOR, offset, size);
        return size <= CALL_SMALL_VALUE_BYTES; /* a wider one goes by the compiler's options */
    }
    if (!type_of(array, &element) || dwarf_aggregate_size(&element, &step) != 0)
        return false;
    for (uint64_t at = 0; at < MIN(size, (Dwarf_Word)CALL_SMALL_VALUE_BYTES); at += MAX(step, 1))
        if (!add_type(walk, &element, offset + at, depth + 1))
            return false;
    return true;
}

static void add_number(struct walk *walk, Dwarf_Die *type, uint64_t offset, uint64_t size)
{
    uint64_t encoding = number_of(type, DW_AT_encoding);
    unsigned parts = encoding == DW_ATE_complex_float ? 2 : 1;
    enum call_class class = CALL_INTEGER;

    if (encoding == DW_ATE_float || encoding == DW_ATE_complex_float ||
        encoding == DW_ATE_decimal_float)
        class = size / parts > WORD && !strstr(dwarf_diename(type) ?: "", "128") ? CALL_LONG_DOUBLE
                                                                                 : CALL_VECTOR;
    for (unsigned i = 0; i < parts; i++)
        call_value_add(walk->value, class, offset + i * size / parts, size / parts);
}

static uint64_t size_of(Dwarf_Die *type)
{
    Dwarf_Die target;
    Dwarf_Word size;

    if (dwarf_tag(type) == DW_TAG_ptr_to_member_type)
        return type_of(type, &target) && dwarf_tag(&target) == DW_TAG_subroutine_type ? 2 * WORD
                                                                                      : WORD;
    return dwarf_aggregate_size(type, &size) == 0 ? size : WORD;
}

static bool add_type(struct walk *walk, Dwarf_Die *type, uint64_t offset, unsigned depth)
{
    if (depth > MAX_NESTING || walk->types_left == 0)
        return false;
    walk->types_left--;
    walk->value->alignment = MAX(walk->value->alignment, number_of(type, DW_AT_alignment));
    switch (dwarf_tag(type)) {
    case DW_TAG_structure_type:
    case DW_TAG_class_type:
    case DW_TAG_union_type:
        return add_record(walk, type, offset, depth);
    case DW_TAG_array_type:
        return add_array(walk, type, offset, depth);
    case DW_TAG_ptr_to_member_type:
        for (uint64_t at = 0; at < size_of(type); at += WORD)
            call_value_add(walk->value, CALL_INTEGER, offset + at, WORD);
        return true;
    default:
        add_number(walk, type, offset, size_of(type));
        /* rustc may give each small field a register of its own. */
        return !walk->is_rust || depth == 0 || size_of(type) == WORD ||
               size_of(type) == walk->value->size;
    }
}

bool passing_describe(Dwarf_Die *typed, struct call_value *out)
{
    Dwarf_Attribute attribute;
    Dwarf_Die type, unit;

    *out = (struct call_value){0};
    if (!dwarf_hasattr_integrate(typed, DW_AT_type))
        return true;
    if (!type_of(typed, &type) || !dwarf_diecu(typed, &unit, NULL, NULL))
        return false;

    const char *producer = dwarf_formstring(dwarf_attr(&unit, DW_AT_producer, &attribute));
    struct walk walk = {out, MAX_TYPES, dwarf_srclang(&unit) == DW_LANG_Rust,
                        string_starts_with(producer ?: "GNU", "GNU")};

    out->size = MIN(size_of(&type), (uint64_t)INT32_MAX);
    out->is_complex = number_of(&type, DW_AT_encoding) == DW_ATE_complex_float &&
                      strstr(dwarf_diename(&type) ?: "", "128") == NULL;
    out->is_by_address = walk.is_rust && out->size > CALL_SMALL_VALUE_BYTES;
    return out->is_by_address || add_type(&walk, &type, 0, 0);
}
