/*
 * The loaded files and their unwind tables. sonde lists those that it finds at the start. Later
 * ones are read from the dynamic linker's list, in its hook, where it holds its own lock.
 */
#include <link.h>
#include <string.h>

#include "abi/cfi.h"
#include "agents/heap/pages.h"

enum {
    HASHED_CODE_PAGES = 16,
    TRUSTED_PAGES = 3,
};

/* What follows a struct r_debug of version 2: the list of the next dlmopen namespace. */
struct debug_record {
    struct r_debug base;
    const struct debug_record *next;
};

/* The last that one search has probed, as it goes back and forth between an entry and its CIE. */
struct probed_pages {
    uint64_t ends[TRUSTED_PAGES];
    unsigned count;
};

/* A program can unmap or protect its tables, and their file can be truncated. */
static bool can_read_table(void *context, const uint8_t *byte)
{
    struct probed_pages *probed = context;
    uint64_t end = (uintptr_t)byte | (HEAP_PAGE_BYTES - 1);

    for (size_t i = 0; i < TRUSTED_PAGES; i++)
        if (probed->ends[i] == end)
            return true;
    if (!pages_probe(end / HEAP_PAGE_BYTES))
        return false;
    probed->ends[probed->count++ % TRUSTED_PAGES] = end;
    return true;
}

static bool find_indexed_entry(const struct heap_object *object, const struct cfi_region *region,
                               uint64_t pc, struct cfi_entry *entry)
{
    const struct heap_index_row *rows = (const void *)object->index;
    uint32_t low = 0;

    for (uint32_t high = object->index_rows; high - low > 1;) {
        uint32_t middle = low + (high - low) / 2;

        *(object->start + rows[middle].start <= pc ? &low : &high) = middle;
    }

    uint64_t offset = rows[low].entry_offset;

    return cfi_next_entry(region, &offset, entry) && entry->start <= pc && pc < entry->end;
}

static struct unwind_rule find_listed_rule(const struct heap_object *object, uint64_t pc)
{
    const struct heap_rule_row *rows = (const void *)object->rules;
    uint64_t after = 0;

    for (uint64_t high = object->rule_rows; after < high;) {
        uint64_t middle = after + (high - after) / 2;

        if (rows[middle].start <= pc)
            after = middle + 1;
        else
            high = middle;
    }
    return after > 0 ? rows[after - 1].rule : (struct unwind_rule){.kind = UNWIND_UNKNOWN};
}

struct unwind_rule objects_find_rule(uint64_t pc, uint16_t *file)
{
    for (uint64_t i = 0; i < LOAD(heap_setup.object_count); i++) {
        const struct heap_object *object = &heap_setup.objects[i];

        if (pc >= __atomic_load_n(&object->end, __ATOMIC_ACQUIRE) || pc < object->start)
            continue;

        struct probed_pages probed = {0};
        struct cfi_region region = {(const uint8_t *)object->region, object->region_size,
                                    object->region, can_read_table, &probed};
        struct cfi_entry entry;

        *file = object->file;
        pc -= object->shift;
        if (object->header ? cfi_find_entry(&region, object->header, pc, &entry)
                           : object->index_rows && find_indexed_entry(object, &region, pc, &entry))
            return cfi_rule_at(&region, &entry, pc);
        return find_listed_rule(object, pc);
    }
    return (struct unwind_rule){.kind = UNWIND_UNKNOWN};
}

static bool is_same_file(const struct heap_file *file, const struct link_map *map, size_t length,
                         uint64_t header_hash, uint64_t code_hash)
{
    return LOAD(file->is_ready) && file->bias == map->l_addr && file->header_hash == header_hash &&
           file->code_hash == code_hash && memcmp(file->path, map->l_name, length + 1) == 0;
}

/* A library that comes and goes at one address keeps one number, until it is built anew. */
static uint16_t number_file(const struct link_map *map, uint64_t code_hash)
{
    struct heap_channel *channel = heap_setup.channel;
    uint64_t header_hash = heap_hash_words(0, (const void *)map->l_addr, HEAP_HEADER_WORDS);
    size_t length = strlen(map->l_name);
    uint32_t number;

    if (length >= HEAP_PATH_BYTES)
        return 0;
    for (number = 1; number < LOAD(channel->files_used) && number < HEAP_FILES; number++)
        if (is_same_file(&channel->files[number], map, length, header_hash, code_hash))
            return number;
    number = ADD(channel->files_used, 1);
    if (number >= HEAP_FILES)
        return 0;
    channel->files[number].bias = map->l_addr;
    channel->files[number].header_hash = header_hash;
    channel->files[number].code_hash = code_hash;
    memcpy(channel->files[number].path, map->l_name, length);
    __atomic_store_n(&channel->files[number].is_ready, 1, __ATOMIC_RELEASE);
    return number;
}

static uint64_t hash_code(uint64_t hash, uint64_t start, uint64_t end)
{
    uint64_t first = start / HEAP_PAGE_BYTES;

    for (uint64_t page = first;
         page < heap_pages(end) && page < first + HASHED_CODE_PAGES && pages_probe(page); page++)
        hash = heap_hash_words(hash, (const void *)(page * HEAP_PAGE_BYTES),
                               HEAP_PAGE_BYTES / sizeof(uint64_t));
    return hash;
}

static bool describe(const struct link_map *map, struct heap_object *out)
{
    const Elf64_Ehdr *elf = (const void *)map->l_addr;

    if (!elf || map->l_addr % HEAP_PAGE_BYTES || !pages_can_read(map->l_addr, 1) ||
        memcmp(elf->e_ident, ELFMAG, SELFMAG) != 0 ||
        elf->e_phoff + elf->e_phnum * sizeof(Elf64_Phdr) > HEAP_PAGE_BYTES)
        return false;

    const Elf64_Phdr *segments = (const void *)(map->l_addr + elf->e_phoff);
    uint64_t code_hash = 0;

    *out = (struct heap_object){.start = map->l_addr};
    for (size_t i = 0; i < elf->e_phnum; i++)
        if (segments[i].p_type == PT_GNU_EH_FRAME)
            out->header = map->l_addr + segments[i].p_vaddr;
    for (size_t i = 0; i < elf->e_phnum; i++) {
        uint64_t start = map->l_addr + segments[i].p_vaddr;

        if (segments[i].p_type != PT_LOAD)
            continue;
        out->end = start + segments[i].p_memsz;
        if ((segments[i].p_flags & (PF_R | PF_W | PF_X)) == (PF_R | PF_X))
            code_hash = hash_code(code_hash, start, out->end);
        if (out->header >= start && out->header < out->end) {
            out->region = start;
            out->region_size = segments[i].p_memsz;
        }
    }
    out->file = number_file(map, code_hash);
    return true;
}

static void add(const struct link_map *map, bool *is_listed)
{
    uint64_t unused = heap_setup.object_count;
    struct heap_object object;

    for (uint64_t i = 0; i < heap_setup.object_count; i++) {
        const struct heap_object *known = &heap_setup.objects[i];

        if ((uintptr_t)map->l_ld >= known->start && (uintptr_t)map->l_ld < known->end) {
            is_listed[i] = true;
            return;
        }
        if (!known->end)
            unused = i;
    }
    if (unused == HEAP_OBJECTS || !describe(map, &object))
        return;

    uint64_t end = object.end;

    if (object.start < heap_setup.unloaded_end && end > heap_setup.unloaded_start)
        object.file |= HEAP_FILE_IS_AMBIGUOUS;

    /* Other threads are reading the table, and ignore the row until it has an end. */
    object.end = 0;
    heap_setup.objects[unused] = object;
    __atomic_store_n(&heap_setup.objects[unused].end, end, __ATOMIC_RELEASE);
    is_listed[unused] = true;
    if (unused == heap_setup.object_count)
        STORE(heap_setup.object_count, unused + 1);
    walk_forget_rules_in(object.start, end);
}

static void remove_object(struct heap_object *object)
{
    uint64_t end = object->end;

    if (!heap_setup.unloaded_end || object->start < heap_setup.unloaded_start)
        heap_setup.unloaded_start = object->start;
    if (object->end > heap_setup.unloaded_end)
        heap_setup.unloaded_end = object->end;
    STORE(object->end, 0);
    walk_forget_rules_in(object->start, end);
    pages_forget(object->start, end - object->start);
}

static const struct debug_record *next_namespace(const struct debug_record *record)
{
    return record->base.r_version >= 2 ? record->next : NULL;
}

bool objects_update(void)
{
    static bool is_listed[HEAP_OBJECTS];
    const struct debug_record *first = (const void *)heap_setup.debug_record;

    for (const struct debug_record *record = first; record; record = next_namespace(record))
        if (record->base.r_state != RT_CONSISTENT)
            return false;

    memset(is_listed, 0, sizeof(is_listed));
    for (const struct debug_record *record = first; record; record = next_namespace(record))
        for (const struct link_map *map = record->base.r_map; map; map = map->l_next)
            add(map, is_listed);
    for (uint64_t i = 0; first && i < heap_setup.object_count; i++)
        if (!is_listed[i] && !heap_setup.objects[i].is_lasting && heap_setup.objects[i].end)
            remove_object(&heap_setup.objects[i]);
    return true;
}
