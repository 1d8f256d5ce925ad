/* Imports the kernel's types from BTF, each when it is first needed. */
#include <bpf/btf.h>
#include <string.h>

#include "base/text.h"
#include "dlang/type_private.h"

/* What filling a record needs. */
struct origin {
    struct types *types;
    const struct btf *btf;
};

static void fill_record(void *context, uint64_t id, const struct type *record)
{
    const struct origin *origin = context;
    const struct btf_type *source = btf__type_by_id(origin->btf, id);

    for (unsigned i = 0; i < btf_vlen(source); i++) {
        const struct btf_member *member = &btf_members(source)[i];

        type_add_member(record, btf__name_by_offset(origin->btf, member->name_off),
                        type_from_btf(origin->types, origin->btf, member->type),
                        btf_member_bit_offset(source, i), btf_member_bitfield_size(source, i));
    }
}

static struct enumerator enumerator_at(const struct btf *btf, const struct btf_type *source,
                                       unsigned index)
{
    if (btf_is_enum64(source)) {
        const struct btf_enum64 *wide = &btf_enum64(source)[index];

        return (struct enumerator){btf__name_by_offset(btf, wide->name_off),
                                   (int64_t)btf_enum64_value(wide)};
    }

    const struct btf_enum *narrow = &btf_enum(source)[index];
    int64_t value = btf_kflag(source) ? (int64_t)narrow->val : (int64_t)(uint32_t)narrow->val;

    return (struct enumerator){btf__name_by_offset(btf, narrow->name_off), value};
}

static const struct type *import_enum(struct types *types, const struct btf *btf,
                                      const struct btf_type *source, const char *tag)
{
    unsigned count = btf_vlen(source);
    struct enumerator *enumerators = ARENA_ARRAY(types->arena, struct enumerator, count);

    for (unsigned i = 0; i < count; i++)
        enumerators[i] = enumerator_at(btf, source, i);
    return type_enum(types, tag, source->size, btf_kflag(source), enumerators, count);
}

static const struct type *import_integer(struct types *types, const struct btf_type *source,
                                         const char *name)
{
    /* The kernel is built with unsigned chars, but `char *` must be one type in a script. */
    if (string_equals(name, "char"))
        return type_char(types);

    bool is_signed = btf_int_encoding(source) & BTF_INT_SIGNED;

    return type_integer(types, source->size, is_signed);
}

static const struct type *import_pointer(struct types *types, const struct btf *btf, uint32_t to)
{
    const struct type *target = type_from_btf(types, btf, to);

    /* A kernel built by clang marks its __user pointers. */
    for (const struct btf_type *each = btf__type_by_id(btf, to); each && btf_is_type_tag(each);
         each = btf__type_by_id(btf, each->type)) {
        if (string_equals(btf__name_by_offset(btf, each->name_off), "user"))
            return type_user_pointer(types, target);
    }
    return type_pointer(types, target);
}

static const struct type *import_typedef(struct types *types, const struct btf *btf, uint32_t of,
                                         const char *name)
{
    struct type *type = type_copy(types, type_from_btf(types, btf, of));

    type->name = name;
    type->is_char = false; /* an array of u8 is bytes, and not text */
    return type;
}

static const struct type *import(struct types *types, const struct btf *btf, uint32_t id)
{
    const struct btf_type *source = btf__type_by_id(btf, id);
    const char *name = source ? btf__name_by_offset(btf, source->name_off) : NULL;
    struct origin origin = {types, btf};

    switch (name ? btf_kind(source) : BTF_KIND_UNKN) {
    case BTF_KIND_INT:
        return import_integer(types, source, name);
    case BTF_KIND_FLOAT:
        return type_float(types, source->size);
    case BTF_KIND_PTR:
        return import_pointer(types, btf, source->type);
    case BTF_KIND_ARRAY:
        return type_array(types, type_from_btf(types, btf, btf_array(source)->type),
                          btf_array(source)->nelems);
    case BTF_KIND_STRUCT:
    case BTF_KIND_UNION:
        return type_record(types, btf_is_union(source) ? TYPE_UNION : TYPE_STRUCT, name,
                           source->size, fill_record,
                           arena_copy(types->arena, &origin, sizeof(origin)), id);
    case BTF_KIND_FWD:
        return type_record(types, btf_kflag(source) ? TYPE_UNION : TYPE_STRUCT, name, 0, NULL, NULL,
                           0);
    case BTF_KIND_ENUM:
    case BTF_KIND_ENUM64:
        return import_enum(types, btf, source, name);
    case BTF_KIND_TYPEDEF:
        return import_typedef(types, btf, source->type, name);
    case BTF_KIND_CONST:
        return type_const(types, type_from_btf(types, btf, source->type));
    case BTF_KIND_FUNC_PROTO:
        return type_function(types, type_from_btf(types, btf, source->type));
    case BTF_KIND_VOLATILE:
    case BTF_KIND_RESTRICT:
    case BTF_KIND_TYPE_TAG:
    case BTF_KIND_FUNC:
    case BTF_KIND_VAR:
        return type_from_btf(types, btf, source->type);
    default:
        return type_void(types);
    }
}

const struct type *type_from_btf(struct types *types, const struct btf *btf, uint32_t id)
{
    const struct btf *base = btf__base_btf(btf);

    if (base && id < btf__type_cnt(base))
        btf = base;

    const uintptr_t key[] = {(uintptr_t)btf, id};
    const struct type *type = table_get(&types->imported, key, sizeof(key));

    if (!type) {
        type = import(types, btf, id);
        *table_put(&types->imported, key, sizeof(key)) = (void *)type;
    }
    return type;
}

static const struct btf *kernel_btf(struct types *types)
{
    const struct environment *environment = types->environment;

    if (!types->has_asked_for_kernel && environment->kernel_btf)
        types->kernel = environment->kernel_btf(environment->context);
    types->has_asked_for_kernel = true;
    return types->kernel;
}

static const struct type *find(struct types *types, const char *name, unsigned kind)
{
    const struct btf *btf = kernel_btf(types);
    int id = btf ? btf__find_by_name_kind(btf, name, kind) : 0;

    return id > 0 ? type_from_btf(types, btf, id) : NULL;
}

const struct type *type_in_kernel(struct types *types, const char *name)
{
    const char *space = strchr(name, ' ');

    if (!space)
        return find(types, name, BTF_KIND_TYPEDEF);
    if (!string_starts_with(name, "enum "))
        return find(types, space + 1, *name == 'u' ? BTF_KIND_UNION : BTF_KIND_STRUCT);

    const struct type *type = find(types, space + 1, BTF_KIND_ENUM);

    return type ? type : find(types, space + 1, BTF_KIND_ENUM64);
}

const struct type *type_of_kernel_symbol(struct types *types, const char *name)
{
    const struct type *type = find(types, name, BTF_KIND_VAR);

    return type ? type : find(types, name, BTF_KIND_FUNC);
}

const struct type *type_of_kernel_enumerator(struct types *types, const char *name, int64_t *value)
{
    const struct btf *btf = kernel_btf(types);
    uint32_t count = btf ? btf__type_cnt(btf) : 0;

    for (uint32_t id = 1; id < count; id++) {
        const struct btf_type *source = btf__type_by_id(btf, id);

        for (unsigned i = 0; btf_is_any_enum(source) && i < btf_vlen(source); i++) {
            struct enumerator enumerator = enumerator_at(btf, source, i);

            if (!string_equals(enumerator.name, name))
                continue;
            *value = enumerator.value;
            if (*value == (int32_t)*value)
                return type_integer(types, 4, true);
            return type_integer(types, source->size, btf_kflag(source));
        }
    }
    return NULL;
}
