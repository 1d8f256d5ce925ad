/* Knows moves, additions of constants and the stack operations. Any other result is unknown. */
#include "providers/pid/values.h"

#include "abi/arch/frames.h"

static const struct pid_value unknown;

static struct pid_value sum(int base, int64_t displacement)
{
    return (struct pid_value){displacement, base == REGISTER_NONE ? PID_NO_REGISTER : base,
                              PID_NO_REGISTER, .size = ARCH_WORD_BYTES};
}

static bool is_sum(const struct pid_value *value)
{
    return value->size == ARCH_WORD_BYTES && !value->is_loaded;
}

bool value_is_register_plus_constant(const struct pid_value *value)
{
    return is_sum(value) && value->base != PID_NO_REGISTER && value->index == PID_NO_REGISTER;
}

static struct pid_value plus(struct pid_value value, uint64_t constant)
{
    value.displacement = (uint64_t)value.displacement + constant;
    return is_sum(&value) ? value : unknown;
}

void values_start(struct values *values, uint64_t address)
{
    *values = (struct values){.start = address};
    for (int number = 0; number < REGISTER_LIMIT; number++)
        values->registers[number] = sum(number, 0);
}

bool values_is_intact(const struct values *values, int number)
{
    const struct pid_value *value = &values->registers[number];

    return value_is_register_plus_constant(value) && value->base == number &&
           value->displacement == 0;
}

struct pid_value values_of_address(const struct values *values, uint64_t address)
{
    return sum(register_program_counter(), address - values->start);
}

static struct pid_value address_of(const struct values *values, const struct memory_operand *memory)
{
    struct pid_value address = sum(REGISTER_NONE, 0);
    const struct pid_value *index;

    if (memory->is_thread_local)
        return unknown;
    if (memory->is_code_relative)
        return values_of_address(values, memory->displacement);
    if (memory->base != REGISTER_NONE)
        address = values->registers[memory->base];
    address = plus(address, memory->displacement);
    if (memory->index == REGISTER_NONE)
        return address;
    index = &values->registers[memory->index];
    if (!value_is_register_plus_constant(index) || address.index != PID_NO_REGISTER)
        return unknown;
    address.index = index->base;
    address.scale = memory->scale;
    return plus(address, (uint64_t)index->displacement * memory->scale);
}

static struct pid_value load(const struct values *values, struct pid_value address)
{
    address.is_loaded = true;
    return address.size == ARCH_WORD_BYTES && !values->has_stored && !values->has_pushed ? address
                                                                                         : unknown;
}

static struct pid_value source_of(const struct values *values, const struct instruction *in)
{
    if (in->source != REGISTER_NONE)
        return values->registers[in->source];
    if (in->has_memory)
        return load(values, address_of(values, &in->memory));
    return in->has_immediate ? sum(REGISTER_NONE, in->immediate) : unknown;
}

struct pid_value values_of_jump(const struct values *values, const struct instruction *in)
{
    return source_of(values, in);
}

static struct pid_value result_of(const struct values *values, const struct instruction *in)
{
    struct pid_value result = unknown;

    if (in->operation == OPERATION_MOVE)
        result = source_of(values, in);
    else if (in->operation == OPERATION_LOAD_ADDRESS)
        result = address_of(values, &in->memory);
    else if (in->operation == OPERATION_ADD && in->has_immediate)
        result = plus(values->registers[in->destination], in->immediate);
    else if (in->operation == OPERATION_SUBTRACT && in->has_immediate)
        result = plus(values->registers[in->destination], -(uint64_t)in->immediate);
    if (in->operand_size < sizeof(uint32_t))
        return unknown;
    result.size = MIN(result.size, in->operand_size);
    return result;
}

static struct pid_value stack_pointer_after(const struct values *values,
                                            const struct instruction *in)
{
    struct pid_value before = values->registers[register_stack_pointer()];

    if (in->operation == OPERATION_PUSH)
        return plus(before, -(uint64_t)in->operand_size);
    if (in->operation == OPERATION_POP && in->destination != register_stack_pointer())
        return plus(before, in->operand_size);
    if (in->operation == OPERATION_LEAVE)
        return plus(values->registers[register_frame_pointer()], ARCH_WORD_BYTES);
    return unknown;
}

void values_step(struct values *values, const struct instruction *in)
{
    struct pid_value result = in->destination == REGISTER_NONE ? unknown : result_of(values, in);
    struct pid_value stack_pointer = stack_pointer_after(values, in);

    for (int number = 0; number < REGISTER_LIMIT; number++)
        if (in->writes & REGISTER_BIT(number))
            values->registers[number] = number == in->destination            ? result
                                        : number == register_stack_pointer() ? stack_pointer
                                                                             : unknown;
    if (in->operation == OPERATION_PUSH)
        values->has_pushed = true;
    else
        values->has_stored |= in->writes_memory;
}
