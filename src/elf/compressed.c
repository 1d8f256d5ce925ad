/*
 * Compressed sections. libelf unpacks zlib's to whatever size they claim, and has zstd only from
 * 0.189 on and not in every build.
 */
#include "elf/private.h"

#include <endian.h>
#include <string.h>
#include <zstd.h>

#include "base/memory.h"

enum {
    COMPRESSED_WITH_ZSTD = 2,
    MAX_GROWTH = 32, /* DWARF shrinks to a fifth or so */
    SPARE_BYTES = 64 << 20,
};

static bool is_packed(Elf_Scn *section, GElf_Shdr *header, GElf_Chdr *packing)
{
    return gelf_getshdr(section, header) && (header->sh_flags & SHF_COMPRESSED) &&
           gelf_getchdr(section, packing) && packing->ch_type == COMPRESSED_WITH_ZSTD;
}

static bool is_inside(const struct elf_file *elf, uint64_t offset, uint64_t size)
{
    return offset <= elf->size && size <= elf->size - offset;
}

/* Each goes at the end of the image, and its header is pointed there. */
static bool unpack_into(struct elf_file *elf, uint8_t *image, size_t room)
{
    size_t used = ALIGN_UP(elf->size, 8);
    GElf_Chdr packing;
    GElf_Shdr header;

    memcpy(image, elf->bytes, elf->size);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf->handle, section));) {
        uint64_t header_at = elf->header.e_shoff + elf_ndxscn(section) * sizeof(header);

        if (!is_packed(section, &header, &packing))
            continue;
        if (!is_inside(elf, header_at, sizeof(header)) ||
            !is_inside(elf, header.sh_offset, header.sh_size) || header.sh_size < sizeof(packing) ||
            packing.ch_size > room - used ||
            ZSTD_decompress(image + used, packing.ch_size,
                            elf->bytes + header.sh_offset + sizeof(packing),
                            header.sh_size - sizeof(packing)) != packing.ch_size)
            return false;
        header.sh_flags &= ~(uint64_t)SHF_COMPRESSED;
        header.sh_offset = used;
        header.sh_size = packing.ch_size;
        header.sh_addralign = 1;
        memcpy(image + header_at, &header, sizeof(header));
        used += ALIGN_UP(packing.ch_size, 8);
    }
    return true;
}

/* Sections named .zdebug_* have an older header. */
static uint64_t claimed_size(const struct elf_file *elf, Elf_Scn *section)
{
    struct __attribute__((packed)) {
        char magic[4];
        uint64_t size;
    } old;
    GElf_Chdr packing;
    GElf_Shdr header;

    if (gelf_getchdr(section, &packing))
        return packing.ch_size;
    if (!gelf_getshdr(section, &header) || header.sh_type != SHT_PROGBITS ||
        (header.sh_flags & SHF_ALLOC) || !is_inside(elf, header.sh_offset, sizeof(old)))
        return 0;
    memcpy(&old, elf->bytes + header.sh_offset, sizeof(old));
    return memcmp(old.magic, "ZLIB", sizeof(old.magic)) == 0 ? be64toh(old.size) : 0;
}

struct elf_file *elf_unpacked(struct elf_file *elf)
{
    uint64_t left = elf->size * MAX_GROWTH + SPARE_BYTES;
    size_t size = ALIGN_UP(elf->size, 8);
    bool has_zstd = false;
    GElf_Chdr packing;
    GElf_Shdr header;

    if (elf->unpacked)
        return elf->unpacked;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf->handle, section));) {
        if (__builtin_sub_overflow(left, claimed_size(elf, section), &left)) {
            elf_tell_of_trouble(elf, "lacks lines, as its DWARF unpacks to over 32 times its size");
            return NULL;
        }
        if (elf_is_native(elf) && is_packed(section, &header, &packing)) {
            size += ALIGN_UP(packing.ch_size, 8);
            has_zstd = true;
        }
    }
    if (!has_zstd)
        return elf;

    uint8_t *image = memory_alloc(size);

    if (unpack_into(elf, image, size))
        elf->unpacked = elf_open_image(image, size, elf->path, &(struct error){0});
    free(image);
    if (!elf->unpacked)
        elf_tell_of_trouble(elf, "lacks lines, as its zstd sections are damaged");
    return elf->unpacked;
}
