/*
 * The kernel knows a semaphore by its offset in the file, and raises it in the first writable
 * mapping that has that offset. Until a library is relocated, that may be the segment before its
 * data. The loader then makes that read-only, so the kernel lowers the right one, after kill -9
 * too.
 */
#include "providers/usdt/semaphores.h"

#include <fcntl.h>
#include <gelf.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"

/* As linked, or 0. */
static uint64_t find_double(struct elf_file *elf, uint64_t semaphore)
{
    uint64_t page = sysconf(_SC_PAGESIZE);
    uint64_t offset;
    GElf_Phdr segment;

    if (!elf_address_to_offset(elf, semaphore, &offset))
        return 0;
    for (int i = 0; gelf_getphdr(elf_handle(elf), i, &segment); i++) {
        uint64_t end = segment.p_offset + segment.p_filesz;
        uint64_t address = offset - segment.p_offset + segment.p_vaddr;

        if (segment.p_type == PT_LOAD && segment.p_flags & PF_W && offset >= end &&
            offset < ALIGN_UP(end, page) && address / page < semaphore / page)
            return address;
    }
    return 0;
}

bool semaphore_has_double(struct elf_file *elf, uint64_t semaphore)
{
    return find_double(elf, semaphore) != 0;
}

bool semaphore_settle(const struct module *module, uint64_t semaphore, struct error *error)
{
    const struct process *process = module->process;
    uint64_t own_address = module->bias + semaphore;
    uint64_t double_address = module->bias + find_double(module->elf, semaphore);
    size_t available;
    const uint8_t *bytes = elf_bytes_at(module->elf, semaphore, &available);
    uint16_t initial, own, doubled;
    char path[64];

    if (!bytes || available < sizeof(initial))
        return true;
    memcpy(&initial, bytes, sizeof(initial));
    if (!process_read(process, double_address, &doubled, sizeof(doubled)) || doubled <= initial ||
        !process_read(process, own_address, &own, sizeof(own)))
        return true;
    own += doubled - initial;
    snprintf(path, sizeof(path), "%s/mem", process->memory_directory);

    int fd = open(path, O_WRONLY | O_CLOEXEC);
    bool ok = (fd >= 0 && pwrite(fd, &initial, sizeof(initial), double_address) > 0 &&
               pwrite(fd, &own, sizeof(own), own_address) > 0) ||
              error_set_errno(error, "can't raise its semaphore");

    file_close(&fd);
    return ok;
}
