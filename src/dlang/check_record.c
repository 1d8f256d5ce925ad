/* Structs, unions and enums: finding them by their tags, and laying them out as C does. */
#include <string.h>

#include "dlang/check.h"
#include "dlang/limit.h"
#include "dlang/source.h"

struct layout {
    const struct type *record;
    uint64_t next_bit;
    uint64_t size_bits;
    uint32_t alignment;
    bool is_packed;
    uint32_t alignment_limit; /* from #pragma pack, or 0 */
};

static const char *tag_of(const struct specifiers *specifiers)
{
    const char *name = specifiers->name;

    return !name ? NULL : strchr(name, '`') ? strrchr(name, '`') + 1 : strchr(name, ' ') + 1;
}

/* An enum that is not defined is as incomplete as a struct. */
static const struct type *new_record(struct checker *checker, const struct specifiers *specifiers)
{
    const struct type *type =
        type_record(checker->types, specifiers->base == BASE_UNION ? TYPE_UNION : TYPE_STRUCT,
                    tag_of(specifiers), 0, NULL, NULL, 0);

    return specifiers->base == BASE_ENUM ? type_typedef(checker->types, specifiers->name, type)
                                         : type;
}

static const struct type *find_tagged(struct checker *checker, const struct specifiers *specifiers)
{
    const char *written = specifiers->name;
    int keyword_length = (int)strcspn(written, " ");
    const char *name =
        arena_format(checker->arena, "%.*s %s", keyword_length, written, tag_of(specifiers));
    const struct mention *mention = table_get_string(&checker->scope->mentions, name);
    bool is_kernels = strchr(written, '`') && !string_starts_with(written + keyword_length, " D`");
    const struct type *type = NULL;
    struct symbol *symbol = NULL;

    if (!is_kernels && !symbol_find(checker, name, &symbol))
        return NULL;
    if (symbol)
        return symbol->type;
    if (is_kernels || !mention || !mention->declaration)
        type = type_in_kernel(checker->types, name);
    if (!type)
        type = new_record(checker, specifiers);
    /* Remembering a kernel type saves searching for it again. */
    if (!is_kernels)
        symbol_add(checker, name, (struct symbol){SYMBOL_TYPE, type});
    return type;
}

static bool check_bit_width(struct checker *checker, const struct declarator *member,
                            const struct type *type, unsigned *out)
{
    const struct node *width = check_value(checker, member->value);

    if (!width)
        return false;
    if (!node_is_constant(width) || width->value < 0 || (width->value == 0 && member->name))
        return refuse(checker, width->place, "D_DECL_BFCONST",
                      "a bit-field's width must be a positive integer constant");
    if (type->kind != TYPE_INTEGER)
        return refuse(checker, member->place, "D_DECL_BFTYPE", "a bit-field cannot be of type %s",
                      type->name);
    if (width->value > type_size(type) * 8)
        return refuse(checker, width->place, "D_DECL_BFSIZE", "%s has only %u bits", type->name,
                      type_size(type) * 8);
    *out = width->value;
    return true;
}

static bool raise_alignment(struct checker *checker, const struct packing *packing,
                            uint32_t *alignment)
{
    const struct node *given = packing->alignment ? check_value(checker, packing->alignment) : NULL;

    if (!given)
        return !packing->alignment;
    if (!node_is_constant(given) || given->value <= 0 || given->value > LIMIT_TYPE_BYTES)
        return refuse(checker, given->place, "D_SYNTAX", "this is not an alignment");
    *alignment = MAX(*alignment, given->value);
    return true;
}

bool check_alignment(struct checker *checker, const struct declarator *declarator,
                     uint32_t *alignment)
{
    return raise_alignment(checker, &declarator->packing, alignment) &&
           raise_alignment(checker, &declarator->type->specifiers->packing, alignment);
}

static bool add_member(struct checker *checker, const struct declarator *member,
                       struct layout *layout)
{
    const char *name = member->name ? member->name : "";
    const struct type *type = check_type(checker, member->type);
    struct member namesake;
    unsigned width = 0;

    if (!type)
        return false;
    /* A struct that is defined on the spot is complete, even if it takes no room. */
    if (!(type_is_record(type) && member->type->specifiers->has_body) &&
        !check_object_type(checker, type, member->place, *name ? name : "a member"))
        return false;
    if (member->value && !check_bit_width(checker, member, type, &width))
        return false;
    if (strchr(name, '`'))
        return refuse(checker, member->place, "D_DECL_SCOPE", "a member's name cannot hold a `");
    if (type_find_member(layout->record, name, &namesake))
        return refuse(checker, member->place, "D_UNKNOWN", "there is already a member %s", name);

    const struct specifiers *specifiers = member->type->specifiers;
    bool is_packed = layout->is_packed || member->packing.is_packed ||
                     (specifiers->packing.is_packed && !specifiers->has_body);
    uint32_t alignment = is_packed ? 1 : type_alignment(type);

    if (!check_alignment(checker, member, &alignment))
        return false;
    if (layout->alignment_limit) {
        alignment = MIN(alignment, layout->alignment_limit);
        is_packed = true; /* bit-fields then cross the bounds of their type */
    }

    uint64_t unit = (uint64_t)alignment * 8;
    uint64_t position = layout->record->kind == TYPE_UNION ? 0 : layout->next_bit;

    if (!width || (!is_packed && position % unit + width > unit))
        position = ALIGN_UP(position, unit);
    if (*name || !member->value)
        layout->alignment = MAX(layout->alignment, alignment);
    layout->next_bit = position + (member->value ? width : (uint64_t)type_size(type) * 8);
    layout->size_bits = MAX(layout->size_bits, layout->next_bit);
    if (layout->size_bits / 8 > LIMIT_TYPE_BYTES)
        return refuse(checker, member->place, "D_LIMIT", "%s is larger than the limit of %d MiB",
                      layout->record->name, LIMIT_TYPE_BYTES >> 20);
    if (*name || (!member->value && type_is_record(type)))
        type_add_member(layout->record, name, type, position, width);
    return true;
}

static uint32_t pack_limit_at(struct place place)
{
    uint32_t limit = 0;

    for (size_t i = 0; place.source && i < place.source->packs.count; i++)
        if (place.source->packs.items[i].offset <= place.offset)
            limit = place.source->packs.items[i].limit;
    return limit;
}

static const struct type *define_record(struct checker *checker,
                                        const struct specifiers *specifiers,
                                        const struct symbol *forward)
{
    struct layout layout = {forward ? forward->type : new_record(checker, specifiers),
                            .alignment = 1, .is_packed = specifiers->packing.is_packed,
                            .alignment_limit = pack_limit_at(specifiers->place)};
    const struct type *record = layout.record;

    if (specifiers->body.count > LIMIT_MEMBERS)
        return refuse(checker, specifiers->place, "D_LIMIT", "%s has more than %d members",
                      record->name, LIMIT_MEMBERS);
    if (specifiers->name)
        symbol_add(checker, specifiers->name,
                   (struct symbol){SYMBOL_TYPE, record, .is_defined = true});
    vector_for_each(member, &specifiers->body) {
        if (!add_member(checker, member, &layout))
            return NULL;
    }
    if (!raise_alignment(checker, &specifiers->packing, &layout.alignment))
        return NULL;
    record->record->alignment = layout.alignment;
    record->record->size = ALIGN_UP(layout.size_bits, (uint64_t)layout.alignment * 8) / 8;
    return record;
}

static bool check_enumerator(struct checker *checker, const struct declarator *enumerator,
                             int64_t *value)
{
    const struct node *given = enumerator->value ? check_value(checker, enumerator->value) : NULL;

    if (enumerator->value && !given)
        return false;
    if (given && !node_is_constant(given))
        return refuse(checker, given->place, "D_DECL_ENCONST",
                      "the value of %s must be an integer constant", enumerator->name);
    if (given)
        *value = given->value;
    if (!enumerator->place.source->is_preprocessed &&
        (*value != (int32_t)*value || (given && !given->type->is_signed && *value < 0)))
        return refuse(checker, enumerator->place, "D_DECL_ENOFLOW",
                      "the value of %s does not fit in an int", enumerator->name);
    return check_new_name(checker, enumerator);
}

static const struct type *type_holding(struct checker *checker, int64_t value)
{
    if (value == (int32_t)value)
        return checker_type(checker, 'i');
    return checker_type(checker, value == (uint32_t)value ? 'w' : 'l');
}

/* A packed enum is the smallest integer that holds its values, and signed only if it must be. */
static const struct type *packed_enum_type(struct checker *checker, const struct enumerators *list)
{
    int64_t least = 0;
    int64_t most = 0;
    unsigned size = 1;

    vector_for_each(each, list) {
        least = MIN(least, each->value);
        most = MAX(most, each->value);
    }

    uint64_t bits = least < 0 ? (uint64_t)(most | ~least) << 1 : (uint64_t)most;

    while (size < sizeof(bits) && bits >> (8 * size))
        size *= 2;
    return type_integer(checker->types, size, least < 0);
}

static const struct type *define_enum(struct checker *checker, const struct specifiers *specifiers)
{
    struct enumerators list = {0};
    const struct type *widest = checker_type(checker, 'i');
    int64_t value = 0;

    vector_for_each(enumerator, &specifiers->body) {
        const struct symbol *earlier = table_get_string(&checker->scope->symbols, enumerator->name);

        if (earlier && earlier->siblings == &specifiers->body)
            return refuse(checker, enumerator->place, "D_UNKNOWN", "this enum already has a %s",
                          enumerator->name);
        if (!check_enumerator(checker, enumerator, &value))
            return NULL;
        symbol_add(checker, enumerator->name,
                   (struct symbol){SYMBOL_ENUMERATOR, type_holding(checker, value), .value = value,
                                   .siblings = &specifiers->body});
        vector_push_in(checker->arena, &list, (struct enumerator){enumerator->name, value});
        widest = check_common_type(checker, widest, type_holding(checker, value));
        value = (int64_t)((uint64_t)value + 1);
    }
    if (specifiers->packing.is_packed)
        widest = packed_enum_type(checker, &list);

    const struct type *type = type_enum(checker->types, tag_of(specifiers), type_size(widest),
                                        widest->is_signed, list.items, list.count);

    if (specifiers->name)
        symbol_add(checker, specifiers->name,
                   (struct symbol){SYMBOL_TYPE, type, .is_defined = true});
    return type;
}

const struct type *check_tagged(struct checker *checker, const struct specifiers *specifiers)
{
    const char *name = specifiers->name;
    const struct symbol *earlier = name ? table_get_string(&checker->scope->symbols, name) : NULL;

    if (!specifiers->has_body)
        return find_tagged(checker, specifiers);
    if (name && strchr(name, '`'))
        return refuse(checker, specifiers->place, "D_DECL_SCOPE", "a new tag cannot hold a `");
    if (earlier && earlier->is_defined)
        return refuse(checker, specifiers->place, "D_DECL_TYPERED", "%s is already defined", name);
    if (specifiers->base == BASE_ENUM)
        return define_enum(checker, specifiers);
    /* What was found earlier may be the kernel's, and is then hidden and not completed. */
    return define_record(checker, specifiers,
                         earlier && !type_size(earlier->type) ? earlier : NULL);
}
