/* Constructors for locations. */
#include "dlang/location.h"

#include <assert.h>
#include <linux/bpf.h>
#include <stdarg.h>

static const struct location *make(struct arena *arena, struct location location)
{
    return arena_copy(arena, &location, sizeof(location));
}

static const struct location *make_sized(struct arena *arena, enum location_kind kind,
                                         const struct location *operand, unsigned size,
                                         bool is_signed)
{
    return make(arena,
                (struct location){
                    .kind = kind, .size = size, .is_signed = is_signed, .operands = {operand}});
}

const struct location *location_constant(struct arena *arena, int64_t value)
{
    return make(arena, (struct location){.kind = LOCATION_CONSTANT, .value = value});
}

const struct location *location_context(struct arena *arena, unsigned offset)
{
    return make(arena, (struct location){.kind = LOCATION_CONTEXT, .value = offset});
}

const struct location *location_workspace(struct arena *arena, unsigned offset)
{
    return make(arena, (struct location){.kind = LOCATION_WORKSPACE, .value = offset});
}

const struct location *location_site_data(struct arena *arena)
{
    return make(arena, (struct location){.kind = LOCATION_SITE_DATA});
}

const struct location *location_current_task(struct arena *arena)
{
    return make(arena, (struct location){.kind = LOCATION_CURRENT_TASK});
}

const struct location *location_kernel(struct arena *arena, const struct location *base,
                                       int64_t offset, unsigned size, bool is_signed)
{
    return make_sized(arena, LOCATION_KERNEL, location_add(arena, base, offset), size, is_signed);
}

const struct location *location_user(struct arena *arena, const struct location *base,
                                     int64_t offset, unsigned size, bool is_signed)
{
    return make_sized(arena, LOCATION_USER, location_add(arena, base, offset), size, is_signed);
}

const struct location *location_field(struct arena *arena, const struct location *base,
                                      int64_t offset, unsigned size)
{
    return make(arena, (struct location){LOCATION_FIELD, offset, size, .operands = {base}});
}

const struct location *location_narrow(struct arena *arena, const struct location *value,
                                       unsigned size, bool is_signed)
{
    return size == 8 ? value : make_sized(arena, LOCATION_NARROW, value, size, is_signed);
}

const struct location *location_add(struct arena *arena, const struct location *base,
                                    int64_t offset)
{
    if (offset == 0)
        return base;
    return location_arithmetic(arena, base, BPF_ADD, location_constant(arena, offset));
}

const struct location *location_arithmetic(struct arena *arena, const struct location *left,
                                           unsigned bpf_operation, const struct location *right)
{
    return make(arena, (struct location){.kind = LOCATION_ARITHMETIC,
                                         .value = bpf_operation,
                                         .operands = {left, right}});
}

const struct location *location_test(struct arena *arena, const struct location *left,
                                     unsigned bpf_condition, const struct location *right)
{
    return make(arena, (struct location){.kind = LOCATION_TEST,
                                         .value = bpf_condition,
                                         .operands = {left, right}});
}

const struct location *location_choice(struct arena *arena, const struct location *condition,
                                       const struct location *then,
                                       const struct location *otherwise)
{
    return make(arena, (struct location){.kind = LOCATION_CHOICE,
                                         .operands = {condition, then, otherwise}});
}

const struct location *location_routine(struct arena *arena, const char *name, ...)
{
    struct location call = {.kind = LOCATION_ROUTINE, .routine = name};
    const struct location *operand;
    va_list operands;

    va_start(operands, name);
    for (size_t i = 0; (operand = va_arg(operands, const struct location *)); i++) {
        assert(i < LOCATION_MAX_OPERANDS);
        call.operands[i] = operand;
    }
    va_end(operands);
    return make(arena, call);
}
