/* .debug_frame, which takes the place of .eh_frame in code that is built without unwind tables. */
#include "elf/private.h"

#include "base/text.h"

enum {
    LARGEST_PARTIAL_BYTES = 1 << 14, /* of an .eh_frame that has only what was linked in */
};

static struct cfi_region debug_frames_in(struct elf_file *holder)
{
    size_t names;
    GElf_Shdr header;

    if (!holder || !elf_find_section(holder, ".debug_frame", &(struct elf_section){0}) ||
        !elf_unpack(holder))
        return (struct cfi_region){0};
    elf_getshdrstrndx(holder->handle, &names);
    for (Elf_Scn *section = NULL;
         (section = elf_next_section(holder, section, SHT_PROGBITS, &header));) {
        const char *name = elf_strptr(holder->handle, names, header.sh_name);
        Elf_Data *data;

        if (name && string_equals(name, ".debug_frame") &&
            (!(header.sh_flags & SHF_COMPRESSED) || elf_compress(section, 0, 0) > 0) &&
            (data = elf_getdata(section, NULL)) && data->d_buf)
            return (struct cfi_region){data->d_buf, data->d_size, .is_debug_frame = true};
    }
    return (struct cfi_region){0};
}

/* A debug file is only worth opening if .eh_frame leaves out much of the code. */
static struct cfi_region find_debug_frames(struct elf_file *elf)
{
    struct cfi_region own = elf_is_native(elf) ? debug_frames_in(elf) : (struct cfi_region){0};
    struct elf_section code;
    uint64_t covered = 0;

    if (own.bytes || !elf_is_native(elf) || !elf_find_section(elf, ".text", &code))
        return own;
    if (elf_frames(elf).size > LARGEST_PARTIAL_BYTES)
        return own;

    struct elf_functions functions = elf_functions(elf);

    vector_for_each(function, &functions)
        if (function->start - code.address < code.size)
            covered += function->end - function->start;
    return covered < code.size / 2 ? debug_frames_in(elf_debug_file(elf)) : own;
}

static int compare_entries(const void *left, const void *right)
{
    const struct cfi_entry *a = left;
    const struct cfi_entry *b = right;

    return ORDER(a->start, b->start);
}

bool elf_visit_debug_rules(struct elf_file *elf, cfi_row_visitor *visit, void *context)
{
    struct cfi_region frames =
        elf_runtime_tables(elf).reader ? (struct cfi_region){0} : find_debug_frames(elf);
    VECTOR(struct cfi_entry) entries = {0};
    struct cfi_entry next;

    for (uint64_t at = 0; visit && cfi_next_entry(&frames, &at, &next);)
        if (next.start != 0 && elf_is_code(elf, next.start) && !elf_function_at(elf, next.start))
            vector_push(&entries, next);
    vector_sort(&entries, compare_entries);
    vector_for_each(entry, &entries) {
        cfi_visit_rows(&frames, entry, visit, context);
        visit(context, entry->end, (struct unwind_rule){.kind = UNWIND_UNKNOWN});
    }
    vector_close(&entries);
    return frames.bytes != NULL;
}
