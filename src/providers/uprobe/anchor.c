/* See anchor.h. */
#include "providers/uprobe/anchor.h"

#include <errno.h>
#include <stdio.h>
#include <sys/uio.h>

#include "process/children.h"

bool anchor_holds(pid_t tid)
{
    char byte;

    return process_vm_readv(tid, &(struct iovec){&byte, sizeof(byte)}, 1,
                            &(struct iovec){NULL, sizeof(byte)}, 1, 0) >= 0 ||
           errno != ESRCH;
}

pid_t anchor_find(pid_t pid)
{
    struct process process = {pid};
    struct process_ids threads = {0};
    pid_t found = pid;

    if (pid == 0 || anchor_holds(pid))
        return pid;
    snprintf(process.directory, sizeof(process.directory), "/proc/%d", pid);
    process_list_threads(&process, &threads);
    vector_for_each(tid, &threads)
        if (found == pid && anchor_holds(*tid))
            found = *tid;
    vector_close(&threads);
    return found;
}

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
