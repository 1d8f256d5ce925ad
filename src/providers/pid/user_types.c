/* Turns DWARF's types into D's. Members are read when they are first used. */
#include "providers/pid/user_types.h"

#include <dwarf.h>

#include "base/memory.h"
#include "base/table.h"
#include "base/text.h"
#include "dlang/type.h"

enum {
    MAX_NESTING = 32, /* the file is untrusted, and its types may form a cycle */
};

struct user_types {
    struct types *types;
    struct table imported; /* by the address of the DIE */
    VECTOR(Dwarf_Die) records;
    struct arena names;
    unsigned depth;
};

struct user_types *user_types_open(struct types *types)
{
    struct user_types *user = memory_alloc(sizeof(*user));

    user->types = types;
    return user;
}

void user_types_close(struct user_types *user)
{
    if (!user)
        return;
    table_close(&user->imported);
    vector_close(&user->records);
    arena_close(&user->names);
    free(user);
}

static uint64_t number_of(Dwarf_Die *die, unsigned name, uint64_t otherwise)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value;

    return dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &value) == 0 ? value
                                                                                     : otherwise;
}

static const char *name_of(struct user_types *user, Dwarf_Die *die)
{
    const char *name = dwarf_diename(die);

    return name ? string_escaped(&user->names, name) : NULL;
}

static bool is_integer_size(uint64_t size)
{
    return size == 1 || size == 2 || size == 4 || size == 8;
}

static const struct type *import_base(struct user_types *user, Dwarf_Die *die)
{
    uint64_t encoding = number_of(die, DW_AT_encoding, 0);
    uint64_t size = number_of(die, DW_AT_byte_size, 0);

    if (encoding == DW_ATE_float)
        return size == 4 || size == 8 || size == 16 ? type_float(user->types, size) : NULL;
    if (encoding == DW_ATE_complex_float || !is_integer_size(size))
        return NULL;
    if (encoding == DW_ATE_signed_char)
        return type_char(user->types);
    return type_integer(user->types, size, encoding == DW_ATE_signed);
}

static const struct type *import_enum(struct user_types *user, Dwarf_Die *die)
{
    uint64_t size = number_of(die, DW_AT_byte_size, 0);
    const struct type *base = user_types_of(user, die);
    struct enumerators all = {0};
    const struct type *type;
    Dwarf_Die child;

    if (!is_integer_size(size))
        return NULL;
    for (int end = dwarf_child(die, &child); !end; end = dwarf_siblingof(&child, &child))
        if (dwarf_tag(&child) == DW_TAG_enumerator && dwarf_diename(&child))
            vector_push(&all, {name_of(user, &child), number_of(&child, DW_AT_const_value, 0)});
    type = type_enum(user->types, name_of(user, die), size, base && base->is_signed, all.items,
                     all.count);
    vector_close(&all);
    return type;
}

/* `range` is the first of the dimensions that are left. */
static const struct type *import_dimensions(struct user_types *user, Dwarf_Die range,
                                            const struct type *element, unsigned left)
{
    uint64_t count = number_of(&range, DW_AT_count, number_of(&range, DW_AT_upper_bound, -1) + 1);

    if (left > 0 && dwarf_siblingof(&range, &range) == 0)
        element = import_dimensions(user, range, element, left - 1);
    if (!element || count > INT32_MAX / MAX(type_size(element), 1U))
        return NULL;
    return type_array(user->types, element, count);
}

static const struct type *import_array(struct user_types *user, Dwarf_Die *die)
{
    const struct type *element = user_types_of(user, die);
    Dwarf_Die range;

    return element && dwarf_child(die, &range) == 0
               ? import_dimensions(user, range, element, MAX_NESTING)
               : NULL;
}

static uint64_t bit_position(Dwarf_Die *member, const struct type *type, unsigned width)
{
    uint64_t position = number_of(member, DW_AT_data_bit_offset,
                                  8 * number_of(member, DW_AT_data_member_location, 0));

    /* Before DWARF 5, bits were counted from the top of the storage unit. */
    if (dwarf_hasattr(member, DW_AT_bit_offset))
        position += 8 * number_of(member, DW_AT_byte_size, type_size(type)) -
                    number_of(member, DW_AT_bit_offset, 0) - width;
    return position;
}

/* A C++ base class becomes an anonymous member. */
static void fill_record(void *context, uint64_t key, const struct type *record)
{
    struct user_types *user = context;
    Dwarf_Die child;

    for (int end = dwarf_child(&user->records.items[key], &child); !end;
         end = dwarf_siblingof(&child, &child)) {
        int tag = dwarf_tag(&child);
        bool is_stored = (tag == DW_TAG_member && !dwarf_hasattr(&child, DW_AT_declaration)) ||
                         (tag == DW_TAG_inheritance && !dwarf_hasattr(&child, DW_AT_virtuality));
        const struct type *type = is_stored ? user_types_of(user, &child) : NULL;
        uint64_t width = number_of(&child, DW_AT_bit_size, 0);
        uint64_t position = type ? bit_position(&child, type, width) : 0;

        if (!type || type->kind == TYPE_VOID || width > 64 || position / 8 > type_size(record) ||
            (width > 0 && type->kind != TYPE_INTEGER) ||
            (!dwarf_diename(&child) && type_size(type) > type_size(record)))
            continue;
        type_add_member(record, name_of(user, &child) ?: "", type, position, width);
    }
}

static const struct type *import_record(struct user_types *user, Dwarf_Die *die,
                                        enum type_kind kind)
{
    uint64_t size = number_of(die, DW_AT_byte_size, 0);

    if (size > INT32_MAX)
        return NULL;
    vector_push(&user->records, *die);
    return type_record(user->types, kind, name_of(user, die), size, fill_record, user,
                       user->records.count - 1);
}

static const struct type *import(struct user_types *user, Dwarf_Die *die)
{
    const struct type *inner;

    switch (dwarf_tag(die)) {
    case DW_TAG_base_type:
        return import_base(user, die);
    case DW_TAG_enumeration_type:
        return import_enum(user, die);
    case DW_TAG_array_type:
        return import_array(user, die);
    case DW_TAG_structure_type:
    case DW_TAG_class_type:
        return import_record(user, die, TYPE_STRUCT);
    case DW_TAG_union_type:
        return import_record(user, die, TYPE_UNION);
    case DW_TAG_pointer_type:
    case DW_TAG_reference_type:
    case DW_TAG_rvalue_reference_type:
        return type_user_pointer(user->types, user_types_of(user, die) ?: type_void(user->types));
    case DW_TAG_subroutine_type:
        return type_function(user->types, user_types_of(user, die) ?: type_void(user->types));
    case DW_TAG_typedef:
        inner = user_types_of(user, die);
        return inner && dwarf_diename(die) ? type_typedef(user->types, name_of(user, die), inner)
                                           : inner;
    case DW_TAG_const_type:
        inner = user_types_of(user, die);
        return inner ? type_const(user->types, inner) : NULL;
    case DW_TAG_volatile_type:
    case DW_TAG_restrict_type:
    case DW_TAG_atomic_type:
        return user_types_of(user, die);
    default:
        return NULL;
    }
}

const struct type *user_types_of(struct user_types *user, Dwarf_Die *die)
{
    Dwarf_Attribute attribute;
    Dwarf_Die target;
    const struct type *type;

    if (!dwarf_attr_integrate(die, DW_AT_type, &attribute))
        return type_void(user->types);
    if (!dwarf_formref_die(&attribute, &target) || user->depth == MAX_NESTING)
        return NULL;
    type = table_get(&user->imported, &target.addr, sizeof(target.addr));
    if (type)
        return type;
    user->depth++;
    type = import(user, &target);
    user->depth--;
    *table_put(&user->imported, &target.addr, sizeof(target.addr)) = (void *)type;
    return type;
}
