/* The System V rules for passing parameters on x86-64. */
#include "arch/calling.h"

#include "base/macros.h"

enum {
    INTEGER_REGISTERS = 6,
    FLOAT_REGISTERS = 8,
};

void call_value_add(struct call_value *value, enum call_class class, uint64_t offset, uint64_t size)
{
    if (size == 0)
        return;
    value->has_long_double |= class == CALL_LONG_DOUBLE;
    value->is_misaligned |= offset % size != 0;
    if (offset % size == 0 && value->size % size == 0)
        value->alignment = MAX(value->alignment, size);
    if (offset >= CALL_SMALL_VALUE_BYTES)
        return;
    if (class == CALL_INTEGER)
        value->integer_words |= (size > 8 ? 3U : 1U) << offset / 8;
    else
        value->vector_words |= 1U << offset / 8;
}

static bool is_in_memory(const struct call_value *value)
{
    return value->size > CALL_SMALL_VALUE_BYTES || value->is_misaligned;
}

/* A long double comes back on the x87's stack, and so does a complex one. */
void call_layout_result(struct call_layout *layout, struct call_value result)
{
    layout->integer_registers +=
        result.is_by_address || (is_in_memory(&result) && !result.is_complex);
}

int call_layout_next(struct call_layout *layout, struct call_value parameter)
{
    if (parameter.is_by_address)
        parameter = (struct call_value){.size = 8, .integer_words = 1};

    unsigned integers = __builtin_popcount(parameter.integer_words);
    unsigned vectors = __builtin_popcount(parameter.vector_words & ~parameter.integer_words);
    int first;

    if (!is_in_memory(&parameter) && !parameter.has_long_double &&
        layout->integer_registers + integers <= INTEGER_REGISTERS &&
        layout->float_registers + vectors <= FLOAT_REGISTERS) {
        first = integers > 0 ? (int)layout->integer_registers : -1;
        layout->integer_registers += integers;
        layout->float_registers += vectors;
        return first;
    }
    layout->stack_words = ALIGN_UP(layout->stack_words, MAX(parameter.alignment / 8, 1));
    first = INTEGER_REGISTERS + layout->stack_words;
    layout->stack_words += ALIGN_UP(parameter.size, 8) / 8;
    return first;
}
