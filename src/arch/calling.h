/* Where the C calling convention puts each parameter, given those before it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    CALL_SMALL_VALUE_BYTES = 16, /* a larger value is never passed in registers */
};

enum call_class {
    CALL_INTEGER,
    CALL_VECTOR, /* floats too */
    CALL_LONG_DOUBLE,
};

/* Set its size, and then add each scalar in it. */
struct call_value {
    uint64_t size;
    uint64_t alignment;
    bool is_by_address;
    bool is_complex;        /* a number, and no record that holds one */
    unsigned integer_words; /* a bit for each */
    unsigned vector_words;  /* for each that starts a register */
    bool has_long_double;
    bool is_misaligned;
};

void call_value_add(struct call_value *value, enum call_class class, uint64_t offset,
                    uint64_t size);

/* A zeroed one is at the start of a call. */
struct call_layout {
    unsigned integer_registers;
    unsigned float_registers;
    unsigned stack_words;
};

/* Call this first: a large result is returned through a hidden parameter. */
void call_layout_result(struct call_layout *layout, struct call_value result);

/* The number of the parameter's first word, as register_argument_location counts; or -1. */
int call_layout_next(struct call_layout *layout, struct call_value parameter);
