/* Values that the environment describes: args[], uregs[] and the kernel's symbols. */
#include <string.h>

#include "abi/programs.h"
#include "dlang/check.h"
#include "dlang/parser.h"
#include "dlang/typed_argument.h"

enum {
    REGISTER_WORDS = 34, /* room for the struct pt_regs of any architecture that is supported */
};

/* BTF seldom describes the kernel's variables. Any other is an unsigned long. */
static const struct {
    const char *name;
    const char *type;
} known_symbols[] = {
    {"init_task", "struct task_struct"},
    {"init_mm", "struct mm_struct"},
    {"init_net", "struct net"},
    {"init_uts_ns", "struct uts_namespace"},
    {"linux_banner", "char []"},
    {"saved_command_line", "char *"},
    {"nr_cpu_ids", "unsigned int"},
    {"nr_threads", "int"},
    {"max_threads", "int"},
    {"cpu_khz", "unsigned int"},
};

static const struct type *type_named(struct checker *checker, const char *text)
{
    const struct type_syntax *syntax = parse_lone_type(checker->script, text, checker->error);
    struct scope *scope = checker->scope;

    checker->scope = &checker->script->front_end->shared;

    const struct type *type = syntax ? check_type(checker, syntax) : NULL;

    checker->scope = scope;
    return type;
}

static struct node *constant_index(struct checker *checker, const struct syntax *syntax)
{
    const char *name = syntax_operand(syntax, 0)->text;

    if (syntax->operands.count != 2)
        return refuse(checker, syntax->place, "D_PROTO_LEN", "%s[] takes one index", name);

    struct node *index = check_value(checker, syntax_operand(syntax, 1));

    if (!index || node_is_constant(index))
        return index;
    return refuse(checker, index->place, "D_PROTO_ARG",
                  "the index of %s[] must be an integer constant", name);
}

struct node *check_register(struct checker *checker, const struct syntax *syntax)
{
    const struct node *index = constant_index(checker, syntax);

    if (!index)
        return NULL;
    if ((uint64_t)index->value >= REGISTER_WORDS)
        return refuse(checker, index->place, "D_REGS_IDX", "there is no register %lld in uregs[]",
                      (long long)index->value);

    struct node *node = node_call(checker, BUILTIN_UREGS, syntax->place);

    node->constants[0] = node->value = index->value;
    return node;
}

static bool describe_argument(struct checker *checker, const struct node *index,
                              struct typed_argument *out)
{
    const struct environment *environment = checker->types->environment;
    struct error *error = checker->error;

    if (!checker->clause->descriptions.count)
        return refuse(checker, index->place, "D_ARGS_NONE",
                      "args[] has no meaning outside a clause");
    *error = (struct error){0};
    if ((uint64_t)index->value < PROBE_ARGUMENT_COUNT && environment->typed_argument &&
        environment->typed_argument(environment->context, checker->clause, index->value, out,
                                    error))
        return true;
    if (error->message[0]) {
        error->tag = error->tag ? error->tag : "D_ARGS_MULTI";
        return place_mark(index->place, error);
    }
    place_error(index->place, error, "D_ARGS_IDX", "%s has no args[%lld]",
                checker->clause->descriptions.items[0].text, (long long)index->value);
    return error_fix(error, "-lv lists a probe's typed arguments; arg0 and so on need no type");
}

static struct node *typed_value(struct checker *checker, const struct typed_argument *argument,
                                struct place place)
{
    const struct type *type = argument->type;
    struct node *node = node_new(checker, NODE_ARGUMENT, checker_type(checker, 'l'), place);

    type = type ? type : type_named(checker, argument->type_name);
    if (!type)
        return NULL;
    node->value = argument->source;
    checker->clause->used_arguments |= 1U << argument->source;
    if (type->kind == TYPE_STRING) {
        const struct type *pointer = type_pointer(checker->types, type_char(checker->types));

        node = convert(checker, node, convert_userland(checker, pointer, argument->in_user_memory));
    } else if (!type_is_scalar(type)) {
        return refuse(checker, place, "D_ARGS_TYPE",
                      "this argument is a %s, which cannot be read from a register", type->name);
    }
    return convert(checker, node, convert_userland(checker, type, argument->in_user_memory));
}

struct node *check_typed_argument(struct checker *checker, const struct syntax *syntax)
{
    const struct node *index = constant_index(checker, syntax);
    struct typed_argument argument = {0};

    if (!index || !describe_argument(checker, index, &argument))
        return NULL;

    struct node *node = typed_value(checker, &argument, syntax_operand(syntax, 0)->place);

    if (!node || !argument.translated_type_name)
        return node;

    const struct type *type = type_named(checker, argument.translated_type_name);

    if (!type)
        return NULL;
    if (!type_is_record(type->kind == TYPE_POINTER ? type->target : type) &&
        convert_is_explicit(node, type))
        return convert(checker, node, type);
    return type_equal(node->type, type) ? node : expand_xlate(checker, node, type, node->place);
}

struct node *check_result(struct checker *checker, struct place place)
{
    struct typed_argument argument = {0};

    if (!describe_argument(checker, node_integer(checker, checker_type(checker, 'i'), 1, place),
                           &argument))
        argument = (struct typed_argument){1, checker_type(checker, 'l')};
    return typed_value(checker, &argument, place);
}

static const struct type *symbol_type(struct checker *checker, const char *name)
{
    const struct symbol *declared = table_get_string(&checker->scope->symbols, name);

    if (declared && declared->kind == SYMBOL_EXTERN)
        return declared->type;

    const struct type *type = type_of_kernel_symbol(checker->types, name);

    for (size_t i = 0; !type && i < COUNT_OF(known_symbols); i++) {
        if (string_equals(known_symbols[i].name, name))
            return type_named(checker, known_symbols[i].type);
    }
    return type ? type : type_integer(checker->types, 8, false);
}

struct node *check_kernel_symbol(struct checker *checker, const char *name, const struct type *type,
                                 struct place place)
{
    const struct environment *environment = checker->types->environment;
    const char *backquote = strchr(name, '`');
    const char *bare = backquote ? backquote + 1 : name;
    const char *module =
        backquote > name ? arena_substring(checker->arena, name, backquote - name) : NULL;
    uint64_t address = 0;

    if (strchr(bare, '`'))
        return refuse(checker, place, "D_IDENT_UNDEF",
                      "%s: only the kernel's symbols can be named in a script", name);
    if ((!environment->kernel_symbol ||
         !environment->kernel_symbol(environment->context, module, bare, &address)) &&
        !checker->script->front_end->allows_unknown_symbols) {
        place_error(place, checker->error, "D_IDENT_UNDEF", "the kernel shows no symbol %s", name);
        return advise(checker, "/proc/kallsyms lists variables only with CONFIG_KALLSYMS_ALL");
    }
    type = type ? type : symbol_type(checker, bare);
    if (!type)
        return NULL;
    if (!checker->scope->is_library)
        checker->clause->stability = STABILITY_OF_KERNEL;
    return node_dereference(checker, node_integer(checker, type_pointer(checker->types, type),
                                                  (int64_t)address, place));
}
