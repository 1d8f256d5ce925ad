/* Opens an ELF file, and reads its headers: segments, sections and notes. */
#include "elf/private.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "abi/arch/frames.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/root.h"
#include "base/text.h"
#include "elf/truncation.h"

enum {
    MAX_SEGMENTS = 1024,
    MAX_BUILD_ID_BYTES = 64,
};

static struct elf_file *new_file(int fd, const char *path, int root_fd)
{
    struct elf_file *elf = memory_alloc(sizeof(*elf));

    elf_version(EV_CURRENT);
    elf->fd = fd;
    elf->root_fd = root_fd;
    elf->path = arena_string(&elf->arena, path);
    if (fd >= 0)
        snprintf(elf->attach_path, sizeof(elf->attach_path), "/proc/self/fd/%d", fd);
    return elf;
}

static struct elf_file *read_headers(struct elf_file *elf, struct error *error)
{
    size_t count;

    if (!elf->handle || elf_kind(elf->handle) != ELF_K_ELF ||
        !gelf_getehdr(elf->handle, &elf->header) || elf_getphdrnum(elf->handle, &count) != 0 ||
        !(elf->bytes = (const uint8_t *)elf_rawfile(elf->handle, &elf->size))) {
        error_set(error, "%s is not an ELF file", elf->path);
        elf_close(elf);
        return NULL;
    }
    for (size_t i = 0; i < MIN(count, MAX_SEGMENTS); i++) {
        GElf_Phdr segment;

        if (!gelf_getphdr(elf->handle, (int)i, &segment) || segment.p_offset > elf->size)
            continue;
        segment.p_filesz = MIN(segment.p_filesz, elf->size - segment.p_offset);
        vector_push(&elf->segments, segment);
    }
    return elf;
}

struct elf_file *elf_open(int fd, const char *path, int root_fd, struct error *error)
{
    struct elf_file *elf = new_file(fd, path, root_fd);

    truncation_survive();
    elf_identify(elf);
    elf->handle = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    return read_headers(elf, error);
}

struct elf_file *elf_open_path(const char *path, struct error *error)
{
    int fd = root_open_regular(-1, path);

    if (fd < 0) {
        error_set_errno(error, "cannot open %s", path);
        return NULL;
    }
    return elf_open(fd, path, -1, error);
}

struct elf_file *elf_open_image(const void *bytes, size_t size, const char *name,
                                struct error *error)
{
    struct elf_file *elf = new_file(-1, name, -1);

    elf->handle = elf_memory(arena_copy(&elf->arena, bytes, size), size);
    return read_headers(elf, error);
}

void elf_close(struct elf_file *elf)
{
    if (!elf)
        return;
    debug_info_close(elf->debug_info);
    elf_close(elf->debug_file);
    elf_close(elf->mini_debug_file);
    elf_close_packed_symbols(elf);
    table_close(&elf->learned_families);
    table_close(&elf->signatures);
    elf_close_symbols(&elf->earlier_symbols);
    elf_close_symbols(&elf->exports);
    elf_close_symbols(&elf->symbols);
    elf_close_selections(elf);
    free(elf->indexed_functions);
    vector_close(&elf->functions);
    vector_close(&elf->segments);
    elf_end(elf->handle);
    file_close(&elf->fd);
    arena_close(&elf->arena);
    free(elf);
}

void elf_hold(struct elf_file *elf)
{
    elf->is_held = true;
}

void elf_drop_pages(struct elf_file *elf)
{
    if (elf->fd >= 0 && !elf->has_copy)
        madvise((void *)(uintptr_t)elf->bytes, elf->size - elf->size % (size_t)getpagesize(),
                MADV_DONTNEED);
    if (elf->debug_file)
        elf_drop_pages(elf->debug_file);
}

const char *elf_path(const struct elf_file *elf)
{
    return elf->path;
}

int elf_descriptor(const struct elf_file *elf)
{
    return elf->fd;
}

struct Elf *elf_handle(const struct elf_file *elf)
{
    return elf->handle;
}

const char *elf_attach_path(const struct elf_file *elf)
{
    return elf->attach_path;
}

bool elf_is_native(const struct elf_file *elf)
{
    return elf->header.e_machine == ARCH_ELF_MACHINE && elf->header.e_ident[EI_CLASS] == ELFCLASS64;
}

uint64_t elf_entry_point(const struct elf_file *elf)
{
    return elf->header.e_entry;
}

const GElf_Phdr *elf_find_segment(const struct elf_file *elf, uint32_t type)
{
    vector_for_each(segment, &elf->segments)
        if (segment->p_type == type)
            return segment;
    return NULL;
}

const char *elf_interpreter(struct elf_file *elf)
{
    const GElf_Phdr *segment = elf_find_segment(elf, PT_INTERP);

    if (!segment || !memchr(elf->bytes + segment->p_offset, '\0', segment->p_filesz))
        return NULL;
    return (const char *)elf->bytes + segment->p_offset;
}

Elf_Scn *elf_next_section(const struct elf_file *elf, Elf_Scn *previous, uint32_t type,
                          GElf_Shdr *header)
{
    for (Elf_Scn *section = previous; (section = elf_nextscn(elf->handle, section));)
        if (gelf_getshdr(section, header) && header->sh_type == type)
            return section;
    return NULL;
}

const char *elf_soname(struct elf_file *elf)
{
    if (elf->has_read_soname)
        return elf->soname;

    GElf_Shdr header;
    Elf_Scn *section = elf_next_section(elf, NULL, SHT_DYNAMIC, &header);
    Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
    GElf_Dyn entry;

    for (int i = 0; data && gelf_getdyn(data, i, &entry) && entry.d_tag != DT_NULL; i++)
        if (entry.d_tag == DT_SONAME)
            elf->soname = elf_strptr(elf->handle, header.sh_link, entry.d_un.d_val);
    elf->has_read_soname = true;
    return elf->soname;
}

static struct elf_section section_of(const struct elf_file *elf, const GElf_Shdr *header)
{
    struct elf_section section = {.size = header->sh_size, .address = header->sh_addr};

    if (header->sh_type != SHT_NOBITS && header->sh_offset <= elf->size &&
        header->sh_size <= elf->size - header->sh_offset)
        section.bytes = elf->bytes + header->sh_offset;
    return section;
}

bool elf_find_section(struct elf_file *elf, const char *name, struct elf_section *out)
{
    size_t names;

    if (elf_getshdrstrndx(elf->handle, &names) != 0)
        return false;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf->handle, section));) {
        GElf_Shdr header;
        const char *found =
            gelf_getshdr(section, &header) ? elf_strptr(elf->handle, names, header.sh_name) : NULL;

        if (found && string_equals(found, name)) {
            *out = section_of(elf, &header);
            return true;
        }
    }
    return false;
}

bool elf_next_note(const struct elf_section *section, size_t *position, struct elf_note *out)
{
    GElf_Nhdr header;

    if (!section->bytes || *position > section->size || section->size - *position < sizeof(header))
        return false;
    memcpy(&header, section->bytes + *position, sizeof(header));

    size_t owner_at = *position + sizeof(header);
    size_t bytes_at = owner_at + ALIGN_UP((size_t)header.n_namesz, 4);

    if (bytes_at + header.n_descsz > section->size)
        return false;

    const char *owner = (const char *)section->bytes + owner_at;

    *out = (struct elf_note){
        .owner = memchr(owner, '\0', header.n_namesz) ? owner : "",
        .type = header.n_type,
        .bytes = section->bytes + bytes_at,
        .size = header.n_descsz,
    };
    *position = bytes_at + ALIGN_UP((size_t)header.n_descsz, 4);
    return true;
}

const char *elf_spell_build_id(struct arena *arena, const uint8_t *bytes, size_t size)
{
    size = size <= MAX_BUILD_ID_BYTES ? size : 0;

    char *digits = arena_alloc(arena, size * 2 + 1);

    for (size_t i = 0; i < size; i++)
        snprintf(digits + i * 2, 3, "%02x", bytes[i]);
    return digits;
}

/* libdw's reader misses a note whose size is not padded, which GNU ld can write. */
static struct elf_note find_build_id(struct elf_file *elf)
{
    struct elf_note note;
    GElf_Shdr header;

    for (Elf_Scn *at = NULL; (at = elf_next_section(elf, at, SHT_NOTE, &header));) {
        struct elf_section section = section_of(elf, &header);

        for (size_t position = 0; elf_next_note(&section, &position, &note);)
            if (note.type == NT_GNU_BUILD_ID && string_equals(note.owner, "GNU"))
                return note;
    }
    return (struct elf_note){0};
}

const char *elf_build_id(struct elf_file *elf)
{
    if (!elf->build_id) {
        struct elf_note note = find_build_id(elf);

        elf->build_id = elf_spell_build_id(&elf->arena, note.bytes, note.size);
    }
    return elf->build_id;
}

static const GElf_Phdr *segment_at(const struct elf_file *elf, uint64_t address)
{
    vector_for_each(segment, &elf->segments)
        if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
            return segment;
    return NULL;
}

bool elf_address_to_offset(const struct elf_file *elf, uint64_t address, uint64_t *offset)
{
    const GElf_Phdr *segment = segment_at(elf, address);

    if (segment)
        *offset = address - segment->p_vaddr + segment->p_offset;
    return segment != NULL;
}

bool elf_offset_to_address(const struct elf_file *elf, uint64_t offset, uint64_t *address)
{
    vector_for_each(segment, &elf->segments) {
        if (segment->p_type == PT_LOAD && offset - segment->p_offset < segment->p_filesz) {
            *address = offset - segment->p_offset + segment->p_vaddr;
            return true;
        }
    }
    return false;
}

bool elf_is_code(const struct elf_file *elf, uint64_t address)
{
    const GElf_Phdr *segment = segment_at(elf, address);

    return segment && (segment->p_flags & PF_X);
}

bool elf_next_code_segment(const struct elf_file *elf, size_t *next, struct elf_range *out)
{
    while (*next < elf->segments.count) {
        const GElf_Phdr *segment = &elf->segments.items[(*next)++];

        *out = (struct elf_range){segment->p_vaddr, segment->p_vaddr + segment->p_filesz};
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X))
            return true;
    }
    return false;
}

const uint8_t *elf_bytes_at(const struct elf_file *elf, uint64_t address, size_t *available)
{
    const GElf_Phdr *segment = segment_at(elf, address);

    *available = segment ? segment->p_filesz - (address - segment->p_vaddr) : 0;
    return segment ? elf->bytes + segment->p_offset + (address - segment->p_vaddr) : NULL;
}
