/* Names an address in a file that no process may map any longer. */
#pragma once

#include "stacks/stacks.h"

/* The address is as linked, and one that a call returns to. The file must outlive `stacks`. */
void stacks_name_in_file(struct stacks *stacks, struct elf_file *elf, uint64_t address,
                         enum stack_detail detail, struct stack_frames *out);
