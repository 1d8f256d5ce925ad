/* See file_frames.h. */
#include "stacks/file_frames.h"

#include "stacks/private.h"

void stacks_name_in_file(struct stacks *stacks, struct elf_file *elf, uint64_t address,
                         enum stack_detail detail, struct stack_frames *out)
{
    const struct code_file *file = stack_files_of_module(stacks, &(struct module){.elf = elf});
    struct stack_entry entry = {file->key, (uint32_t)address, STACK_ENTRY_LINKED, STACK_NATIVE};

    stack_names_add(stacks, NULL, &entry, detail, out);
}
