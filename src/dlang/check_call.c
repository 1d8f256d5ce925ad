/* Calls: one check of the arguments against a signature, for every kind of function. */
#include <string.h>

#include "dlang/check.h"

enum {
    DEEPEST_STACK = 1 << 16,
};

bool refuse_argument(struct checker *checker, const char *name, size_t index, const char *wanted,
                     const struct node *argument)
{
    place_error(argument->place, checker->error, "D_PROTO_ARG",
                "argument #%zu of %s must be %s, and not %s%s", index + 1, name, wanted,
                argument->translator ? "a translated " : "", argument->type->name);
    if (string_equals(wanted, "string") && argument->kind == NODE_ARGUMENT)
        error_fix(checker->error, "to read a string from the process, use copyinstr()");
    return false;
}

static bool check_count(struct checker *checker, const char *name, struct place place, size_t count,
                        size_t least, size_t most)
{
    size_t limit = count < least ? least : most;

    if (count >= least && count <= most)
        return true;
    return refuse(checker, place, "D_PROTO_LEN", "%s takes %s%zu argument%s, and not %zu", name,
                  least == most   ? ""
                  : count < least ? "at least "
                                  : "at most ",
                  limit, plural(limit), count);
}

static bool check_arguments(struct checker *checker, const struct syntax *syntax, size_t first,
                            struct node *call)
{
    for (size_t i = first; i < syntax->operands.count; i++) {
        struct node *argument = check_value(checker, syntax_operand(syntax, i));

        if (!argument)
            return false;
        node_with(checker, call, argument);
    }
    return true;
}

static bool fits(const struct node *argument, char letter, const struct type *type)
{
    const struct type *given = argument->type;

    if (letter == 'u')
        return !argument->translator &&
               (type_is_scalar(given) ||
                (given->kind == TYPE_ARRAY && node_is_in_user_memory(argument)));
    if (letter == '6' && given->kind == TYPE_POINTER && given->target->kind == TYPE_INTEGER &&
        type_size(given->target) > 1)
        return false;
    return convert_is_implicit(argument, type);
}

static bool pass(struct checker *checker, const char *name, struct node *call, size_t index,
                 char letter, const struct type *type)
{
    struct node *argument = node_operand(call, index);

    if (!fits(argument, letter, type))
        return refuse_argument(checker, name, index,
                               letter == '6' ? "struct in6_addr *" : type->name, argument);
    if (type->kind == TYPE_POINTER) {
        argument = convert_decay(checker, argument);
        type = convert_userland(checker, type, argument->type->is_userland);
    }
    call->operands.items[index] = convert(checker, argument, type);
    return true;
}

static bool check_signature(struct checker *checker, const struct signature *signature,
                            struct node *call)
{
    const char *name = arena_format(checker->arena, "%s()", signature->name);
    const char *letters = signature->parameters;
    size_t least = strcspn(letters, "|.");
    size_t most = strchr(letters, '.') ? SIZE_MAX : strlen(letters) - (letters[least] == '|');

    if (!check_count(checker, name, call->place, call->operands.count, least, most))
        return false;
    for (size_t i = 0; i < call->operands.count; i++) {
        char letter = letters[i < least || most == SIZE_MAX ? MIN(i, least) : i + 1];

        if (letter != '*' && letter != '.' &&
            !pass(checker, name, call, i, letter, checker_type(checker, letter)))
            return false;
    }
    return true;
}

static bool check_stack(struct checker *checker, struct node *call)
{
    const struct node *frames = call->operands.count > 0 ? node_operand(call, 0) : NULL;
    const struct node *room = call->operands.count > 1 ? node_operand(call, 1) : NULL;

    if (frames && (!node_is_constant(frames) || frames->value <= 0))
        return refuse(checker, frames->place,
                      call->builtin == BUILTIN_STACK ? "D_STACK_SIZE" : "D_USTACK_FRAMES",
                      "the number of frames must be a positive integer constant");
    if (room && (!node_is_constant(room) || room->value < 0))
        return refuse(checker, room->place, "D_USTACK_STRSIZE",
                      "the room for names must be an integer constant that is not negative");
    call->constants[0] = frames ? MIN(frames->value, DEEPEST_STACK) : 0;
    call->operands.count = 0;
    return true;
}

static bool check_strictness(struct checker *checker, struct node *call)
{
    const struct node *strict = call->operands.count > 1 ? node_operand(call, 1) : NULL;

    if (strict && !node_is_constant(strict))
        return refuse_argument(checker, "inet_ntoa6()", 1, "an integer constant", strict);
    call->constants[0] = strict && strict->value;
    call->operands.count = 1;
    return true;
}

static struct node *call_built_in(struct checker *checker, const struct signature *signature,
                                  const struct syntax *syntax)
{
    struct node *call = node_call(checker, signature->id, syntax->place);

    call->string = signature->name;
    if (!check_arguments(checker, syntax, 0, call))
        return NULL;
    /* An int that is used as an address was meant to hold all of it. */
    if (call->operands.count > 0 &&
        (call->builtin == BUILTIN_COPYIN || call->builtin == BUILTIN_COPYINSTR))
        check_widen(checker, node_operand(call, 0));
    if (!check_signature(checker, signature, call))
        return NULL;
    if (signature->flags & SIGNATURE_DESTRUCTIVE)
        check_note_destructive(checker, call->place);
    checker->script->uses_user_stacks |= call->builtin == BUILTIN_USTACK;
    if (call->builtin == BUILTIN_STACK || call->builtin == BUILTIN_USTACK)
        return check_stack(checker, call) ? call : NULL;
    if (call->builtin == BUILTIN_TEXTOF)
        return check_text_of(checker, node_operand(call, 0));
    if (call->builtin == BUILTIN_INET_NTOA6)
        return check_strictness(checker, call) ? call : NULL;
    return call;
}

static struct node *call_extra(struct checker *checker, const struct extra_subroutine *extra,
                               const struct syntax *syntax)
{
    struct node *call = node_call(checker, BUILTIN_EXTRA, syntax->place);

    call->string = extra->name;
    if (!check_arguments(checker, syntax, 0, call) ||
        !check_count(checker, extra->name, call->place, call->operands.count, extra->argument_count,
                     extra->argument_count))
        return NULL;
    for (size_t i = 0; i < call->operands.count; i++) {
        enum type_kind kind = node_operand(call, i)->type->kind;

        if (kind != TYPE_STACK && kind != TYPE_USTACK &&
            !pass(checker, extra->name, call, i, 'u', checker_type(checker, 'q')))
            return NULL;
    }
    return call;
}

/* Of an inline array, which may be written with either kind of bracket, or of a routine. */
struct node *check_symbol_call(struct checker *checker, const struct symbol *symbol,
                               const struct syntax *syntax, size_t first_argument)
{
    const char *name = symbol->declarator->name;
    const struct type_list *parameters = &symbol->parameters;
    struct node *call = node_call(checker, BUILTIN_EXTRA, syntax->place);

    call->string = name;
    if (!check_arguments(checker, syntax, first_argument, call) ||
        !check_count(checker, name, call->place, call->operands.count, parameters->count,
                     parameters->count))
        return NULL;
    for (size_t i = 0; i < parameters->count; i++) {
        if (!pass(checker, name, call, i, 0, parameters->items[i]))
            return NULL;
    }
    if (symbol->kind == SYMBOL_INLINE)
        return expand_inline(checker, symbol, &call->operands, syntax->place);
    if (symbol->type->kind != TYPE_STRING)
        return convert(checker, call, symbol->type);
    call->type = symbol->type; /* so the routine is told where to put it */
    return call;
}

struct node *check_call(struct checker *checker, const struct syntax *syntax)
{
    const struct environment *environment = checker->types->environment;
    const struct signature *signature = signature_find(syntax->text);
    struct symbol *symbol = NULL;

    if (signature && signature->class != CLASS_VARIABLE)
        return call_built_in(checker, signature, syntax);
    for (size_t i = 0; i < environment->subroutine_count; i++) {
        if (string_equals(environment->subroutines[i].name, syntax->text))
            return call_extra(checker, &environment->subroutines[i], syntax);
    }
    if (!symbol_find(checker, syntax->text, &symbol))
        return NULL;
    if (symbol && (symbol->kind == SYMBOL_ROUTINE ||
                   (symbol->kind == SYMBOL_INLINE && symbol->parameters.count)))
        return check_symbol_call(checker, symbol, syntax, 0);
    if (symbol || signature)
        return refuse(checker, syntax->place, "D_FUNC_IDKIND",
                      "%s is not a function that a script can call", syntax->text);
    refuse_unknown(checker, syntax->place, syntax->text, true);
    return NULL;
}
