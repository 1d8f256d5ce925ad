/*
 * Describes a program's functions in BTF. The verifier checks a global function against its
 * signature alone, in which only the size of what a pointer points to matters.
 */
#include <bpf/btf.h>

#include "codegen/program.h"

static int add_pointer_to_bytes(struct btf *btf, int byte, int integer, uint32_t size)
{
    return btf__add_ptr(btf, btf__add_array(btf, integer, byte, size));
}

static int add_function(struct program *p, struct btf *btf, int byte, int integer,
                        const struct function *function)
{
    static const char *const names[] = {"a", "b", "c", "d", "e"};
    const struct signature *signature = &function->signature;
    int types[COUNT_OF(names)];

    for (unsigned i = 0; i < signature->count; i++) {
        int64_t size = signature->parameters[i];

        if (size == SIGNATURE_WORKSPACE)
            size = p->generator->space.size;
        types[i] =
            size == SIGNATURE_INTEGER ? integer : add_pointer_to_bytes(btf, byte, integer, size);
    }

    int prototype = btf__add_func_proto(btf, integer);

    for (unsigned i = 0; i < signature->count; i++)
        if (btf__add_func_param(btf, names[i], types[i]) < 0)
            return -1;
    return btf__add_func(btf, function->name,
                         function->is_global ? BTF_FUNC_GLOBAL : BTF_FUNC_STATIC, prototype);
}

static int compare_positions(const void *left, const void *right)
{
    const struct bpf_func_info *a = left;
    const struct bpf_func_info *b = right;

    return ORDER(a->insn_off, b->insn_off);
}

bool function_types_describe(struct program *p, struct program_code *out)
{
    out->btf = btf__new_empty();
    if (!out->btf)
        return error_set_errno(p->error, "failed to describe a program's functions");

    int byte = btf__add_int(out->btf, "byte", 1, 0);
    int integer = btf__add_int(out->btf, "word", 8, 0);

    vector_for_each(function, &p->functions) {
        int64_t position = p->e.labels.items[function->label.number].position;

        if (position < 0) /* nothing calls it, so it was never generated */
            continue;

        int type = add_function(p, out->btf, byte, integer, function);

        if (type < 0)
            return error_set_errno(p->error, "failed to describe the function %s", function->name);
        vector_push(&out->functions, (struct bpf_func_info){position, type});
    }
    vector_sort(&out->functions, compare_positions);
    return true;
}
