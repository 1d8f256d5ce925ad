/* Where functions start and end, according to .eh_frame, which stripping leaves in place. */
#include "elf/private.h"

#include "abi/arch/frames.h"
#include "base/memory.h"

static struct cfi_region rest_of_segment(const struct elf_file *elf, uint64_t address)
{
    size_t size;
    const uint8_t *bytes = elf_bytes_at(elf, address, &size);

    return (struct cfi_region){bytes, size, address};
}

static struct cfi_region find_frames(struct elf_file *elf)
{
    const GElf_Phdr *header = elf_find_segment(elf, PT_GNU_EH_FRAME);
    struct elf_section section;

    if (!elf_is_native(elf))
        return (struct cfi_region){0};
    if (elf_find_section(elf, ".eh_frame", &section) && section.bytes)
        return (struct cfi_region){section.bytes, section.size, section.address};
    if (!header)
        return (struct cfi_region){0};

    struct cfi_region region = rest_of_segment(elf, header->p_vaddr);
    uint64_t address = cfi_frames_address(&region, header->p_vaddr);

    return address ? rest_of_segment(elf, address) : (struct cfi_region){0};
}

struct cfi_region elf_frames(struct elf_file *elf)
{
    if (!elf->has_sought_frames)
        elf->frames = find_frames(elf);
    elf->has_sought_frames = true;
    return elf->frames;
}

static int compare_functions(const void *left, const void *right)
{
    const struct elf_function *a = left;
    const struct elf_function *b = right;

    return ORDER(a->start, b->start);
}

static bool is_fragment(const struct cfi_region *frames, const struct cfi_entry *entry)
{
    struct unwind_rule rule = cfi_rule_at(frames, entry, entry->start);

    return rule.kind != UNWIND_END &&
           (rule.kind != UNWIND_SP || rule.offset != ARCH_ENTRY_CFA_OFFSET);
}

static struct elf_function describe(const struct cfi_region *frames, const struct cfi_entry *entry)
{
    return (struct elf_function){entry->start, entry->end, entry->lsda, (uint32_t)entry->offset,
                                 is_fragment(frames, entry)};
}

struct elf_functions elf_functions(struct elf_file *elf)
{
    if (!elf->has_read_functions) {
        struct cfi_region frames = elf_frames(elf);
        struct cfi_entry entry;

        for (uint64_t at = 0; at <= UINT32_MAX && cfi_next_entry(&frames, &at, &entry);)
            if (elf_is_code(elf, entry.start))
                vector_push(&elf->functions, describe(&frames, &entry));
        vector_sort(&elf->functions, compare_functions);
        elf->has_read_functions = true;
    }
    return (struct elf_functions){elf->functions.items, elf->functions.count};
}

static const struct elf_function *listed_function_at(struct elf_file *elf, uint64_t address)
{
    struct elf_functions functions = elf_functions(elf);
    size_t after = vector_count_up_to(&functions, start, address);

    return after > 0 && address < functions.items[after - 1].end ? &functions.items[after - 1]
                                                                 : NULL;
}

/* Reads only the entries that a search of .eh_frame_hdr meets, for as long as they are sound. */
static const struct elf_function *indexed_function_at(const struct elf_frame_entries *entries,
                                                      uint64_t address)
{
    struct elf_file *elf = entries->elf;
    struct cfi_region frames = elf_frames(elf);
    const struct elf_function *found = NULL;
    struct cfi_entry entry;

    if (!elf->indexed_functions)
        elf->indexed_functions = memory_alloc(entries->count * sizeof(*found));
    for (size_t low = 0, high = entries->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        struct elf_function *function = &elf->indexed_functions[middle];

        if (!function->end && elf_frame_entry(entries, middle, &entry) &&
            cfi_next_entry(&frames,
                           &(uint64_t){entries->region.address + entry.offset - frames.address},
                           &entry))
            *function = describe(&frames, &entry);
        if (!function->end)
            return listed_function_at(elf, address);
        if (function->start > address) {
            high = middle;
        } else {
            low = middle + 1;
            found = function;
        }
    }
    return found && address < found->end ? found : NULL;
}

const struct elf_function *elf_function_at(struct elf_file *elf, uint64_t address)
{
    if (!elf->has_read_functions) {
        struct elf_frame_entries entries = elf_frame_entries(elf);

        if (entries.header_address)
            return indexed_function_at(&entries, address);
    }
    return listed_function_at(elf, address);
}

static struct elf_frame_entries find_entries(struct elf_file *elf)
{
    const GElf_Phdr *header = elf_find_segment(elf, PT_GNU_EH_FRAME);
    struct cfi_region frames = elf_frames(elf);

    if (header && frames.bytes) {
        struct cfi_region both = rest_of_segment(elf, MIN(header->p_vaddr, frames.address));
        bool has_both = MAX(header->p_vaddr, frames.address) - both.address < both.size;
        uint64_t count = has_both ? cfi_index_count(&both, header->p_vaddr) : 0;

        if (count > 0 && cfi_frames_address(&both, header->p_vaddr) == frames.address)
            return (struct elf_frame_entries){elf, both, header->p_vaddr, count};
    }
    return (struct elf_frame_entries){elf, frames, 0, elf_functions(elf).count};
}

struct elf_frame_entries elf_frame_entries(struct elf_file *elf)
{
    if (!elf->frame_entries.elf)
        elf->frame_entries = find_entries(elf);
    return elf->frame_entries;
}

bool elf_frame_entry(const struct elf_frame_entries *entries, size_t index, struct cfi_entry *out)
{
    if (entries->header_address)
        return cfi_indexed_entry(&entries->region, entries->header_address, index, out) &&
               elf_is_code(entries->elf, out->start);
    return cfi_next_entry(&entries->region, &(uint64_t){entries->elf->functions.items[index].fde},
                          out);
}

bool elf_function_range_before(struct elf_file *elf, uint64_t address, struct elf_range *out)
{
    struct elf_frame_entries entries = elf_frame_entries(elf);
    struct cfi_entry entry;
    bool is_found = false;

    for (size_t low = 0, high = entries.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        bool is_sound = elf_frame_entry(&entries, middle, &entry);

        if (is_sound && entry.start > address) {
            high = middle;
            continue;
        }
        low = middle + 1;
        if (is_sound)
            *out = (struct elf_range){entry.start, entry.end};
        is_found |= is_sound;
    }
    return is_found;
}

bool elf_function_range_at(struct elf_file *elf, uint64_t address, struct elf_range *out)
{
    struct elf_frame_entries entries = elf_frame_entries(elf);
    struct cfi_entry entry;

    /* This search reads one entry, where the other maps a page for each step. */
    if (entries.header_address &&
        cfi_find_entry(&entries.region, entries.header_address, address, &entry) &&
        elf_is_code(elf, entry.start)) {
        *out = (struct elf_range){entry.start, entry.end};
        return true;
    }
    return elf_function_range_before(elf, address, out) && address < out->end;
}

/* GCC describes that part right after the function. */
const struct elf_function *elf_cold_part(struct elf_file *elf, const struct elf_function *function)
{
    struct cfi_region frames = elf_frames(elf);
    const struct elf_function *next = NULL;
    struct cfi_entry entry;

    for (uint64_t at = function->fde; !next && cfi_next_entry(&frames, &at, &entry);)
        if (entry.offset != function->fde)
            next = elf_function_at(elf, entry.start);
    return next && next->is_fragment ? next : NULL;
}

struct rule_search {
    uint64_t address;
    struct unwind_rule rule;
};

static bool keep_if_reached(void *context, uint64_t start, struct unwind_rule rule)
{
    struct rule_search *search = context;

    if (start <= search->address)
        search->rule = rule;
    return start <= search->address;
}

static struct unwind_rule rule_in_runtime_tables(struct elf_file *elf, uint64_t address)
{
    struct open_tables tables = elf_code_tables(elf);
    struct rule_search search = {address, {.kind = UNWIND_UNKNOWN}};

    if (tables.reader)
        tables.reader->visit_rules(tables.self, address, keep_if_reached, &search);
    return search.rule;
}

struct unwind_rule elf_unwind_rule_at(struct elf_file *elf, uint64_t address)
{
    const struct elf_function *function = elf_function_at(elf, address);
    struct cfi_region frames = elf_frames(elf);
    uint64_t at = function ? function->fde : 0;
    struct cfi_entry entry;

    if (!function || !cfi_next_entry(&frames, &at, &entry))
        return rule_in_runtime_tables(elf, address);
    return cfi_rule_at(&frames, &entry, address);
}
