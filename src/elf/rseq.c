/* Restartable sequences. librseq, tcmalloc and the kernel's examples list theirs in a section. */
#include "elf/private.h"

#include <linux/rseq.h>
#include <string.h>

/* Some linkers leave an address in position-independent code as 0, and put it in the relocation. */
static void relocate_starts(struct elf_file *elf, uint64_t table, struct elf_range *ranges,
                            size_t count)
{
    GElf_Shdr header;
    GElf_Rela relocation;

    for (Elf_Scn *section = NULL; (section = elf_next_section(elf, section, SHT_RELA, &header));) {
        Elf_Data *data = header.sh_flags & SHF_ALLOC ? elf_getdata(section, NULL) : NULL;

        for (int i = 0; data && gelf_getrela(data, i, &relocation); i++) {
            uint64_t at = relocation.r_offset - table - offsetof(struct rseq_cs, start_ip);
            uint64_t index = at / sizeof(struct rseq_cs);

            if (at % sizeof(struct rseq_cs) != 0 || index >= count)
                continue;
            ranges[index].end += relocation.r_addend - ranges[index].start;
            ranges[index].start = relocation.r_addend;
        }
    }
}

static void read_table(struct elf_file *elf, const char *name)
{
    size_t first = elf->rseqs.count;
    struct elf_section table;
    struct rseq_cs descriptor;

    if (!elf_find_section(elf, name, &table) || !table.bytes || table.size < sizeof(descriptor))
        return;
    for (size_t at = 0; at + sizeof(descriptor) <= table.size; at += sizeof(descriptor)) {
        memcpy(&descriptor, table.bytes + at, sizeof(descriptor));
        vector_push_in(&elf->arena, &elf->rseqs,
                       {descriptor.start_ip, descriptor.start_ip + descriptor.post_commit_offset});
    }
    relocate_starts(elf, table.address, elf->rseqs.items + first, elf->rseqs.count - first);
}

bool elf_is_in_rseq(struct elf_file *elf, uint64_t address)
{
    size_t begun;

    if (!elf->has_read_rseqs) {
        elf->has_read_rseqs = true;
        read_table(elf, "__rseq_cs");
        read_table(elf, "__rseq_table"); /* its older name */
        vector_sort(&elf->rseqs, vector_compare_first_words);
    }
    if (elf->rseqs.count == 0)
        return false;
    begun = vector_count_up_to(&elf->rseqs, start, address);
    return begun > 0 && address < elf->rseqs.items[begun - 1].end;
}
