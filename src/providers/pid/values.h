/* Follows a straight run of instructions, keeping each register in terms of those at its start. */
#pragma once

#include "arch/instruction.h"
#include "providers/pid/exit_plan.h"

struct values {
    struct pid_value registers[REGISTER_LIMIT];
    uint64_t start;
    bool has_stored; /* other than by a push */
    bool has_pushed;
};

void values_start(struct values *values, uint64_t address);
void values_step(struct values *values, const struct instruction *in);

/* An address in the file, as a distance from the program counter. */
struct pid_value values_of_address(const struct values *values, uint64_t address);

/* Where an indirect jump that comes next would go. */
struct pid_value values_of_jump(const struct values *values, const struct instruction *in);

bool values_is_intact(const struct values *values, int number);
bool value_is_register_plus_constant(const struct pid_value *value);
