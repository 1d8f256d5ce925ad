/* Builds a file's unwind table, in the form that the BPF walker searches (abi/stacks.h). */
#pragma once

#include "abi/stacks.h"
#include "elf/elf.h"

/* Takes the chunks in the order of their numbers; the last is the root. False gives up. */
typedef bool unwind_chunk_sink(void *context, const union unwind_chunk *chunk);

/* Returns its levels: 0 if the file has no call frame information, and -1 if the sink gave up. */
int unwind_table_build(struct elf_file *elf, uint32_t first_number, unwind_chunk_sink *sink,
                       void *context);
