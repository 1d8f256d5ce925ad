/* Matches the conversions of a format with printf's values, or with an aggregation's keys. */
#include <string.h>

#include "dlang/check.h"
#include "dlang/format.h"

#define KIND(kind) (1U << (kind))
#define SCALARS (KIND(TYPE_INTEGER) | KIND(TYPE_POINTER))

static const struct conversion_row {
    const char *letters;
    unsigned kinds;
    const char *wanted;
} conversions[] = {
    {"dioupxX", SCALARS, "an integer or a pointer"},
    {"cCPTY", KIND(TYPE_INTEGER), "an integer"},
    {"eEfgG", KIND(TYPE_FLOAT), "a floating-point number"},
    {"sSI", KIND(TYPE_STRING), "a string"},
    {"k", KIND(TYPE_STACK) | KIND(TYPE_USTACK), "a stack"},
    {"a", SCALARS | KIND(TYPE_SYM) | KIND(TYPE_MOD), "a kernel address"},
    {"A", SCALARS | KIND(TYPE_USYM) | KIND(TYPE_UMOD) | KIND(TYPE_UADDR), "a user address"},
};

/* The values that a format consumes, in order. */
struct supply {
    const struct node *call;
    const char *noun;
    struct nodes *values;         /* of printf */
    const struct type_list *keys; /* of printa */
    size_t count;
    size_t next;
};

bool check_format(struct checker *checker, struct node *call)
{
    struct nodes *operands = &call->operands;
    const struct node *text = operands->items[0];

    if (text->kind != NODE_STRING)
        return refuse(checker, text->place, "D_PRINTF_ARG_FMT",
                      "the format of %s() must be a string constant", call->string);
    if (!text->string[0] && call->builtin != BUILTIN_FREOPEN)
        return refuse(checker, text->place, "D_PRINTF_FMT_EMPTY", "the format of %s() is empty",
                      call->string);
    call->format = format_parse(checker->arena, text->string, checker->error);
    operands->items++;
    operands->count--;
    operands->capacity--;
    return call->format || place_mark(text->place, checker->error);
}

static const struct type *next_type(const struct supply *supply)
{
    return supply->values ? supply->values->items[supply->next]->type
                          : supply->keys->items[supply->next];
}

static struct place next_place(const struct supply *supply)
{
    return supply->values ? supply->values->items[supply->next]->place : supply->call->place;
}

static bool take_star(struct checker *checker, struct supply *supply, size_t number)
{
    if (supply->next == supply->count)
        return refuse(checker, supply->call->place, "D_PRINTF_DYN_PROTO",
                      "conversion #%zu of %s() has no %s for its *", number, supply->call->string,
                      supply->noun);
    if (next_type(supply)->kind != TYPE_INTEGER)
        return refuse(checker, next_place(supply), "D_PRINTF_DYN_TYPE",
                      "the * in conversion #%zu needs an integer, and not %s", number,
                      next_type(supply)->name);
    supply->next++;
    return true;
}

/* Gives a value of printf the type that the consumer expects for the conversion. */
static struct node *adapt(struct checker *checker, const struct format_piece *piece,
                          struct node *value)
{
    if (value->translator)
        return value;
    if (!strchr("sS", piece->conversion))
        value = check_value_as(
            checker, value, strchr("eEfgG", piece->conversion) ? VALUE_AS_REAL : VALUE_AS_NUMBER);
    else if (value->kind == NODE_CALL && string_equals(value->string, "value_number"))
        return check_text_of(checker, value);
    if (strchr("sS", piece->conversion) && !piece->is_wide && convert_is_text(value->type))
        return convert(checker, value, type_string(checker->types));
    if (piece->conversion == 'A' && type_is_scalar(value->type))
        return node_with(checker, node_call(checker, BUILTIN_UADDR, value->place),
                         convert(checker, value, checker_type(checker, 'u')));
    if (piece->conversion == 'p' && value->type->kind == TYPE_ARRAY)
        return convert_decay(checker, value);
    return value;
}

static const struct conversion_row *row_for(char conversion)
{
    size_t i = 0;

    while (i < COUNT_OF(conversions) - 1 && !strchr(conversions[i].letters, conversion))
        i++;
    return &conversions[i];
}

static bool take_value(struct checker *checker, struct supply *supply,
                       const struct format_piece *piece, size_t number)
{
    const struct conversion_row *row = row_for(piece->conversion);
    bool is_untranslated = false;

    if (supply->next == supply->count)
        return refuse(checker, supply->call->place, "D_PRINTF_ARG_PROTO",
                      "conversion #%zu (%%%c) of %s() has no %s", number, piece->conversion,
                      supply->call->string, supply->noun);
    if (supply->values) {
        struct node **value = &supply->values->items[supply->next];

        *value = adapt(checker, piece, *value);
        is_untranslated = (*value)->translator;
    }

    const struct type *type = next_type(supply);
    bool is_wide_string = piece->is_wide && piece->conversion == 's' && type->kind == TYPE_ARRAY;

    if (is_untranslated || !(row->kinds & KIND(type->kind) || is_wide_string)) {
        place_error(next_place(supply), checker->error, "D_PRINTF_ARG_TYPE",
                    "conversion #%zu (%%%c) of %s() needs %s, and not %s%s", number,
                    piece->conversion, supply->call->string, row->wanted,
                    is_untranslated ? "a translated " : "", type->name);
        if (type->is_runtime_value)
            return advise(checker, "print it with %%s, or cast it to long where it is kept");
        if (piece->conversion == 's' && type_is_scalar(type))
            return advise(checker,
                          "read the string with copyinstr(), or the kernel's with stringof()");
        return false;
    }
    supply->next++;
    return true;
}

static bool take_aggregate(struct checker *checker, const struct supply *supply,
                           const struct format_piece *piece, size_t number)
{
    if (supply->values)
        return refuse(checker, supply->call->place, "D_PRINTF_AGG_CONV",
                      "%%@ is for printa(), and not for %s()", supply->call->string);
    if (row_for(piece->conversion)->kinds & KIND(TYPE_INTEGER))
        return true;
    return refuse(checker, supply->call->place, "D_PRINTF_ARG_TYPE",
                  "conversion #%zu (%%@%c) cannot show an aggregation's value, which is an integer",
                  number, piece->conversion);
}

static bool match(struct checker *checker, struct supply *supply)
{
    size_t number = 0;

    vector_for_each(piece, supply->call->format) {
        number++;
        if ((piece->flags & FORMAT_STAR_WIDTH) && !take_star(checker, supply, number))
            return false;
        if ((piece->flags & FORMAT_STAR_PRECISION) && !take_star(checker, supply, number))
            return false;
        if (piece->conversion &&
            !(piece->flags & FORMAT_AGGREGATION ? take_aggregate(checker, supply, piece, number)
                                                : take_value(checker, supply, piece, number)))
            return false;
    }
    return true;
}

bool check_printf(struct checker *checker, struct node *call)
{
    if (!check_format(checker, call))
        return false;

    struct supply supply = {call, "value", &call->operands, .count = call->operands.count};

    if (!match(checker, &supply))
        return false;
    if (supply.next == supply.count)
        return true;
    return refuse(checker, next_place(&supply), "D_PRINTF_ARG_EXTRA",
                  "the format of %s() has no conversion for this value", call->string);
}

static bool check_same_keys(struct checker *checker, const struct aggregation *first,
                            const struct node *operand)
{
    const struct aggregation *other = operand->aggregation;

    if (first->keys.count != other->keys.count)
        return refuse(checker, operand->place, "D_PRINTA_AGGKEY",
                      "@%s and @%s cannot be printed together: they have %zu and %zu keys",
                      first->name, other->name, first->keys.count, other->keys.count);
    for (size_t i = 0; i < first->keys.count; i++) {
        const struct type *left = first->keys.items[i];
        const struct type *right = other->keys.items[i];

        if (left->kind == TYPE_INTEGER ? right->kind != TYPE_INTEGER : !type_equal(left, right))
            return refuse(checker, operand->place, "D_PRINTA_AGGPROTO",
                          "@%s and @%s cannot be printed together: key #%zu is %s and %s",
                          first->name, other->name, i + 1, left->name, right->name);
    }
    return true;
}

bool check_printa(struct checker *checker, const struct node *call)
{
    const struct aggregation *first = node_operand(call, 0)->aggregation;
    struct supply supply = {call, "key", .keys = &first->keys, .count = first->keys.count};

    vector_for_each(operand, &call->operands) {
        if (!check_same_keys(checker, first, *operand))
            return false;
    }
    return !call->format || match(checker, &supply);
}
