/* Making, measuring and comparing types. */
#include "dlang/type.h"

#include <string.h>

#include "base/text.h"
#include "dlang/type_private.h"

enum {
    POINTER_BYTES = 8,
    /* Debug information is untrusted, and may nest a record in itself. */
    DEEPEST_ANONYMOUS_MEMBER = 32,
    MOST_ANONYMOUS_MEMBERS = 4096,
};

static const struct predefined {
    const char *names; /* with a space on each side of each */
    unsigned size;
    bool is_signed;
} predefined[] = {
    {" int8_t s8 __s8 ", 1, true},
    {" int16_t s16 __s16 pri_t ", 2, true},
    {" int32_t s32 __s32 pid_t id_t processorid_t psetid_t chipid_t lgrp_id_t zoneid_t taskid_t "
     "projid_t poolid_t boolean_t wchar_t ",
     4, true},
    {" int64_t s64 __s64 intptr_t intmax_t ptrdiff_t ssize_t off_t off64_t offset_t loff_t time_t "
     "clock_t longlong_t hrtime_t user_ssize_t ",
     8, true},
    {" uint8_t u8 __u8 uchar_t u_char bool ", 1, false},
    {" uint16_t u16 __u16 ushort_t u_short in_port_t ", 2, false},
    {" uint32_t u32 __u32 uint_t u_int uid_t gid_t dev_t mode_t major_t minor_t lwpid_t ipaddr_t "
     "in_addr_t ",
     4, false},
    {" uint64_t u64 __u64 uintptr_t uintmax_t size_t ulong_t u_long u_longlong_t user_addr_t "
     "user_size_t ",
     8, false},
};

struct type *type_copy(struct types *types, const struct type *type)
{
    return arena_copy(types->arena, type, sizeof(*type));
}

struct types *types_open(struct arena *arena, const struct environment *environment)
{
    static const char *const names[2][4] = {
        {"unsigned char", "unsigned short", "unsigned int", "unsigned long"},
        {"signed char", "short", "int", "long"},
    };
    struct types *types = ARENA_NEW(arena, struct types);
    struct record *string = ARENA_NEW(arena, struct record);

    types->arena = arena;
    types->environment = environment;
    for (unsigned sign = 0; sign < 2; sign++) {
        for (unsigned i = 0; i < 4; i++)
            types->integers[sign][i] =
                type_copy(types, &(struct type){TYPE_INTEGER, names[sign][i], sign,
                                                .is_char = i == 0, .size = 1U << i});
    }
    string->alignment = POINTER_BYTES;
    types->void_type = type_copy(types, &(struct type){TYPE_VOID, "void"});
    types->char_type = type_typedef(types, "char", type_integer(types, 1, true));
    types->string = type_copy(types, &(struct type){TYPE_STRING, "string", .record = string});
    return types;
}

void types_close(struct types *types)
{
    table_close(&types->imported);
}

uint32_t type_size(const struct type *type)
{
    return type->record ? type->record->size : type->size;
}

uint32_t type_alignment(const struct type *type)
{
    while (type->kind == TYPE_ARRAY && !type->record)
        type = type->target;
    if (type_is_record(type))
        type_members(type);
    if (type->record)
        return MAX(type->record->alignment, 1);
    return type->kind == TYPE_FLOAT ? MAX(type->size, 1) : MAX(MIN(type->size, POINTER_BYTES), 1);
}

const struct members *type_members(const struct type *type)
{
    struct record *record = type->record;
    type_filler *fill = record->fill;

    record->fill = NULL;
    if (fill)
        fill(record->context, record->key, type);
    return &record->members;
}

bool type_is_anonymous_record(const struct member *member)
{
    return !member->name[0] && type_is_record(member->type);
}

static bool find_member(const struct type *type, const char *name, unsigned depth, unsigned *budget,
                        struct member *out)
{
    vector_for_each(member, type_members(type)) {
        if (member->name[0] && string_equals(member->name, name)) {
            *out = *member;
            return true;
        }
        if (!type_is_anonymous_record(member) || depth == DEEPEST_ANONYMOUS_MEMBER || !*budget)
            continue;
        --*budget;
        if (find_member(member->type, name, depth + 1, budget, out)) {
            out->offset += member->offset;
            return true;
        }
    }
    return false;
}

bool type_find_member(const struct type *type, const char *name, struct member *out)
{
    unsigned budget = MOST_ANONYMOUS_MEMBERS;

    return type_is_record(type) && find_member(type, name, 0, &budget, out);
}

bool type_is_scalar(const struct type *type)
{
    return type->kind == TYPE_INTEGER || type->kind == TYPE_POINTER;
}

bool type_is_record(const struct type *type)
{
    return type->kind == TYPE_STRUCT || type->kind == TYPE_UNION;
}

bool type_is_char_array(const struct type *type)
{
    return type->kind == TYPE_ARRAY && type->target->is_char;
}

bool type_is_by_reference(const struct type *type)
{
    return type->kind == TYPE_STRING || type->kind == TYPE_ARRAY || type_is_record(type) ||
           type_size(type) > POINTER_BYTES;
}

/* The script, the kernel and a program's debug information may each describe one struct. */
static bool records_equal(const struct record *left, const struct record *right)
{
    return left == right || (left->name && right->name && string_equals(left->name, right->name) &&
                             (left->size == right->size || !left->size || !right->size));
}

bool type_equal(const struct type *left, const struct type *right)
{
    for (; left->kind == right->kind; left = left->target, right = right->target) {
        if (type_is_record(left))
            return records_equal(left->record, right->record);
        if (left->size != right->size || left->is_signed != right->is_signed ||
            left->count != right->count)
            return false;
        if (!left->target)
            return true;
    }
    return false;
}

const struct type *type_void(struct types *types)
{
    return types->void_type;
}

const struct type *type_string(struct types *types)
{
    return types->string;
}

const struct type *type_char(struct types *types)
{
    return types->char_type;
}

const struct type *type_integer(struct types *types, unsigned size, bool is_signed)
{
    if (size && size <= POINTER_BYTES && (size & (size - 1)) == 0)
        return types->integers[is_signed][__builtin_ctz(size)];
    /* D computes in 64 bits at most, so __int128 and the like are only their bytes. */
    return type_array(types, types->integers[false][0], size);
}

const struct type *type_float(struct types *types, unsigned size)
{
    const char *name = size == 4 ? "float" : size == 8 ? "double" : "long double";

    return type_copy(types, &(struct type){TYPE_FLOAT, name, .size = size});
}

const struct type *type_pointer(struct types *types, const struct type *target)
{
    const char *name = arena_format(types->arena, "%s%s*", target->name,
                                    string_ends_with(target->name, "*") ? "" : " ");

    return type_copy(types,
                     &(struct type){TYPE_POINTER, name, .target = target, .size = POINTER_BYTES});
}

const struct type *type_user_pointer(struct types *types, const struct type *target)
{
    struct type *type = type_copy(types, type_pointer(types, target));

    type->is_userland = true;
    if (!string_starts_with(type->name, "userland "))
        type->name = arena_format(types->arena, "userland %s", type->name);
    return type;
}

const struct type *type_array(struct types *types, const struct type *element, uint32_t count)
{
    const char *dimensions = element->name + strcspn(element->name, "[");
    uint64_t size = (uint64_t)type_size(element) * count;
    const char *name = arena_format(types->arena, "%.*s%s[%u]%s", (int)(dimensions - element->name),
                                    element->name, *dimensions ? "" : " ", count, dimensions);

    return type_copy(types, &(struct type){TYPE_ARRAY, name, .target = element, .count = count,
                                           .size = MIN(size, UINT32_MAX)});
}

const struct type *type_function(struct types *types, const struct type *result)
{
    const char *name = arena_format(types->arena, "%s ()", result->name);

    return type_copy(types, &(struct type){TYPE_FUNCTION, name, .target = result});
}

const struct type *type_typedef(struct types *types, const char *name, const struct type *type)
{
    struct type *alias = type_copy(types, type);

    alias->name = arena_string(types->arena, name);
    return alias;
}

const struct type *type_const(struct types *types, const struct type *type)
{
    struct type *qualified = type_copy(types, type);

    qualified->is_const = true;
    if (!type->is_const && type->kind != TYPE_POINTER)
        qualified->name = arena_format(types->arena, "const %s", type->name);
    return qualified;
}

const struct type *type_aligned(struct types *types, const struct type *type, uint32_t alignment)
{
    struct type *aligned = type_copy(types, type);

    aligned->record = ARENA_NEW(types->arena, struct record);
    if (type_is_record(type)) {
        type_members(type);
        *aligned->record = *type->record;
    }
    aligned->record->size = type_size(type);
    aligned->record->alignment = alignment;
    return aligned;
}

static const char *tagged_name(struct types *types, const char *keyword, const char *tag)
{
    return tag && *tag ? arena_format(types->arena, "%s %s", keyword, tag) : keyword;
}

const struct type *type_enum(struct types *types, const char *tag, unsigned size, bool is_signed,
                             const struct enumerator *enumerators, size_t count)
{
    struct type *type = type_copy(types, type_integer(types, size, is_signed));
    struct enumerators *list = ARENA_NEW(types->arena, struct enumerators);

    for (size_t i = 0; i < count; i++)
        vector_push_in(types->arena, list,
                       (struct enumerator){arena_string(types->arena, enumerators[i].name),
                                           enumerators[i].value});
    type->name = tagged_name(types, "enum", tag);
    type->is_char = false;
    type->enumerators = list;
    return type;
}

const struct type *type_record(struct types *types, enum type_kind kind, const char *tag,
                               uint32_t size, type_filler *fill, void *context, uint64_t key)
{
    const char *name = tagged_name(types, kind == TYPE_UNION ? "union" : "struct", tag);
    struct record *record = ARENA_NEW(types->arena, struct record);

    *record = (struct record){types->arena, tag && *tag ? name : NULL, size,
                              .fill = fill, .context = context,        .key = key};
    return type_copy(types, &(struct type){kind, name, .record = record});
}

/*
 * Finds a unit of the member's type that holds the whole bit-field. In a packed record the aligned
 * one may not; then one starts at the field's first byte, and may have to be wider.
 */
static void place_bit_field(struct record *record, struct member *member, uint64_t bit_position)
{
    unsigned size = type_size(member->type);

    member->offset = bit_position / 8 / size * size;
    if (bit_position % (size * 8) + member->bit_width > size * 8)
        member->offset = bit_position / 8;
    member->bit_offset = bit_position - (uint64_t)member->offset * 8;
    if (member->bit_offset + member->bit_width > size * 8) {
        struct type *wider = arena_copy(record->arena, member->type, sizeof(*wider));

        wider->record = NULL;
        wider->size = MIN(size * 2, POINTER_BYTES);
        member->type = wider;
        member->bit_width = MIN(member->bit_width, wider->size * 8 - member->bit_offset);
    }
}

void type_add_member(const struct type *record, const char *name, const struct type *type,
                     uint64_t bit_position, unsigned bit_width)
{
    struct record *shared = record->record;
    struct member member = {arena_string(shared->arena, name ? name : ""), type, bit_position / 8};
    uint32_t alignment = type_alignment(type);

    if (bit_width && type->kind == TYPE_INTEGER) {
        member.bit_width = MIN(bit_width, type_size(type) * 8);
        place_bit_field(shared, &member, bit_position);
    }
    shared->alignment = MAX(shared->alignment, alignment);
    vector_push_in(shared->arena, &shared->members, member);
}

static bool lists_name(const char *names, const char *name)
{
    size_t length = strlen(name);

    for (const char *at = names; length && (at = strstr(at, name)); at++) {
        if (at[-1] == ' ' && at[length] == ' ')
            return true;
    }
    return false;
}

bool type_is_bool(const struct type *type)
{
    return type->kind == TYPE_INTEGER && string_equals(type->name, "bool");
}

const struct type *type_predefined(struct types *types, const char *name)
{
    if (string_equals(name, "caddr_t"))
        return type_typedef(types, name, type_pointer(types, type_char(types)));
    if (string_equals(name, "__builtin_va_list"))
        return type_array(types, type_integer(types, 8, false), 3);
    if (string_starts_with(name, "_Float"))
        return type_float(types, strstr(name, "128") || strstr(name, "64x") ? 16
                                 : string_ends_with(name, "32")             ? 4
                                                                            : 8);
    for (size_t i = 0; i < COUNT_OF(predefined); i++) {
        if (!lists_name(predefined[i].names, name))
            continue;

        struct type *type =
            type_copy(types, type_integer(types, predefined[i].size, predefined[i].is_signed));

        type->name = arena_string(types->arena, name);
        type->is_char = false; /* an array of these is bytes, and not text */
        return type;
    }
    return NULL;
}
