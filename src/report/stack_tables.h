/* Weighted stacks summed up by function, as tables to read in a terminal. */
#pragma once

#include "report/weighted_stacks.h"

/* The `top` functions by their own weight, and those by their weight with what they call. */
void stack_table_write(const struct weighted_stacks *stacks, size_t top, struct text *out);

/* The `top` groups (STACK_GROUP), or nothing if there are none. */
void stack_table_write_groups(const struct weighted_stacks *stacks, size_t top, struct text *out);

/* The `top` heaviest stacks in full. */
void stack_table_write_stacks(const struct weighted_stacks *stacks, size_t top, struct text *out);

/* The `top` functions whose weight has changed most. */
void stack_table_write_changes(const struct weighted_stacks *before,
                               const struct weighted_stacks *after, size_t top, struct text *out);
