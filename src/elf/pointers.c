/* The pointers in a file's data, which for position-independent code are in its relocations. */
#include "elf/private.h"

#include <string.h>

static void read_relocations(struct elf_file *elf)
{
    GElf_Shdr header;
    GElf_Rela relocation;

    for (Elf_Scn *section = NULL; (section = elf_next_section(elf, section, SHT_RELA, &header));) {
        Elf_Data *data = header.sh_flags & SHF_ALLOC ? elf_getdata(section, NULL) : NULL;
        Elf_Data *symbols = elf_getdata(elf_getscn(elf->handle, header.sh_link), NULL);

        for (int i = 0; data && gelf_getrela(data, i, &relocation); i++) {
            GElf_Sym symbol = {0};

            gelf_getsym(symbols, (int)GELF_R_SYM(relocation.r_info), &symbol);
            vector_push_in(&elf->arena, &elf->pointers,
                           {relocation.r_offset, symbol.st_value + relocation.r_addend});
        }
    }
    vector_sort(&elf->pointers, vector_compare_first_words);
    elf->has_read_pointers = true;
}

uint64_t elf_pointer_at(struct elf_file *elf, uint64_t address)
{
    uint64_t pointer = 0;
    size_t available;
    const uint8_t *bytes = elf_bytes_at(elf, address, &available);

    if (!elf->has_read_pointers)
        read_relocations(elf);

    size_t after = elf->pointers.count ? vector_count_up_to(&elf->pointers, place, address) : 0;

    if (after > 0 && elf->pointers.items[after - 1].place == address)
        return elf->pointers.items[after - 1].target;
    if (bytes && available >= sizeof(pointer))
        memcpy(&pointer, bytes, sizeof(pointer));
    return pointer;
}
