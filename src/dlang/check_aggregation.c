/* @name[keys] = function(...), and the parameters of the quantizing functions. */
#include "dlang/check.h"

enum {
    LARGEST_PARAMETER = UINT16_MAX,
};

/* A constant parameter: what it is called, its range, and the tags of what can be wrong. */
struct parameter {
    const char *name;
    int64_t least, most;
    const char *type_tag, *range_tag, *match_tag;
    bool must_be_positive; /* to count as being of the right type, as DTrace has it */
};

static const struct parameter linear_parameters[] = {
    {"lower bound", INT32_MIN, INT32_MAX, "D_LQUANT_BASETYPE", "D_LQUANT_BASEVAL",
     "D_LQUANT_MATCHBASE"},
    {"upper bound", INT32_MIN, INT32_MAX, "D_LQUANT_LIMTYPE", "D_LQUANT_LIMVAL",
     "D_LQUANT_MATCHLIM"},
    {"step", 1, LARGEST_PARAMETER, "D_LQUANT_STEPTYPE", "D_LQUANT_STEPVAL", "D_LQUANT_MATCHSTEP",
     true},
};

static const struct parameter logarithmic_parameters[] = {
    {"factor", 2, LARGEST_PARAMETER, "D_LLQUANT_FACTORTYPE", "D_LLQUANT_FACTORVAL",
     "D_LLQUANT_MATCHFACTOR"},
    {"low magnitude", 0, LARGEST_PARAMETER, "D_LLQUANT_LMAGTYPE", "D_LLQUANT_LMAGVAL",
     "D_LLQUANT_MATCHLMAG"},
    {"high magnitude", 0, LARGEST_PARAMETER, "D_LLQUANT_HMAGTYPE", "D_LLQUANT_HMAGVAL",
     "D_LLQUANT_MATCHHMAG"},
    {"number of steps", 1, LARGEST_PARAMETER, "D_LLQUANT_STEPTYPE", "D_LLQUANT_STEPVAL",
     "D_LLQUANT_MATCHSTEPS", true},
};

/* Until it is assigned to, it has no value_type and is not in the script's list. */
static struct aggregation *find_or_add(struct checker *checker, const struct syntax *name)
{
    void **slot = table_put_string(&checker->script->front_end->aggregations, name->text);

    if (!*slot)
        *slot = arena_copy(checker->arena, &(struct aggregation){name->text, .place = name->place},
                           sizeof(struct aggregation));
    return *slot;
}

struct node *check_aggregation_name(struct checker *checker, const struct syntax *syntax)
{
    const struct type *type =
        type_typedef(checker->types, "aggregation", type_void(checker->types));
    struct node *node = node_new(checker, NODE_AGGREGATION, type, syntax->place);

    node->aggregation = find_or_add(checker, syntax);
    return node;
}

bool check_is_aggregating(const struct syntax *statement)
{
    if (statement->kind != SYNTAX_ASSIGN)
        return false;

    const struct syntax *target = syntax_operand(statement, 0);

    while (target->kind == SYNTAX_INDEX)
        target = syntax_operand(target, 0);
    return target->kind == SYNTAX_AGGREGATION;
}

static bool read_parameter(struct checker *checker, const struct node *call,
                           const struct parameter *parameters, size_t index, int64_t *values)
{
    const struct parameter *parameter = &parameters[index];
    const struct node *given = node_operand(call, index + 1);

    if (!node_is_constant(given) || (parameter->must_be_positive && given->value <= 0))
        return refuse(checker, given->place, parameter->type_tag,
                      "the %s of %s() must be %s integer constant", parameter->name, call->string,
                      parameter->must_be_positive ? "a positive" : "an");
    if (given->value < parameter->least || given->value > parameter->most)
        return refuse(checker, given->place, parameter->range_tag,
                      "the %s of %s() must be from %lld to %lld", parameter->name, call->string,
                      (long long)parameter->least, (long long)parameter->most);
    values[index] = given->value;
    return true;
}

static bool check_match(struct checker *checker, const struct node *call,
                        const struct parameter *parameter, int64_t before, int64_t now)
{
    if (before == now)
        return true;
    return refuse(checker, call->place, parameter->match_tag,
                  "the %s of this aggregation is %lld elsewhere, and %lld here", parameter->name,
                  (long long)before, (long long)now);
}

/* Leaves the value and the increment. */
static void drop_parameters(struct node *call, size_t count)
{
    bool has_increment = call->operands.count > count + 1;

    call->operands.items[1] = vector_last(&call->operands);
    call->operands.count = 1 + has_increment;
}

static bool check_linear(struct checker *checker, struct node *call,
                         struct aggregation *aggregation)
{
    const struct parameter *parameters = linear_parameters;
    int64_t values[] = {0, 0, 1};

    if (!read_parameter(checker, call, parameters, 0, values) ||
        !read_parameter(checker, call, parameters, 1, values))
        return false;
    if (values[1] <= values[0])
        return refuse(checker, call->place, "D_LQUANT_MISMATCH",
                      "the lower bound of lquantize() must be below the upper");
    if (call->operands.count > 3 && !read_parameter(checker, call, parameters, 2, values))
        return false;

    int64_t base = values[0];
    int64_t step = values[2];
    int64_t levels = (values[1] - base) / step;

    if (levels == 0)
        return refuse(checker, call->place, "D_LQUANT_STEPLARGE",
                      "the step of lquantize() is larger than its range");
    if (levels > LARGEST_PARAMETER)
        return refuse(checker, call->place, "D_LQUANT_STEPSMALL",
                      "the step of lquantize() makes more than %d buckets", LARGEST_PARAMETER);
    if (aggregation->value_type &&
        !(check_match(checker, call, &parameters[0], aggregation->linear.base, base) &&
          check_match(checker, call, &parameters[2], aggregation->linear.step, step) &&
          check_match(checker, call, &parameters[1], base + aggregation->linear.levels * step,
                      base + levels * step)))
        return false;
    aggregation->linear.base = (int32_t)base;
    aggregation->linear.step = step;
    aggregation->linear.levels = levels;
    drop_parameters(call, COUNT_OF(values));
    return true;
}

/* 0 if it does not fit in an int64_t. */
static int64_t power(int64_t base, int64_t exponent)
{
    int64_t result = 1;

    while (exponent-- > 0) {
        if (__builtin_mul_overflow(result, base, &result))
            return 0;
    }
    return result;
}

static bool check_magnitudes(struct checker *checker, const struct node *call,
                             const int64_t *values)
{
    int64_t factor = values[0];
    int64_t low = values[1];
    int64_t high = values[2];
    int64_t steps = values[3];

    if (high < low)
        return refuse(checker, call->place, "D_LLQUANT_HMAGVAL",
                      "the high magnitude of llquantize() is below the low one");
    if (!power(factor, high + 1))
        return refuse(checker, call->place, "D_LLQUANT_HMAGVAL",
                      "%lld to the power of %lld does not fit in 64 bits", (long long)factor,
                      (long long)high + 1);
    if (MAX(steps, factor) % MIN(steps, factor))
        return refuse(checker, call->place, "D_LLQUANT_STEPVAL",
                      "of the factor and the steps of llquantize(), one must divide the other");

    int64_t first_range = power(factor, MAX(low, 1) + 1);

    if (first_range % steps)
        return refuse(checker, call->place, "D_LLQUANT_STEPVAL",
                      "the steps of llquantize() must divide %lld", (long long)first_range);
    return true;
}

static bool check_logarithmic(struct checker *checker, struct node *call,
                              struct aggregation *aggregation)
{
    uint32_t *kept[] = {&aggregation->logarithmic.factor, &aggregation->logarithmic.low,
                        &aggregation->logarithmic.high, &aggregation->logarithmic.steps};
    int64_t values[COUNT_OF(kept)] = {0};

    for (size_t i = 0; i < COUNT_OF(kept); i++) {
        if (!read_parameter(checker, call, logarithmic_parameters, i, values))
            return false;
    }
    if (!check_magnitudes(checker, call, values))
        return false;
    for (size_t i = 0; i < COUNT_OF(kept); i++) {
        if (aggregation->value_type &&
            !check_match(checker, call, &logarithmic_parameters[i], *kept[i], values[i]))
            return false;
        *kept[i] = values[i];
    }
    drop_parameters(call, COUNT_OF(kept));
    return true;
}

static struct node *check_function(struct checker *checker, const struct syntax *syntax,
                                   struct aggregation *aggregation)
{
    struct node *call = check_expression(checker, syntax);

    if (!call)
        return NULL;
    if (call->kind != NODE_CALL || signature_of(call->builtin)->class != CLASS_AGGREGATING)
        return refuse(checker, call->place, "D_AGG_FUNC",
                      "an aggregation takes an aggregating function, such as count() or sum()");

    if (call->operands.count)
        call->operands.items[0] = check_value_as(checker, node_operand(call, 0), VALUE_AS_NUMBER);

    const struct node *value = call->operands.count ? node_operand(call, 0) : NULL;

    if (value && (!type_is_scalar(value->type) || value->translator))
        return refuse(checker, value->place, "D_AGG_SCALAR", "%s() takes an integer, and not %s",
                      call->string, value->type->name);
    if (aggregation->value_type && aggregation->function != call->builtin)
        return refuse(checker, call->place, "D_AGG_REDEF", "@%s is %s() elsewhere, and %s() here",
                      aggregation->name, builtin_name(aggregation->function), call->string);
    if (call->builtin == BUILTIN_LQUANTIZE)
        return check_linear(checker, call, aggregation) ? call : NULL;
    if (call->builtin == BUILTIN_LLQUANTIZE)
        return check_logarithmic(checker, call, aggregation) ? call : NULL;
    return call;
}

struct node *check_aggregate(struct checker *checker, const struct syntax *assignment)
{
    const struct syntax *target = syntax_operand(assignment, 0);
    const struct syntax *index = target->kind == SYNTAX_INDEX ? target : NULL;
    const struct syntax *name = index ? syntax_operand(index, 0) : target;

    if (name->kind != SYNTAX_AGGREGATION)
        return refuse(checker, target->place, "D_AGG_MDIM",
                      "an aggregation's keys go in one pair of brackets: @name[a, b]");

    struct aggregation *aggregation = find_or_add(checker, name);
    struct node *node = node_new(checker, NODE_AGGREGATE, type_void(checker->types), name->place);
    const struct type *value_type = checker_type(checker, 'l');
    const char *label =
        aggregation->value_type ? arena_format(checker->arena, "@%s", name->text) : NULL;

    if (!check_key_values(checker, index, node))
        return NULL;

    struct node *call = check_function(checker, syntax_operand(assignment, 1), aggregation);

    if (!call || !check_key_types(checker, node, &aggregation->keys, label, false))
        return NULL;
    if (!aggregation->value_type) {
        aggregation->function = call->builtin;
        aggregation->value_type = call->operands.count ? node_operand(call, 0)->type : value_type;
        aggregation->index = checker->script->aggregations.count;
        vector_push_in(checker->arena, &checker->script->aggregations, aggregation);
    }
    node->aggregation = aggregation;
    vector_for_each(argument, &call->operands)
        node_with(checker, node, convert(checker, *argument, value_type));
    return node;
}
