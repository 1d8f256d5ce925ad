/*
 * The keys of associative arrays and aggregations. The first use gives their types. Where DTrace
 * would cut down a wider integer in a later use, the key is widened instead.
 */
#include "dlang/check.h"
#include "dlang/limit.h"

bool check_key_values(struct checker *checker, const struct syntax *index, struct node *node)
{
    size_t count = index ? index->operands.count : 0;

    if (count > LIMIT_KEYS + 1)
        return refuse(checker, index->place, "D_LIMIT", "this has more than %d keys", LIMIT_KEYS);
    for (size_t i = 1; i < count; i++) {
        struct node *key = check_value(checker, syntax_operand(index, i));

        if (!key)
            return false;
        if (key->translator || (!type_size(key->type) && !type_is_char_array(key->type)))
            return refuse(checker, key->place, "D_KEY_TYPE", "%s%s cannot be a key",
                          key->translator ? "a translated " : "", key->type->name);
        node_with(checker, node, key);
    }
    return true;
}

static const struct type *first_type(struct checker *checker, const struct node *key)
{
    return type_is_char_array(key->type) ? type_string(checker->types) : key->type;
}

static const struct type *widened(struct checker *checker, const struct type *type,
                                  const struct node *key)
{
    if (key->type->is_runtime_value)
        return checker_type(checker, 'l');
    if (type_size(type) == 8 ||
        (node_is_constant(key) &&
         node_integer(checker, type, key->value, key->place)->value == key->value))
        return type;
    if (type->is_signed == key->type->is_signed)
        return type_size(key->type) > type_size(type) ? key->type : type;
    if (type->is_signed && type_size(key->type) < type_size(type))
        return type;
    return type_size(key->type) == 8 ? key->type : checker_type(checker, 'l');
}

/* With a NULL label this is the first use, which gives the types. */
bool check_key_types(struct checker *checker, struct node *node, struct type_list *keys,
                     const char *label, bool is_declared)
{
    const struct nodes *given = &node->operands;

    for (size_t i = 0; !label && i < given->count; i++)
        vector_push_in(checker->arena, keys, first_type(checker, given->items[i]));
    if (given->count != keys->count)
        return refuse(checker, node->place, "D_PROTO_LEN",
                      "%s has %zu key%s elsewhere, and %zu here", label, keys->count,
                      plural(keys->count), given->count);
    for (size_t i = 0; label && i < given->count; i++) {
        const struct node *key = given->items[i];

        if (!convert_is_implicit(key, keys->items[i]))
            return refuse(checker, key->place, "D_PROTO_ARG",
                          "key #%zu of %s is %s elsewhere, and %s here", i + 1, label,
                          keys->items[i]->name, key->type->name);
        if (!is_declared && keys->items[i]->kind == TYPE_INTEGER)
            keys->items[i] = widened(checker, keys->items[i], key);
    }
    vector_push_in(checker->arena, &checker->keyed_uses, (struct keyed_use){node, keys});
    return true;
}

void check_settle_keys(struct checker *checker)
{
    vector_for_each(use, &checker->keyed_uses) {
        struct node **keys = use->node->operands.items;

        for (size_t i = 0; i < use->keys->count; i++)
            keys[i] = convert(checker, keys[i], use->keys->items[i]);
    }
}
