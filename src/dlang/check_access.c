/* Reaching into things: [], ., ->, * and &. */
#include "dlang/check.h"

static struct node *dereference(struct checker *checker, struct node *pointer, struct place place)
{
    const struct type *type = pointer->type;

    if (pointer->translator && type->kind == TYPE_POINTER) {
        pointer->type = type->target;
        return pointer;
    }
    if (type->kind == TYPE_ARRAY || type->kind == TYPE_STRING)
        return node_dereference(checker, convert_decay(checker, pointer));
    if (type->kind != TYPE_POINTER)
        return refuse(checker, place, "D_DEREF_NONPTR", "%s is neither a pointer nor an array",
                      type->name);
    if (type->target->kind == TYPE_FUNCTION)
        return refuse(checker, place, "D_DEREF_FUNC", "a pointer to a function cannot be followed");
    if (type->target->kind == TYPE_VOID) {
        place_error(place, checker->error, "D_DEREF_VOID", "a void * cannot be followed");
        return advise(checker, "cast it to a pointer to what is there");
    }
    if (type_is_record(type->target) && !type_size(type->target))
        return refuse(checker, place, "D_OP_INCOMPLETE", "%s has not been defined",
                      type->target->name);
    return node_dereference(checker, pointer);
}

struct node *check_dereference(struct checker *checker, const struct syntax *syntax)
{
    struct node *pointer = check_value(checker, syntax_operand(syntax, 0));

    return pointer ? dereference(checker, pointer, syntax->place) : NULL;
}

static const struct node *outermost_object(const struct node *node)
{
    while (node->kind == NODE_MEMBER || node->kind == NODE_INDEX)
        node = node_operand(node, 0);
    return node;
}

static struct node *index_array(struct checker *checker, struct node *array, struct node *index)
{
    bool is_string = array->type->kind == TYPE_STRING;
    const struct type *element = is_string ? type_char(checker->types) : array->type->target;
    struct node *node =
        node_around(checker, NODE_INDEX,
                    convert_userland(checker, element, node_is_in_user_memory(array)), array);

    node->value = is_string ? type_size(array->type) : array->type->count;
    /* C code ends a struct with an array of one, and allocates more. */
    if (node->value == 1 && outermost_object(array)->kind == NODE_DEREFERENCE)
        node->value = 0;
    if (!node->value && outermost_object(array)->kind != NODE_DEREFERENCE)
        return refuse(checker, index->place, "D_ARR_BOUNDS", "this array has no elements");
    if (node->value && node_is_constant(index) && (uint64_t)index->value >= (uint64_t)node->value)
        return refuse(checker, index->place, "D_ARR_BOUNDS",
                      "the index %lld is outside the array, whose last is %lld",
                      (long long)index->value, (long long)node->value - 1);
    return node_with(checker, node, convert(checker, index, checker_type(checker, 'l')));
}

static struct node *index_value(struct checker *checker, const struct syntax *syntax)
{
    struct node *base = check_value(checker, syntax_operand(syntax, 0));
    struct node *index = base ? check_value(checker, syntax_operand(syntax, 1)) : NULL;

    if (!index)
        return NULL;
    if (base->kind == NODE_AGGREGATION) {
        base->value = 1; /* one entry of it, which no action takes */
        return base;
    }
    if (syntax->operands.count > 2)
        return refuse(checker, syntax->place, "D_ARR_BADREF",
                      "this is %s, and only an associative array takes several keys",
                      base->type->name);
    if (index->type->kind != TYPE_INTEGER || base->translator)
        return refuse(checker, syntax->place, "D_OP_INCOMPAT", "%s cannot be indexed by %s",
                      base->type->name, index->type->name);
    if (base->type->kind == TYPE_ARRAY || base->type->kind == TYPE_STRING)
        return index_array(checker, base, index);
    if (base->type->kind == TYPE_POINTER)
        base = fold_binary(checker, OPERATION_ADD, base->type, base,
                           check_scaled(checker, index, base->type), syntax->place);
    return dereference(checker, base, syntax->place);
}

struct node *check_index(struct checker *checker, const struct syntax *syntax)
{
    const struct syntax *base = syntax_operand(syntax, 0);
    struct symbol *symbol = NULL;

    if (base->kind != SYNTAX_NAME)
        return index_value(checker, syntax);

    const char *label = variable_label(checker->arena, base->scope, base->text);

    if (string_equals(label, "args"))
        return check_typed_argument(checker, syntax);
    if (string_equals(label, "uregs"))
        return check_register(checker, syntax);
    if (!check_is_bound(checker, base) && !symbol_find(checker, label, &symbol))
        return NULL;
    if (symbol && symbol->kind == SYMBOL_INLINE && symbol->parameters.count)
        return check_symbol_call(checker, symbol, syntax, 1);

    const struct mention *mention = table_get_string(&checker->scope->mentions, label);

    if (!symbol && mention && mention->is_assigned_with_keys && !mention->declaration &&
        !check_is_bound(checker, base)) {
        if (checker->presumes_arrays)
            return check_presumed_array(checker, syntax);
        checker->awaits_array = true;
    }
    if (!symbol || symbol->kind != SYMBOL_VARIABLE || !symbol->variable->keys.count)
        return index_value(checker, syntax);

    struct node *node = node_new(checker, NODE_VARIABLE, symbol->type, base->place);

    node->variable = symbol->variable;
    if (!check_key_values(checker, syntax, node) ||
        !check_key_types(checker, node, &symbol->variable->keys, label, symbol->declarator))
        return NULL;
    return node;
}

static void offer_members(const struct type *record, const char *name, struct nearest *nearest,
                          bool looks_inside)
{
    vector_for_each(member, type_members(record)) {
        if (member->name[0])
            nearest_offer(nearest, name, member->name, NULL);
        else if (looks_inside && type_is_anonymous_record(member))
            offer_members(member->type, name, nearest, false);
    }
}

static struct node *refuse_member(struct checker *checker, const struct syntax *syntax,
                                  const struct type *record)
{
    struct nearest *nearest = ARENA_NEW(checker->arena, struct nearest);
    struct text names = {0};

    place_error(syntax->place, checker->error, "D_TYPE_MEMBER", "%s has no member %s", record->name,
                syntax->text);
    offer_members(record, syntax->text, nearest, true);
    nearest_append(nearest, ", ", &names);
    if (names.length)
        error_fix(checker->error, "did you mean %s?", text_string(&names));
    text_close(&names);
    return NULL;
}

struct node *check_member(struct checker *checker, const struct syntax *syntax)
{
    struct node *base = check_expression(checker, syntax_operand(syntax, 0));
    bool is_arrow = syntax->kind == SYNTAX_ARROW;
    struct member member;

    if (!base)
        return NULL;

    bool is_pointer = base->type->kind == TYPE_POINTER || base->type->kind == TYPE_ARRAY;
    const struct type *record = is_arrow && is_pointer ? base->type->target : base->type;

    if (is_arrow && !is_pointer)
        return refuse(checker, syntax->place, "D_OP_PTR", "-> needs a pointer, and not %s",
                      base->type->name);
    if (!type_is_record(record))
        return refuse(checker, syntax->place, "D_OP_SOU", "%s needs a struct or union, and not %s",
                      is_arrow ? "->" : ".", record->name);
    if (is_arrow)
        base = dereference(checker, base, syntax->place);
    if (!base)
        return NULL;
    if (!type_find_member(record, syntax->text, &member))
        return refuse_member(checker, syntax, record);
    if (base->translator)
        return expand_member(checker, base, syntax->text, syntax->place);

    struct node *node =
        node_around(checker, NODE_MEMBER,
                    convert_userland(checker, member.type, node_is_in_user_memory(base)), base);

    node->member = member;
    return node;
}

struct node *check_address(struct checker *checker, const struct syntax *syntax)
{
    struct node *object = check_expression(checker, syntax_operand(syntax, 0));

    if (!object)
        return NULL;

    enum node_kind kind = object->kind;

    if (kind == NODE_VARIABLE || kind == NODE_AGGREGATION || kind == NODE_BUILTIN ||
        kind == NODE_ARGUMENT)
        return refuse(checker, syntax->place, "D_ADDROF_VAR", "a D variable has no address");
    if (kind != NODE_DEREFERENCE && kind != NODE_MEMBER && kind != NODE_INDEX)
        return refuse(checker, syntax->place, "D_ADDROF_LVAL", "this value has no address");
    if (node_is_bit_field(object))
        return refuse(checker, syntax->place, "D_ADDROF_BITFIELD", "a bit-field has no address");

    const struct type *type = convert_userland(checker, type_pointer(checker->types, object->type),
                                               node_is_in_user_memory(object));

    if (kind != NODE_DEREFERENCE)
        return node_around(checker, NODE_ADDRESS, type, object);

    struct node *pointer = node_operand(object, 0);

    return pointer->kind == NODE_INTEGER ? pointer : node_around(checker, NODE_CAST, type, pointer);
}
