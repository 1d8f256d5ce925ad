/*
 * A small dynamic loader for images that sonde's own build made. The page that mapping_find looks
 * for is mapped last, so an agent that can be found is whole.
 */
#include "inject/agent.h"

#include <assert.h>
#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "abi/needs.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/table.h"
#include "inject/mapping.h"
#include "inject/remote.h"
#include "inject/room.h"

enum {
    /* Processes of different users may run one file, so none may be able to change it. */
    IMAGE_SEALS = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE,
    SEGMENT_LIMIT = 8,
};

static const Elf64_Ehdr *image_header(const struct blob *image)
{
    return (const Elf64_Ehdr *)image->data;
}

static const Elf64_Shdr *image_section(const struct blob *image, unsigned index)
{
    return (const Elf64_Shdr *)(image->data + image_header(image)->e_shoff) + index;
}

static const Elf64_Shdr *find_section(const struct blob *image, unsigned type)
{
    for (unsigned i = 0; i < image_header(image)->e_shnum; i++)
        if (image_section(image, i)->sh_type == type)
            return image_section(image, i);
    return NULL;
}

static size_t find_segments(const struct blob *image, const Elf64_Phdr *out[SEGMENT_LIMIT])
{
    const Elf64_Phdr *headers = (const Elf64_Phdr *)(image->data + image_header(image)->e_phoff);
    size_t count = 0;

    for (unsigned i = 0; i < image_header(image)->e_phnum; i++) {
        assert(headers[i].p_type != PT_TLS && count < SEGMENT_LIMIT);
        if (headers[i].p_type == PT_LOAD)
            out[count++] = &headers[i];
    }
    assert(count > 1 && out[0]->p_offset == 0 && !(out[0]->p_flags & PF_W));
    return count;
}

static bool holds_image(int fd, const struct blob *image)
{
    char *contents = memory_alloc(image->size + 1);
    bool is_same = (fcntl(fd, F_GET_SEALS) & IMAGE_SEALS) == IMAGE_SEALS &&
                   pread(fd, contents, image->size + 1, 0) == (ssize_t)image->size &&
                   memcmp(contents, image->data, image->size) == 0;

    free(contents);
    return is_same;
}

static int reopen_file(const struct agent *agent, struct process *process)
{
    struct found_mappings copies = {0};
    struct error ignored;
    int fd = -1;

    mapping_find(process, agent->name, &copies, &ignored);
    for (size_t i = 0; fd < 0 && i < copies.count; i++) {
        fd = mapping_open_found(process, &copies.items[i], O_RDONLY, &ignored);
        if (fd >= 0 && !holds_image(fd, agent->image))
            file_close(&fd);
    }
    vector_close(&copies);
    return fd;
}

static int create_file(const struct agent *agent, struct error *error)
{
    int fd = mapping_create_file(agent->name, agent->image->size, error);

    if (fd >= 0 && (!file_write_all(fd, agent->image->data, agent->image->size) ||
                    fcntl(fd, F_ADD_SEALS, IMAGE_SEALS) != 0)) {
        error_set_errno(error, "can't write %s", agent->name);
        file_close(&fd);
    }
    return fd;
}

bool agent_open(struct agent *agent, const char *name, const struct blob *image,
                struct process *process, struct error *error)
{
    *agent = (struct agent){.image = image};
    snprintf(agent->name, sizeof(agent->name), "agent-%s-%016" PRIx64, name,
             table_hash(image->data, image->size));
    agent->fd = process ? reopen_file(agent, process) : -1;
    if (agent->fd < 0)
        agent->fd = create_file(agent, error);
    snprintf(agent->path, sizeof(agent->path), "/proc/self/fd/%d", agent->fd);
    return agent->fd >= 0;
}

void agent_close(struct agent *agent)
{
    if (agent->image)
        file_close(&agent->fd);
    agent->image = NULL;
}

uint64_t agent_find(const struct agent *agent, struct process *process)
{
    struct found_mappings copies = {0};
    struct error ignored;
    struct stat file;
    uint64_t base = 0;

    if (fstat(agent->fd, &file) == 0 && mapping_find(process, agent->name, &copies, &ignored))
        vector_for_each(copy, &copies)
            if (base == 0 && copy->inode == file.st_ino)
                base = copy->address;
    vector_close(&copies);
    return base;
}

static struct mapping_part segment_pages(const Elf64_Phdr *segment, uint64_t base, size_t size)
{
    size_t page = getpagesize();
    size_t lead = segment->p_vaddr % page;

    return (struct mapping_part){
        .address = base + segment->p_vaddr - lead,
        .size = ALIGN_UP(lead + size, page),
        .file_offset = segment->p_offset - lead,
        .protection = PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0) |
                      (segment->p_flags & PF_W ? PROT_WRITE : 0),
    };
}

/* The only relocations are pointers within the image. */
static void relocate(const struct blob *image, const Elf64_Phdr *segment, uint64_t base, char *data)
{
    const Elf64_Shdr *section = find_section(image, SHT_RELA);

    for (size_t i = 0; section && i < section->sh_size / sizeof(Elf64_Rela); i++) {
        const Elf64_Rela *relocation = (const Elf64_Rela *)(image->data + section->sh_offset) + i;
        uint64_t offset = relocation->r_offset - segment->p_vaddr;
        uint64_t pointer = base + relocation->r_addend;

        assert(ELF64_R_SYM(relocation->r_info) == 0);
        if (offset < segment->p_filesz)
            memcpy(data + offset, &pointer, sizeof(pointer));
    }
}

/* Variables go in the reserved memory itself, which is zeroed already. */
static bool load_data(const struct agent *agent, struct stopped *stopped, const Elf64_Phdr *segment,
                      uint64_t base, struct error *error)
{
    struct mapping_part pages = segment_pages(segment, base, segment->p_memsz);
    char *data = memory_alloc(segment->p_filesz + 1);

    memcpy(data, agent->image->data + segment->p_offset, segment->p_filesz);
    relocate(agent->image, segment, base, data);

    bool ok = REMOTE_SYSTEM_CALL(stopped, mprotect, NULL, error, pages.address, pages.size,
                                 pages.protection) &&
              stopped_write(stopped, base + segment->p_vaddr, data, segment->p_filesz, error);

    free(data);
    return ok;
}

static const Elf64_Sym *image_symbols(const struct blob *image, size_t *count)
{
    const Elf64_Shdr *section = find_section(image, SHT_DYNSYM);

    *count = section->sh_size / sizeof(Elf64_Sym);
    return (const Elf64_Sym *)(image->data + section->sh_offset);
}

static const char *symbol_name(const struct blob *image, const Elf64_Sym *symbol)
{
    const Elf64_Shdr *strings = image_section(image, find_section(image, SHT_DYNSYM)->sh_link);

    return image->data + strings->sh_offset + symbol->st_name;
}

static const Elf64_Sym *find_symbol(const struct blob *image, const char *name)
{
    size_t count;
    const Elf64_Sym *symbols = image_symbols(image, &count);

    for (const Elf64_Sym *symbol = symbols; symbol < symbols + count; symbol++)
        if (string_equals(symbol_name(image, symbol), name))
            return symbol;
    return NULL;
}

/* Threads inherit the setting, so one answers for all. It counts as allowed if it can't be asked.
 */
bool agent_may_read_ticks(struct stopped *stopped)
{
    struct error ignored;
    uint64_t scratch = remote_scratch(stopped, &ignored);
    int mode;

    return !scratch || !REMOTE_SYSTEM_CALL(stopped, prctl, NULL, &ignored, PR_GET_TSC, scratch) ||
           !stopped_read(stopped, scratch, &mode, sizeof(mode), &ignored) || mode == PR_TSC_ENABLE;
}

static bool check_needs(const struct agent *agent, struct stopped *stopped, struct error *error)
{
    const Elf64_Sym *symbol = find_symbol(agent->image, "agent_needs");
    struct agent_needs needs;

    if (!symbol)
        return true;
    memcpy(&needs, agent->image->data + symbol->st_value, sizeof(needs));
    if (!room_check(stopped->process, needs.bytes, error))
        return false;
    return !needs.reads_ticks || agent_may_read_ticks(stopped) ||
           error_set(error, "process %d has switched off its time stamp counter",
                     stopped->process->pid);
}

size_t agent_size(const struct agent *agent)
{
    const Elf64_Phdr *segments[SEGMENT_LIMIT];
    size_t count = find_segments(agent->image, segments);

    return segments[count - 1]->p_vaddr + segments[count - 1]->p_memsz;
}

bool agent_load(const struct agent *agent, struct stopped *stopped, uint64_t near, uint64_t *base,
                struct error *error)
{
    const Elf64_Phdr *segments[SEGMENT_LIMIT];
    struct mapping_part parts[SEGMENT_LIMIT];
    size_t count = find_segments(agent->image, segments);
    size_t size = agent_size(agent);
    size_t part_count = 0;
    struct error ignored;
    bool ok = true;

    if (!check_needs(agent, stopped, error))
        return false;
    *base = agent_find(agent, stopped->process);
    if (*base != 0)
        return true;
    if (!mapping_reserve(stopped, size, near, base, error))
        return false;
    room_unlock(stopped, *base, size);
    for (size_t i = count; ok && i-- > 0;) {
        if (segments[i]->p_flags & PF_W)
            ok = load_data(agent, stopped, segments[i], *base, error);
        else
            parts[part_count++] = segment_pages(segments[i], *base, segments[i]->p_filesz);
    }
    if (ok && mapping_add(stopped, agent->fd, parts, part_count, error)) {
        room_unlock(stopped, *base, size);
        return true;
    }
    mapping_remove(stopped, *base, size, &ignored);
    *base = 0;
    return false;
}

uint64_t agent_symbol(const struct agent *agent, const char *name)
{
    const Elf64_Sym *symbol = find_symbol(agent->image, name);

    assert(symbol && "the agent does not export that symbol");
    return symbol->st_value;
}

const struct blob *agent_with_sites(struct arena *arena, const struct blob *image,
                                    const uint8_t nop[AGENT_SITE_NOP_BYTES])
{
    char *data = arena_copy(arena, image->data, image->size + 1);
    size_t count;
    const Elf64_Sym *symbols = image_symbols(image, &count);

    for (const Elf64_Sym *symbol = symbols; symbol < symbols + count; symbol++)
        if (string_starts_with(symbol_name(image, symbol), "site_"))
            memcpy(data + symbol->st_value, nop, AGENT_SITE_NOP_BYTES);
    return arena_copy(arena, &(struct blob){data, image->size}, sizeof(*image));
}
