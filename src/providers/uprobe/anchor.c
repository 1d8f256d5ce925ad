/* See anchor.h. */
#include "providers/uprobe/anchor.h"

#include "process/process.h"

static bool is_unprobed(const struct module *module, uint64_t offset)
{
    uint64_t address;
    size_t available;
    uint8_t byte;

    if (!elf_offset_to_address(module->elf, offset, &address) ||
        !process_read(module->process, module->bias + address, &byte, sizeof(byte)))
        return false;

    const uint8_t *original = elf_bytes_at(module->elf, address, &available);

    return original && *original == byte;
}

bool anchor_has_lost_breakpoints(const struct anchor *anchor, const struct process *process)
{
    vector_for_each(module, &process->modules) {
        if ((*module)->elf != anchor->elf || !(*module)->is_mapped || (*module)->is_second_mapping)
            continue;
        for (size_t i = 0; i < anchor->count; i++)
            if (is_unprobed(*module, anchor->places[i].offset))
                return true;
    }
    return false;
}
