/* Builds a file's unwind table, in the form that the BPF walker searches (abi/stacks.h). */
#pragma once

#include "abi/stacks.h"
#include "base/vector.h"
#include "elf/elf.h"

struct unwind_table {
    VECTOR_OF(struct unwind_chunk); /* the last is the root */
    unsigned levels;                /* 0 if the file has no call frame information */
};

/* The chunks are to be numbered from `first_number`. End the table with vector_close. */
struct unwind_table unwind_table_build(struct elf_file *elf, uint32_t first_number);
