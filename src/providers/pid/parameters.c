/*
 * Finds which of arg0, arg1, ... holds a parameter. Optimised code says so in its debug
 * information. Otherwise the calling convention does, in which floating-point values and records
 * take other registers, several, or none.
 */
#include <dwarf.h>

#include "arch/registers.h"
#include "base/text.h"
#include "dlang/type.h"
#include "elf/debug_info.h"
#include "providers/pid/passing.h"
#include "providers/pid/user_types.h"
#include "providers/uprobe/spelling.h"

/* The index of the argument register that the parameter is said to be in, or -1. */
static int stated_source(Dwarf_Die *parameter, uint64_t function)
{
    Dwarf_Attribute attribute;
    Dwarf_Op *operations;
    size_t count;

    if (!dwarf_attr(parameter, DW_AT_location, &attribute) ||
        dwarf_getlocation_addr(&attribute, function, &operations, &count, 1) != 1 || count != 1)
        return -1;
    for (int i = 0; register_of_argument(i) != REGISTER_NONE; i++)
        if (operations[0].atom == DW_OP_reg0 + register_of_argument(i))
            return i;
    return -1;
}

/* An optimised function lists its parameters in any order. Its abstract origin has the true one. */
static bool find_concrete(Dwarf_Die *function, Dwarf_Die *declared, Dwarf_Die *out)
{
    for (int end = dwarf_child(function, out); !end; end = dwarf_siblingof(out, out)) {
        Dwarf_Attribute attribute;
        Dwarf_Die origin;

        if (out->addr == declared->addr ||
            (dwarf_formref_die(dwarf_attr(out, DW_AT_abstract_origin, &attribute), &origin) &&
             origin.addr == declared->addr))
            return true;
    }
    return false;
}

/* Clang marks a function whose parameters it has changed, and GCC renames it. */
static bool is_clone(struct elf_file *elf, uint64_t function, Dwarf_Die *die)
{
    const struct symbol *symbol = elf_symbol_at(elf, function);
    Dwarf_Attribute attribute;
    Dwarf_Word convention = DW_CC_normal;
    size_t length;

    dwarf_formudata(dwarf_attr_integrate(die, DW_AT_calling_convention, &attribute), &convention);
    return convention != DW_CC_normal ||
           (symbol && spelling_stem(symbol->name, &length) >= KIN_CLONE);
}

struct parameters {
    VECTOR_OF(Dwarf_Die);
};

/* GCC declares parameters that only some of a constructor's or a destructor's symbols have. */
static bool is_absent(Dwarf_Die *concrete, Dwarf_Die *parameter)
{
    const char *name = dwarf_diename(parameter) ?: "";
    Dwarf_Die located;

    return (string_equals(name, "__in_chrg") || string_equals(name, "__vtt_parm")) &&
           !find_concrete(concrete, parameter, &located);
}

static void list_parameters(Dwarf_Die *concrete, Dwarf_Die *parent, bool is_pack,
                            struct parameters *out)
{
    Dwarf_Die child;

    for (int end = dwarf_child(parent, &child); !end; end = dwarf_siblingof(&child, &child)) {
        if (dwarf_tag(&child) == DW_TAG_GNU_formal_parameter_pack && !is_pack)
            list_parameters(concrete, &child, true, out);
        else if (dwarf_tag(&child) == DW_TAG_formal_parameter && !is_absent(concrete, &child))
            vector_push(out, child);
    }
}

/* Where the convention puts the last of them, or -1. */
static int conventional_source(Dwarf_Die *function, Dwarf_Die *parameters, size_t count)
{
    struct call_layout layout = {0};
    struct call_value value;
    int source = -1;

    if (!passing_describe(function, &value))
        return -1;
    call_layout_result(&layout, value);
    for (size_t i = 0; i < count; i++) {
        if (!passing_describe(&parameters[i], &value))
            return -1;
        source = call_layout_next(&layout, value);
    }
    return source;
}

bool user_types_parameter(struct user_types *user, struct elf_file *elf, uint64_t function,
                          unsigned index, struct typed_argument *out)
{
    Dwarf_Die concrete, declared, located;
    Dwarf_Attribute attribute;
    struct parameters all = {0};
    const struct type *type = NULL;
    int source = -1;

    if (!debug_info_function_at(elf, function, &concrete))
        return false;
    if (!dwarf_formref_die(dwarf_attr(&concrete, DW_AT_abstract_origin, &attribute), &declared))
        declared = concrete;
    list_parameters(&concrete, &declared, false, &all);
    if (index < all.count) {
        type = user_types_of(user, &all.items[index]);
        if (find_concrete(&concrete, &all.items[index], &located))
            source = stated_source(&located, function);
        if (source < 0 && !is_clone(elf, function, &concrete))
            source = conventional_source(&declared, all.items, index + 1);
    }
    vector_close(&all);
    *out = (struct typed_argument){source, type, .in_user_memory = true};
    return source >= 0 && type && type_is_scalar(type);
}

bool user_types_result(struct user_types *user, struct elf_file *elf, uint64_t function,
                       unsigned index, struct typed_argument *out)
{
    Dwarf_Die die;

    if (index > 1 || !debug_info_function_at(elf, function, &die))
        return false;
    if (index == 0) {
        *out = (struct typed_argument){.type_name = "int"};
        return true;
    }
    *out = (struct typed_argument){1, user_types_of(user, &die), .in_user_memory = true};
    return out->type && type_is_scalar(out->type);
}
