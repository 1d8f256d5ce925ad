/* What each action demands of its arguments, beyond its signature. */
#include "dlang/check.h"
#include "dlang/limit.h"

static const struct aggregation_action {
    enum builtin_id id;
    const char *wrong_tag;
    const char *undefined_tag;
} aggregation_actions[] = {
    {BUILTIN_CLEAR, "D_CLEAR_AGGARG", "D_CLEAR_AGGBAD"},
    {BUILTIN_DENORMALIZE, "D_NORMALIZE_AGGARG", "D_NORMALIZE_AGGBAD"},
    {BUILTIN_NORMALIZE, "D_NORMALIZE_AGGARG", "D_NORMALIZE_AGGBAD"},
    {BUILTIN_PRINTA, "D_PRINTA_AGGARG", "D_PRINTA_AGGBAD"},
    {BUILTIN_TRUNC, "D_TRUNC_AGGARG", "D_TRUNC_AGGBAD"},
};

static const struct aggregation_action *find_aggregation_action(enum builtin_id id)
{
    for (size_t i = 0; i < COUNT_OF(aggregation_actions); i++) {
        if (aggregation_actions[i].id == id)
            return &aggregation_actions[i];
    }
    return NULL;
}

static size_t aggregation_count(const struct node *call)
{
    return call->builtin == BUILTIN_PRINTA ? call->operands.count : 1;
}

static bool check_on_aggregations(struct checker *checker, struct node *call, const char *tag)
{
    if (call->builtin == BUILTIN_PRINTA && node_operand(call, 0)->type->kind == TYPE_STRING) {
        if (call->operands.count == 1)
            return refuse(checker, call->place, "D_PRINTA_PROTO",
                          "printa() needs an aggregation after its format");
        if (!check_format(checker, call))
            return false;
    }
    for (size_t i = 0; i < aggregation_count(call); i++) {
        const struct node *operand = node_operand(call, i);

        if (operand->kind != NODE_AGGREGATION || operand->value)
            return refuse(checker, operand->place, tag,
                          "%s() needs a whole aggregation here, such as @name", call->string);
    }
    vector_push_in(checker->arena, &checker->aggregation_actions, call);
    return true;
}

bool check_aggregation_actions(struct checker *checker)
{
    vector_for_each(each, &checker->aggregation_actions) {
        const struct node *call = *each;

        for (size_t i = 0; i < aggregation_count(call); i++) {
            const struct node *operand = node_operand(call, i);

            if (!operand->aggregation->value_type)
                return refuse(checker, operand->place,
                              find_aggregation_action(call->builtin)->undefined_tag,
                              "nothing is ever assigned to @%s", operand->aggregation->name);
        }
        if (call->builtin == BUILTIN_PRINTA && !check_printa(checker, call))
            return false;
    }
    return true;
}

static bool check_shown_value(struct checker *checker, struct node *call)
{
    struct node *value = node_operand(call, 0);
    bool is_trace = call->builtin == BUILTIN_TRACE;

    if (value->kind == NODE_AGGREGATION)
        return refuse(checker, value->place, is_trace ? "D_TRACE_AGG" : "D_PRINT_AGG",
                      "an aggregation is shown by printa(), and not by %s()", call->string);
    if (value->translator)
        return refuse(checker, value->place, "D_TRACE_DYN",
                      "a translated pointer has no value: trace a member, or print() it all");
    if (type_is_char_array(value->type) && !value->type->count)
        call->operands.items[0] = convert(checker, value, type_string(checker->types));
    else if (!type_size(value->type))
        return refuse(checker, value->place, is_trace ? "D_TRACE_VOID" : "D_PRINT_VOID",
                      "%s() has nothing to show: this is of type %s", call->string,
                      value->type->name);
    return true;
}

static bool check_print(struct checker *checker, struct node *call)
{
    struct node **value = &call->operands.items[0];
    const struct type *type = (*value)->type;

    if (node_is_constant(*value))
        return refuse_argument(checker, "print()", 0, "a pointer or a variable", *value);
    if (type->kind != TYPE_POINTER)
        return check_shown_value(checker, call);
    if (!type_size(type->target))
        return refuse(checker, (*value)->place, "D_PRINT_SIZE",
                      "print() needs to know what a %s points to: cast it", type->name);
    call->constants[0] = !(*value)->translator;
    *value =
        (*value)->translator ? expand_whole(checker, *value) : node_dereference(checker, *value);
    return *value != NULL;
}

static bool check_tracemem(struct checker *checker, struct node *call)
{
    struct node **operands = call->operands.items;
    const struct type *pointer = checker_type(checker, 'p');
    const struct node *size = operands[1];

    if (!convert_is_explicit(operands[0], pointer) || operands[0]->kind == NODE_STRING)
        return refuse(checker, operands[0]->place, "D_TRACEMEM_ADDR",
                      "tracemem() needs an address, and not %s", operands[0]->type->name);
    if (!node_is_constant(size) || size->value <= 0 || size->value > LIMIT_TYPE_BYTES)
        return refuse(checker, size->place, "D_TRACEMEM_SIZE",
                      "the size for tracemem() must be a positive integer constant, up to %d MiB",
                      LIMIT_TYPE_BYTES >> 20);
    operands[0] = convert_decay(checker, operands[0]);
    operands[0] = convert(checker, operands[0],
                          convert_userland(checker, pointer, operands[0]->type->is_userland));
    call->constants[0] = size->value;
    operands[1] = vector_last(&call->operands);
    call->operands.count--;
    return true;
}

bool check_action(struct checker *checker, struct node *call)
{
    const struct aggregation_action *row = find_aggregation_action(call->builtin);

    if (row)
        return check_on_aggregations(checker, call, row->wrong_tag);
    switch (call->builtin) {
    case BUILTIN_FREOPEN:
    case BUILTIN_PRINTF:
    case BUILTIN_SYSTEM:
        return check_printf(checker, call);
    case BUILTIN_TRACE:
        return check_shown_value(checker, call);
    case BUILTIN_PRINT:
        return check_print(checker, call);
    case BUILTIN_TRACEMEM:
        return check_tracemem(checker, call);
    default:
        return true;
    }
}
