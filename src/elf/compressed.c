/*
 * Compressed sections. libelf unpacks zlib's to whatever size they claim, at a third of
 * libdeflate's speed, and has zstd only from 0.189 on and not in every build.
 */
#include "elf/private.h"

#include <endian.h>
#include <libdeflate.h>
#include <string.h>
#include <zstd.h>

enum {
    COMPRESSED_WITH_ZSTD = 2,
    MAX_GROWTH = 32, /* DWARF shrinks to a fifth or so */
    SPARE_BYTES = 64 << 20,
};

static bool is_inside(const struct elf_file *elf, uint64_t offset, uint64_t size)
{
    return offset <= elf->size && size <= elf->size - offset;
}

static bool decompress(const GElf_Chdr *packing, const void *from, size_t size, void *to)
{
    if (packing->ch_type == COMPRESSED_WITH_ZSTD)
        return ZSTD_decompress(to, packing->ch_size, from, size) == packing->ch_size;

    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    bool ok = inflater && packing->ch_type == ELFCOMPRESS_ZLIB &&
              libdeflate_zlib_decompress(inflater, from, size, to, packing->ch_size, NULL) ==
                  LIBDEFLATE_SUCCESS;

    libdeflate_free_decompressor(inflater);
    return ok;
}

/* Leaves the section as elf_compress would. libdw reads either view of it, by its version. */
static bool unpack(struct elf_file *elf, Elf_Scn *section, const GElf_Chdr *packing)
{
    Elf_Data *views[] = {elf_getdata(section, NULL), elf_rawdata(section, NULL)};
    GElf_Shdr header;

    if (!views[0] || !views[1] || !gelf_getshdr(section, &header) ||
        !is_inside(elf, header.sh_offset, header.sh_size) || header.sh_size < sizeof(*packing))
        return false;

    void *bytes = arena_alloc(&elf->arena, packing->ch_size);

    if (!decompress(packing, elf->bytes + header.sh_offset + sizeof(*packing),
                    header.sh_size - sizeof(*packing), bytes))
        return false;
    header.sh_flags &= ~(uint64_t)SHF_COMPRESSED;
    header.sh_size = packing->ch_size;
    if (!gelf_update_shdr(section, &header))
        return false;
    for (size_t i = 0; i < COUNT_OF(views); i++)
        *views[i] = (Elf_Data){bytes, ELF_T_BYTE, EV_CURRENT, packing->ch_size, .d_align = 1};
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

static bool unpack_all(struct elf_file *elf)
{
    uint64_t left = elf->size * MAX_GROWTH + SPARE_BYTES;
    GElf_Chdr packing;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf->handle, section));) {
        if (__builtin_sub_overflow(left, claimed_size(elf, section), &left)) {
            elf_tell_of_trouble(elf, "lacks lines, as its DWARF unpacks to over 32 times its size");
            return false;
        }
    }
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf->handle, section));) {
        /* What libdeflate refuses is left to libelf. */
        if (elf_is_native(elf) && gelf_getchdr(section, &packing) &&
            !unpack(elf, section, &packing) && packing.ch_type == COMPRESSED_WITH_ZSTD) {
            elf_tell_of_trouble(elf, "lacks lines, as its zstd sections are damaged");
            return false;
        }
    }
    return true;
}

bool elf_unpack(struct elf_file *elf)
{
    if (!elf->has_tried_unpacking)
        elf->is_unpacked = unpack_all(elf);
    elf->has_tried_unpacking = true;
    return elf->is_unpacked;
}
