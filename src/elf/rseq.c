/* Restartable sequences. librseq, tcmalloc and the kernel's examples list theirs in a section. */
#include "elf/private.h"

#include <linux/rseq.h>
#include <string.h>

static void read_table(struct elf_file *elf, const char *name)
{
    struct elf_section table;
    struct rseq_cs descriptor;

    if (!elf_find_section(elf, name, &table) || !table.bytes || table.size < sizeof(descriptor))
        return;
    for (size_t at = 0; at + sizeof(descriptor) <= table.size; at += sizeof(descriptor)) {
        uint64_t start =
            elf_pointer_at(elf, table.address + at + offsetof(struct rseq_cs, start_ip));

        memcpy(&descriptor, table.bytes + at, sizeof(descriptor));
        vector_push_in(&elf->arena, &elf->rseqs, {start, start + descriptor.post_commit_offset});
    }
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
