/* From the syntax of a type to the type. */
#include <string.h>

#include "dlang/check.h"
#include "dlang/limit.h"

static const struct type *named_type(struct checker *checker, const struct specifiers *specifiers)
{
    const char *backquote = strrchr(specifiers->name, '`');
    const char *name = backquote ? backquote + 1 : specifiers->name;
    bool is_kernels = backquote && !string_starts_with(specifiers->name, "D`");
    const struct type *type = is_kernels ? type_in_kernel(checker->types, name) : NULL;
    struct symbol *symbol = table_get_string(&checker->scope->symbols, name);

    if (type)
        return type;
    if (!symbol) {
        type = type_predefined(checker->types, name);
        if (type)
            return type;
        if (!symbol_find(checker, name, &symbol))
            return NULL;
    }
    if (symbol && symbol->kind == SYMBOL_TYPE)
        return symbol->type;
    type = type_in_kernel(checker->types, name);
    if (type)
        return type;
    place_error(specifiers->place, checker->error, "D_SYNTAX", "there is no type %s", name);
    if (!checker->types->kernel)
        return advise(checker, "the kernel's own types need /sys/kernel/btf/vmlinux");
    return NULL;
}

static bool check_modifiers(struct checker *checker, const struct specifiers *specifiers)
{
    enum base_type base = specifiers->base;
    bool is_int = base == BASE_NONE || base == BASE_INT;
    bool has_sign = specifiers->is_signed || specifiers->is_unsigned;
    bool has_size = specifiers->shorts || specifiers->longs;
    struct place place = specifiers->place;

    if (base == BASE_CHAR && has_size)
        return refuse(checker, place, "D_DECL_CHARATTR", "a char cannot be short or long");
    if (base == BASE_VOID && (has_size || has_sign))
        return refuse(checker, place, "D_DECL_VOIDATTR", "void has no size and no sign");
    if (has_sign && !is_int && base != BASE_CHAR)
        return refuse(checker, place, "D_DECL_SIGNINT",
                      "only an integer can be signed or unsigned");
    if (has_size && !is_int && base != BASE_FLOAT && base != BASE_DOUBLE)
        return refuse(checker, place, "D_DECL_LONGINT", "only a number can be short or long");
    if ((specifiers->is_signed && specifiers->is_unsigned) || specifiers->shorts > 1 ||
        specifiers->longs > (is_int ? 2 : base == BASE_DOUBLE) ||
        (specifiers->shorts && (specifiers->longs || !is_int)))
        return refuse(checker, place, "D_UNKNOWN", "these words do not make a type together");
    return true;
}

static const struct type *base_type(struct checker *checker, const struct specifiers *specifiers)
{
    struct types *types = checker->types;
    bool is_signed = !specifiers->is_unsigned;
    const struct type *integer = type_integer(types,
                                              specifiers->longs    ? 8
                                              : specifiers->shorts ? 2
                                                                   : 4,
                                              is_signed);

    switch (specifiers->base) {
    case BASE_NONE:
    case BASE_INT:
        if (specifiers->longs < 2)
            return integer;
        return type_typedef(types, is_signed ? "long long" : "unsigned long long", integer);
    case BASE_VOID:
        return type_void(types);
    case BASE_BOOL:
        return type_predefined(types, "bool");
    case BASE_CHAR:
        return is_signed && !specifiers->is_signed ? type_char(types)
                                                   : type_integer(types, 1, is_signed);
    case BASE_FLOAT:
        return type_float(types, 4);
    case BASE_DOUBLE:
        return type_float(types, specifiers->longs ? 16 : 8);
    case BASE_STRING:
        return type_string(types);
    case BASE_NAME:
        return named_type(checker, specifiers);
    default:
        return check_tagged(checker, specifiers);
    }
}

const struct type *check_specifiers(struct checker *checker, struct specifiers *specifiers)
{
    unsigned round = checker->script->front_end->round;

    if (specifiers->resolved && specifiers->round == round)
        return specifiers->resolved;
    specifiers->round = round;

    const struct type *type =
        check_modifiers(checker, specifiers) ? base_type(checker, specifiers) : NULL;

    if (type && specifiers->is_const)
        type = type_const(checker->types, type);
    specifiers->resolved = type ? convert_userland(checker, type, specifiers->is_userland) : NULL;
    return specifiers->resolved;
}

bool check_object_type(struct checker *checker, const struct type *type, struct place place,
                       const char *name)
{
    if (type->kind == TYPE_VOID || type->kind == TYPE_FUNCTION)
        return refuse(checker, place, "D_DECL_VOIDOBJ", "%s cannot be of type %s", name,
                      type->name);
    if (type_is_record(type) && !type_size(type))
        return refuse(checker, place, "D_DECL_INCOMPLETE",
                      "%s is of type %s, which has not been defined", name, type->name);
    return true;
}

static const struct type *array_type(struct checker *checker, const struct type_syntax *syntax,
                                     const struct type *element)
{
    if (!check_object_type(checker, element, syntax->place, "an array's element"))
        return NULL;
    if (!type_size(element))
        return refuse(checker, syntax->place, "D_DECL_ARRNULL",
                      "only the first dimension of an array can be left out");
    if (!syntax->count)
        return type_array(checker->types, element, 0);

    const struct node *count = check_value(checker, syntax->count);

    if (!count)
        return NULL;
    if (!node_is_constant(count) || (count->value == 0 && !syntax->place.source->is_preprocessed) ||
        (count->value < 0 && count->type->is_signed))
        return refuse(checker, syntax->count->place, "D_DECL_ARRSUB",
                      "an array's size must be a positive integer constant");
    if ((uint64_t)count->value > LIMIT_TYPE_BYTES / type_size(element))
        return refuse(checker, syntax->count->place, "D_DECL_ARRBIG",
                      "this array is larger than the limit of %d MiB", LIMIT_TYPE_BYTES >> 20);
    return type_array(checker->types, element, count->value);
}

static const struct type *parameter_type(struct checker *checker, const struct type_syntax *list,
                                         const struct declarator *parameter)
{
    enum storage storage = parameter->type->specifiers->storage;

    if (storage > STORAGE_REGISTER)
        return refuse(checker, parameter->place, "D_DECL_PARMCLASS",
                      "a parameter or a key cannot have this storage class");
    if (parameter->type->derivation == DERIVE_ASSOCIATIVE)
        return refuse(checker, parameter->place, "D_DECL_PROTO_TYPE",
                      "a parameter or a key cannot be an associative array");

    const struct type *type = check_type(checker, parameter->type);

    if (!type)
        return NULL;
    if (list->derivation == DERIVE_ASSOCIATIVE && !type_size(type))
        return refuse(checker, parameter->place, "D_DECL_PROTO_TYPE", "a key cannot be of type %s",
                      type->name);
    if (type->kind == TYPE_VOID && (list->parameters.count > 1 || list->is_variadic))
        return refuse(checker, parameter->place, "D_DECL_PROTO_VOID",
                      "void must be the only parameter");
    if (type->kind == TYPE_VOID && parameter->name)
        return refuse(checker, parameter->place, "D_DECL_PROTO_NAME",
                      "a void parameter cannot have a name");
    return type;
}

bool check_parameters(struct checker *checker, const struct type_syntax *syntax,
                      struct type_list *out)
{
    if (syntax->derivation == DERIVE_ASSOCIATIVE && syntax->is_variadic)
        return refuse(checker, syntax->place, "D_DECL_PROTO_VARARGS",
                      "an associative array has a fixed number of keys");
    if (syntax->parameters.count > LIMIT_KEYS)
        return refuse(checker, syntax->place, "D_LIMIT", "this has more than %d keys or parameters",
                      LIMIT_KEYS);
    vector_for_each(parameter, &syntax->parameters) {
        const struct type *type = parameter_type(checker, syntax, parameter);

        if (!type)
            return false;
        if (type->kind != TYPE_VOID)
            vector_push_in(checker->arena, out, type);
    }
    return true;
}

const struct type *check_type(struct checker *checker, const struct type_syntax *syntax)
{
    if (syntax->derivation == DERIVE_NOTHING)
        return check_specifiers(checker, syntax->specifiers);

    const struct type *from = check_type(checker, syntax->from);
    struct type_list parameters = {0};

    if (!from)
        return NULL;
    switch (syntax->derivation) {
    case DERIVE_POINTER:
        return convert_userland(checker, type_pointer(checker->types, from),
                                syntax->specifiers->is_userland);
    case DERIVE_ARRAY:
        return array_type(checker, syntax, from);
    case DERIVE_FUNCTION:
        return check_parameters(checker, syntax, &parameters) ? type_function(checker->types, from)
                                                              : NULL;
    default:
        return refuse(checker, syntax->place, "D_DECL_DYNOBJ",
                      "only a variable or an inline can be an associative array");
    }
}
