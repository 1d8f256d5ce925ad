/* Sends each kind of expression to its checker, and checks the simple kinds. */
#include <string.h>

#include "dlang/check.h"
#include "dlang/limit.h"

static struct node *check_integer(struct checker *checker, const struct syntax *syntax)
{
    const struct literal *literal = &syntax->literal;
    struct node *node =
        node_integer(checker, type_integer(checker->types, literal->size, literal->is_signed),
                     literal->value, syntax->place);

    node->is_literal = true;
    return node;
}

static struct node *check_string(struct checker *checker, const struct syntax *syntax)
{
    struct node *node = node_new(checker, NODE_STRING, type_string(checker->types), syntax->place);

    node->string = syntax->text;
    return node;
}

/* With several targets it is the current process if that is one, so that pid == $target works. */
static struct node *check_target(struct checker *checker, const struct syntax *syntax)
{
    const struct script_settings *settings = &checker->script->front_end->settings;
    const struct type *type = checker_type(checker, 'P');
    struct place place = syntax->place;

    if (settings->target_routine) {
        struct node *call = node_call(checker, BUILTIN_EXTRA, place);

        call->string = settings->target_routine;
        return convert(checker, call, type);
    }

    struct node *node = node_integer(checker, type, settings->targets[0], place);

    for (size_t i = 1; i < settings->target_count; i++) {
        struct node *test =
            fold_binary(checker, OPERATION_EQUAL, type, node_call(checker, BUILTIN_PID, place),
                        node_integer(checker, type, settings->targets[i], place), place);
        struct node *choice = node_around(checker, NODE_CONDITIONAL, type, test);

        node_with(checker, choice, node_integer(checker, type, settings->targets[i], place));
        node = node_with(checker, choice, node);
    }
    return node;
}

static struct node *check_comma(struct checker *checker, const struct syntax *syntax)
{
    struct node *node = node_new(checker, NODE_SEQUENCE, NULL, syntax->place);

    vector_for_each(each, &syntax->operands) {
        struct node *operand = check_value(checker, *each);

        if (!operand)
            return NULL;
        if (operand->translator || operand->kind == NODE_AGGREGATION)
            return refuse(checker, operand->place, "D_OP_DYN",
                          "this has no value that a comma could pass on");
        if (node_is_action(operand))
            return refuse(checker, operand->place, "D_OP_ACT",
                          "%s() is a statement: end it with ; and not with a comma",
                          operand->string);
        node_with(checker, node, operand)->type = operand->type;
    }
    return node;
}

static struct node *check_cast(struct checker *checker, const struct syntax *syntax)
{
    const struct type *type = check_type(checker, syntax->type);
    struct node *operand = type ? check_value(checker, syntax_operand(syntax, 0)) : NULL;

    if (!operand)
        return NULL;
    if (!convert_is_explicit(operand, type))
        return refuse(checker, syntax->place, "D_CAST_INVAL", "%s%s cannot be cast to %s",
                      operand->translator ? "a translated " : "", operand->type->name, type->name);
    if (type->kind == TYPE_INTEGER)
        operand = check_value_as(checker, operand, VALUE_AS_NUMBER);
    if (type_is_scalar(type))
        operand = convert_decay(checker, operand);
    if (type_is_bool(type))
        operand = convert(checker, operand, type);
    type = convert_userland(checker, type, operand->type->is_userland);
    if (operand->kind == NODE_INTEGER && type_is_scalar(type))
        return node_integer(checker, type, operand->value, syntax->place);
    if (!type_is_scalar(type))
        return convert(checker, operand, type);
    /* Even a cast that changes nothing cannot be assigned to. */
    return node_around(checker, NODE_CAST, type, operand);
}

static struct node *check_stringof(struct checker *checker, const struct syntax *syntax)
{
    struct node *operand = check_value(checker, syntax_operand(syntax, 0));

    if (!operand)
        return NULL;
    if (!convert_is_explicit(operand, type_string(checker->types)))
        return refuse(checker, syntax->place, "D_STRINGOF_TYPE",
                      "stringof takes an address, and not %s", operand->type->name);
    return convert(checker, operand, type_string(checker->types));
}

static struct node *check_sizeof(struct checker *checker, const struct syntax *syntax)
{
    const struct node *operand = NULL;
    const struct type *type;

    if (syntax->type) {
        type = check_type(checker, syntax->type);
    } else {
        operand = check_expression(checker, syntax_operand(syntax, 0));
        type = operand ? operand->type : NULL;
    }
    if (!type)
        return NULL;
    if (operand && node_is_bit_field(operand))
        return refuse(checker, syntax->place, "D_SIZEOF_BITFIELD",
                      "a bit-field has no size in bytes");
    if (!type_size(type))
        return refuse(checker, syntax->place, "D_SIZEOF_TYPE", "the size of %s is not known",
                      type->name);

    size_t size = type_size(type) - (type->kind == TYPE_STRING);

    if (operand && operand->kind == NODE_STRING)
        size = strlen(operand->string) + 1;
    return node_integer(checker, checker_type(checker, 'z'), (int64_t)size, syntax->place);
}

static struct node *check_alignof(struct checker *checker, const struct syntax *syntax)
{
    const struct type *type = check_type(checker, syntax->type);

    if (!type)
        return NULL;
    if (!type_size(type))
        return refuse(checker, syntax->place, "D_SIZEOF_TYPE", "the alignment of %s is not known",
                      type->name);
    return node_integer(checker, checker_type(checker, 'z'), type_alignment(type), syntax->place);
}

static struct node *check_offsetof(struct checker *checker, const struct syntax *syntax)
{
    const struct type *type = check_type(checker, syntax->type);
    struct member member;

    if (!type)
        return NULL;
    if (!type_is_record(type) || !type_size(type))
        return refuse(checker, syntax->place, "D_OFFSETOF_TYPE",
                      "offsetof needs a struct or union that is defined, and not %s", type->name);
    if (!type_find_member(type, syntax->text, &member))
        return refuse(checker, syntax->place, "D_UNKNOWN", "%s has no member %s", type->name,
                      syntax->text);
    if (member.bit_width)
        return refuse(checker, syntax->place, "D_OFFSETOF_BITFIELD",
                      "the bit-field %s has no offset in bytes", syntax->text);
    return node_integer(checker, checker_type(checker, 'z'), member.offset, syntax->place);
}

/* A type that cannot be found is an answer here, and not an error. */
static struct node *check_existence(struct checker *checker, const struct syntax *syntax)
{
    const struct type *type = check_type(checker, syntax->type);
    struct member member;
    bool exists =
        type && type_size(type) &&
        (syntax->kind == SYNTAX_HAS_TYPE || type_find_member(type, syntax->text, &member));

    return node_integer(checker, checker_type(checker, 'i'), exists, syntax->place);
}

static struct node *check_xlate(struct checker *checker, const struct syntax *syntax)
{
    const struct type *type = check_type(checker, syntax->type);
    struct node *input = type ? check_value(checker, syntax_operand(syntax, 0)) : NULL;

    return input ? expand_xlate(checker, input, type, syntax->place) : NULL;
}

static struct node *(*const checkers[])(struct checker *, const struct syntax *) = {
    [SYNTAX_INTEGER] = check_integer,
    [SYNTAX_STRING] = check_string,
    [SYNTAX_TARGET] = check_target,
    [SYNTAX_NAME] = check_name,
    [SYNTAX_AGGREGATION] = check_aggregation_name,
    [SYNTAX_CALL] = check_call,
    [SYNTAX_INDEX] = check_index,
    [SYNTAX_DOT] = check_member,
    [SYNTAX_ARROW] = check_member,
    [SYNTAX_UNARY] = check_unary,
    [SYNTAX_DEREFERENCE] = check_dereference,
    [SYNTAX_ADDRESS] = check_address,
    [SYNTAX_BINARY] = check_binary,
    [SYNTAX_CONDITIONAL] = check_conditional,
    [SYNTAX_COMMA] = check_comma,
    [SYNTAX_ASSIGN] = check_assignment,
    [SYNTAX_UPDATE] = check_update,
    [SYNTAX_PREFIX] = check_update,
    [SYNTAX_POSTFIX] = check_update,
    [SYNTAX_CAST] = check_cast,
    [SYNTAX_SIZEOF] = check_sizeof,
    [SYNTAX_STRINGOF] = check_stringof,
    [SYNTAX_OFFSETOF] = check_offsetof,
    [SYNTAX_HAS_MEMBER] = check_existence,
    [SYNTAX_HAS_TYPE] = check_existence,
    [SYNTAX_ALIGNOF] = check_alignof,
    [SYNTAX_XLATE] = check_xlate,
};

struct node *check_expression(struct checker *checker, const struct syntax *syntax)
{
    if (checker->depth >= LIMIT_HEIGHT)
        return refuse(checker, syntax->place, "D_LIMIT",
                      "this expression is deeper than the limit of %d operators", LIMIT_HEIGHT);
    if (++checker->expression_count > LIMIT_NODES)
        return refuse(
            checker, syntax->place, "D_LIMIT",
            "with its inlines expanded, the script has more than %d operators and operands",
            LIMIT_NODES);
    checker->depth++;

    struct node *node = check_is_runtime_value(checker, syntax)
                            ? check_runtime_value(checker, syntax)
                            : checkers[syntax->kind](checker, syntax);

    checker->depth--;
    return node;
}

/* A translated pointer has no value, and is left for the caller to refuse. */
struct node *check_value(struct checker *checker, const struct syntax *syntax)
{
    struct node *node = check_expression(checker, syntax);

    if (node && node->translator && node->type->kind != TYPE_POINTER)
        return expand_whole(checker, node);
    if (node && node->type->kind == TYPE_FUNCTION && node->kind == NODE_DEREFERENCE)
        return node_operand(node, 0);
    return node;
}

struct node *check_condition(struct checker *checker, const struct syntax *syntax, const char *tag,
                             const char *what)
{
    struct node *node = check_value_as(checker, check_value(checker, syntax), VALUE_AS_TRUTH);

    if (!node || (type_is_scalar(node->type) && !node->translator))
        return node;
    place_error(node->place, checker->error, tag,
                "%s must be an integer or a pointer, and not %s%s", what,
                node->translator ? "a translated " : "", node->type->name);
    if (node->type->kind == TYPE_STRING)
        return advise(checker, "compare the string with \"\" or with NULL");
    return NULL;
}
