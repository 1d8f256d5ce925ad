/* Steps through raw BTF, whose types lie end to end in the order of their ids. */
#include "codegen/kernel_layout.h"

#include <string.h>
#include <wchar.h>

#include <bpf/btf.h>

#include "base/text.h"

#define TASK_TAG "task_struct"

enum {
    TYPES_TO_A_MARK = 64,
    FEWEST_TASK_MEMBERS = 64, /* too many to look right by chance */
};

struct cursor {
    uint32_t id;
    uint32_t offset;
};

/* What follows a struct btf_type of each kind, but for a prototype. */
static const struct {
    uint8_t fixed;
    uint8_t for_each_item;
} trailers[] = {
    [BTF_KIND_INT] = {sizeof(uint32_t)},
    [BTF_KIND_ARRAY] = {sizeof(struct btf_array)},
    [BTF_KIND_STRUCT] = {0, sizeof(struct btf_member)},
    [BTF_KIND_UNION] = {0, sizeof(struct btf_member)},
    [BTF_KIND_ENUM] = {0, sizeof(struct btf_enum)},
    [BTF_KIND_VAR] = {sizeof(struct btf_var)},
    [BTF_KIND_DATASEC] = {0, sizeof(struct btf_var_secinfo)},
    [BTF_KIND_DECL_TAG] = {sizeof(struct btf_decl_tag)},
    [BTF_KIND_ENUM64] = {0, sizeof(struct btf_enum64)},
};

/* NULL past the last type. */
static const struct btf_type *type_at(const struct btf_header *btf, struct cursor at)
{
    const char *types = (const char *)btf + btf->hdr_len + btf->type_off;

    return at.offset < btf->type_len ? (const void *)(types + at.offset) : NULL;
}

static const char *name_at(const struct btf_header *btf, uint32_t offset)
{
    return (const char *)btf + btf->hdr_len + btf->str_off + offset;
}

/* Nothing can be read past a type of a kind whose size is not known. */
static inline struct cursor next_type(struct kernel_layout *layout, const struct btf_header *btf,
                                      struct cursor at)
{
    const struct btf_type *type = type_at(btf, at);
    unsigned kind = btf_kind(type);

    if (at.id - 1 == layout->marks.count * TYPES_TO_A_MARK)
        vector_push(&layout->marks, at.offset);
    PREFETCH_AHEAD(type);
    at = (struct cursor){at.id + 1, at.offset + sizeof(*type)};
    /* Most are of these two kinds, and a branch lets the processor run ahead as a table can't. */
    if (kind == BTF_KIND_FUNC)
        return at;
    if (kind == BTF_KIND_FUNC_PROTO)
        at.offset += btf_vlen(type) * sizeof(struct btf_param);
    else if (kind < COUNT_OF(trailers))
        at.offset += trailers[kind].fixed + trailers[kind].for_each_item * btf_vlen(type);
    else
        at.offset = btf->type_len;
    return at;
}

static const struct btf_type *type_by_id(struct kernel_layout *layout, const struct btf_header *btf,
                                         uint32_t id)
{
    struct cursor at = {1, 0};

    if (id == 0)
        return NULL;
    if (layout->marks.count > 0) {
        size_t mark = MIN((size_t)(id - 1) / TYPES_TO_A_MARK, layout->marks.count - 1);

        at = (struct cursor){mark * TYPES_TO_A_MARK + 1, layout->marks.items[mark]};
    }
    while (at.id < id && type_at(btf, at))
        at = next_type(layout, btf, at);
    return type_at(btf, at);
}

static uint32_t initials_of(const char *tag)
{
    uint32_t initials = 0;

    for (size_t i = 0; i < sizeof(initials) && tag[i]; i++)
        initials = initials << 8 | (uint8_t)tag[i];
    return initials;
}

/* The id of the first with this tag, or one past the last type. */
static uint32_t search_structs(struct kernel_layout *layout, const struct btf_header *btf,
                               const char *tag)
{
    struct cursor at = {layout->passed_types + 1, layout->passed_bytes};
    uint32_t initials = initials_of(tag);

    vector_for_each(passed, &layout->passed)
        if (passed->initials == initials &&
            string_equals(name_at(btf, type_by_id(layout, btf, passed->id)->name_off), tag))
            return passed->id;
    for (const struct btf_type *type; (type = type_at(btf, at)); at = next_type(layout, btf, at)) {
        if (!btf_is_struct(type))
            continue;

        struct passed_struct passed = {at.id, initials_of(name_at(btf, type->name_off))};

        if (passed.initials == initials && string_equals(name_at(btf, type->name_off), tag))
            break;
        vector_push(&layout->passed, passed);
    }
    layout->passed_types = at.id - 1;
    layout->passed_bytes = at.offset;
    return at.id;
}

static const struct btf_type *find_struct(struct kernel_layout *layout,
                                          const struct btf_header *btf, const char *tag)
{
    void **known = table_put_string(&layout->structs, tag);

    if (!*known)
        *known = (void *)(uintptr_t)search_structs(layout, btf, tag);
    return type_by_id(layout, btf, (uintptr_t)*known);
}

/* It looks inside anonymous members too. */
static int64_t member_offset(struct kernel_layout *layout, const struct btf_header *btf,
                             const struct btf_type *record, const char *name)
{
    while (record && (btf_is_mod(record) || btf_is_typedef(record)))
        record = type_by_id(layout, btf, record->type);
    for (unsigned i = 0; record && btf_is_composite(record) && i < btf_vlen(record); i++) {
        const struct btf_member *member = &btf_members(record)[i];
        int64_t offset = btf_member_bit_offset(record, i) / 8;

        if (string_equals(name_at(btf, member->name_off), name))
            return offset;
        if (member->name_off != 0)
            continue;

        int64_t inner = member_offset(layout, btf, type_by_id(layout, btf, member->type), name);

        if (inner >= 0)
            return offset + inner;
    }
    return -1;
}

/* Whether these bytes would make a struct, each of whose members has a whole string for a name. */
static bool looks_like_struct(const struct btf_header *btf, const struct btf_type *type,
                              size_t room)
{
    if (room < sizeof(*type) || !btf_is_struct(type) || btf_vlen(type) < FEWEST_TASK_MEMBERS ||
        room < sizeof(*type) + btf_vlen(type) * sizeof(struct btf_member))
        return false;
    for (unsigned i = 0; i < btf_vlen(type); i++) {
        uint32_t name = btf_members(type)[i].name_off;

        if (name >= btf->str_len || (name > 0 && *name_at(btf, name - 1) != '\0'))
            return false;
    }
    return true;
}

/*
 * Most scripts need no other, and where types are sorted it is near their end. Searching for the
 * word that names it takes a fifth of the time that stepping there does. Past the end if it fails.
 */
static uint32_t search_task_struct(const struct btf_header *btf)
{
    const char *names = name_at(btf, 0);
    const char *before = memmem(names, btf->str_len, "\0" TASK_TAG, sizeof("\0" TASK_TAG));
    const wchar_t *words = (const void *)type_at(btf, (struct cursor){1, 0});
    const wchar_t *end = words + btf->type_len / sizeof(*words);

    for (const wchar_t *at = words;
         before && (at = wmemchr(at, (wchar_t)(before + 1 - names), end - at)); at++)
        if (looks_like_struct(btf, (const void *)at, (end - at) * sizeof(*at)))
            return (at - words) * sizeof(*at);
    return btf->type_len;
}

/* -1 also for a member of an anonymous one. */
static int64_t task_member_offset(struct kernel_layout *layout, const struct btf_header *btf,
                                  const char *name)
{
    layout->task_offset = layout->task_offset ?: search_task_struct(btf);

    const struct btf_type *task = type_at(btf, (struct cursor){.offset = layout->task_offset});

    for (unsigned i = 0; task && i < btf_vlen(task); i++)
        if (string_equals(name_at(btf, btf_members(task)[i].name_off), name))
            return btf_member_bit_offset(task, i) / 8;
    return -1;
}

int64_t kernel_layout_size(struct kernel_layout *layout, const void *btf, const char *tag)
{
    const struct btf_type *record = find_struct(layout, btf, tag);

    return record ? (int64_t)record->size : -1;
}

int64_t kernel_layout_offset(struct kernel_layout *layout, const void *btf, const char *tag,
                             const char *member)
{
    int64_t offset = string_equals(tag, TASK_TAG) ? task_member_offset(layout, btf, member) : -1;

    return offset >= 0 ? offset : member_offset(layout, btf, find_struct(layout, btf, tag), member);
}

void kernel_layout_close(struct kernel_layout *layout)
{
    vector_close(&layout->marks);
    table_close(&layout->structs);
    vector_close(&layout->passed);
}
