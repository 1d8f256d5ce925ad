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
#include <sys/mman.h>
#include <unistd.h>

#include "arch/breakpoint.h"
#include "base/file.h"

/* Where an earlier segment with just these rights maps the address's byte of the file too; or 0. */
static uint64_t find_double(struct elf_file *elf, uint64_t address, uint32_t rights)
{
    uint64_t page = sysconf(_SC_PAGESIZE);
    uint64_t offset;
    GElf_Phdr segment;

    if (!elf_address_to_offset(elf, address, &offset))
        return 0;
    for (int i = 0; gelf_getphdr(elf_handle(elf), i, &segment); i++) {
        uint64_t end = segment.p_offset + segment.p_filesz;
        uint64_t other = offset - segment.p_offset + segment.p_vaddr;

        if (segment.p_type == PT_LOAD && segment.p_flags == rights && offset >= end &&
            offset < ALIGN_UP(end, page) && other / page < address / page)
            return other;
    }
    return 0;
}

bool semaphore_has_double(struct elf_file *elf, uint64_t semaphore)
{
    return find_double(elf, semaphore, PF_R | PF_W) != 0;
}

/*
 * The probe's instruction may have a double too, among the constants. The kernel counts each
 * breakpoint that it puts in or takes out, so one that is taken out here is no longer counted.
 */
static bool take_out_double(const struct module *module, int memory, uint64_t probe)
{
    uint64_t other = find_double(module->elf, probe, PF_R);
    size_t available;
    const uint8_t *original = elf_bytes_at(module->elf, probe, &available);
    uint8_t now[sizeof(breakpoint_instruction.bytes)];
    size_t size = breakpoint_instruction.size;

    return other && original && available >= size &&
           process_read(module->process, module->bias + other, now, size) &&
           memcmp(now, breakpoint_instruction.bytes, size) == 0 &&
           pwrite(memory, original, size, module->bias + other) > 0;
}

bool semaphore_settle(const struct module *module, const struct usdt_note *note,
                      struct error *error)
{
    const struct process *process = module->process;
    uint64_t own_address = module->bias + note->semaphore;
    uint64_t double_address = module->bias + find_double(module->elf, note->semaphore, PF_R | PF_W);
    size_t available;
    const uint8_t *bytes = elf_bytes_at(module->elf, note->semaphore, &available);
    uint16_t initial, own, doubled;
    char path[64];

    if (!bytes || available < sizeof(initial))
        return true;
    memcpy(&initial, bytes, sizeof(initial));
    if (!process_read(process, double_address, &doubled, sizeof(doubled)) ||
        !process_read(process, own_address, &own, sizeof(own)) || doubled <= own)
        return true;

    const struct mapping *mapping = process_mapping_at(process, double_address);

    /* What a double that is no longer writable holds may be from an earlier run. */
    if (own != initial && !(mapping && mapping->protection & PROT_WRITE))
        return true;
    snprintf(path, sizeof(path), "%s/mem", process->memory_directory);

    int fd = open(path, O_WRONLY | O_CLOEXEC);

    if (fd >= 0 && doubled > initial + 1)
        doubled -= take_out_double(module, fd, note->address);

    /* The double keeps its count, since the kernel lowers that one if it stays writable. */
    bool ok = (fd >= 0 && pwrite(fd, &doubled, sizeof(doubled), own_address) > 0 &&
               pwrite(fd, &doubled, sizeof(doubled), double_address) > 0) ||
              error_set_errno(error, "can't raise its semaphore");

    file_close(&fd);
    return ok;
}
