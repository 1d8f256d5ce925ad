/*
 * Finds which of arg0, arg1, ... holds a parameter. Optimised code says so in its debug
 * information. Otherwise the calling convention does, in which floating-point values and records
 * take other registers, several, or none.
 */
#include <dwarf.h>
#include <string.h>

#include "arch/calling.h"
#include "arch/registers.h"
#include "dlang/type.h"
#include "elf/debug_info.h"
#include "providers/pid/user_types.h"

enum {
    MAX_NESTING = 8,
};

static void classify(const struct type *type, uint64_t offset, unsigned depth,
                     struct call_value *out)
{
    if (depth > MAX_NESTING || offset >= CALL_SMALL_VALUE_BYTES)
        return;
    if (type_is_record(type)) {
        vector_for_each(member, type_members(type))
            classify(member->type, offset + member->offset, depth + 1, out);
    } else if (type->kind == TYPE_ARRAY) {
        for (uint32_t i = 0; i < MIN(type->count, (uint32_t)CALL_SMALL_VALUE_BYTES); i++)
            classify(type->target, offset + (uint64_t)i * type_size(type->target), depth + 1, out);
    } else if (type->kind == TYPE_FLOAT) {
        out->has_long_double |= type_size(type) > sizeof(double);
    } else {
        out->integer_words |= 1U << offset / sizeof(uint64_t);
    }
}

static struct call_value describe_value(const struct type *type)
{
    struct call_value value = {type_size(type)};

    classify(type, 0, 0, &value);
    return value;
}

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

static bool is_clone(struct elf_file *elf, uint64_t function)
{
    const struct symbol *symbol = elf_symbol_at(elf, function);

    return symbol && (strstr(symbol->name, ".isra") || strstr(symbol->name, ".constprop") ||
                      strstr(symbol->name, ".part"));
}

bool user_types_parameter(struct user_types *user, struct elf_file *elf, uint64_t function,
                          unsigned index, struct typed_argument *out)
{
    Dwarf_Die concrete, declared, parameter, located;
    Dwarf_Attribute attribute;
    const struct type *type;
    struct call_layout layout = {0};
    bool follows_convention = !is_clone(elf, function);

    if (!debug_info_function_at(elf, function, &concrete))
        return false;
    if (!dwarf_formref_die(dwarf_attr(&concrete, DW_AT_abstract_origin, &attribute), &declared))
        declared = concrete;
    if ((type = user_types_of(user, &declared)))
        call_layout_result(&layout, describe_value(type));
    for (int end = dwarf_child(&declared, &parameter); !end;
         end = dwarf_siblingof(&parameter, &parameter)) {
        int source;

        if (dwarf_tag(&parameter) != DW_TAG_formal_parameter)
            continue;
        type = user_types_of(user, &parameter);
        follows_convention &= type != NULL;
        source = follows_convention ? call_layout_next(&layout, describe_value(type)) : -1;
        if (index-- > 0)
            continue;
        if (find_concrete(&concrete, &parameter, &located) &&
            stated_source(&located, function) >= 0)
            source = stated_source(&located, function);
        *out = (struct typed_argument){source, type, .in_user_memory = true};
        return source >= 0 && type && type_is_scalar(type);
    }
    return false;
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
