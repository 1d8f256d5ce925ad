/* What the files that implement elf.h and debug_info.h share. */
#pragma once

#include <gelf.h>

#include "base/arena.h"
#include "base/table.h"
#include "base/vector.h"
#include "elf/runtime_tables.h"

enum {
    MAX_NESTED_SYMBOLS = 32, /* how far back a symbol that covers an address is looked for */
    SYMBOLS_BETWEEN_DROPS = 1 << 13,
    SELECTION_FILTER_SIZE = 1024,
    SELECTION_FILTER_BYTES = 64, /* of a string table, to a place in the filter */
};

struct symbol_table {
    VECTOR_OF(struct symbol);
    bool is_loaded;
    uint32_t *by_name; /* open addressing; each holds an index + 1 */
    size_t slot_count;
};

/* The symbols whose names hold a word, or without one, those that may cover an address. */
struct selection {
    const char *word;
    uint64_t address;
    uint64_t function_start; /* a symbol without a size reaches the address from here on */
    bool is_outdated;        /* by a download. Its symbols may still be in use */
    struct symbol_table table;
    VECTOR(struct elf_range) hits;       /* in the string table that is being read */
    bool may_hit[SELECTION_FILTER_SIZE]; /* by selection_filter_index */
};

struct packed_symbol {
    const char *name;
    uint32_t address;
    uint32_t size : 29;
    uint32_t kind : 2;
    uint32_t has_namesake : 1;
};

struct packed_symbols {
    VECTOR_OF(struct packed_symbol);
    struct table namesakes; /* a row to its source file */
};

struct elf_pointer {
    uint64_t place;
    uint64_t target;
};

struct elf_file {
    const char *path;
    char attach_path[32];
    int fd;
    int root_fd;
    struct file_identity identity;
    uint64_t ends_hash;
    struct file_identity intact_identity; /* when `bytes` last had that hash */
    bool has_copy;                        /* `bytes` no longer follow the file */
    bool is_held;
    bool has_told_of_copy_up;
    bool is_on_overlay;
    uint64_t used_at_ns; /* when it was last found in a stack, or among a process's modules */
    Elf *handle;
    GElf_Ehdr header;
    const uint8_t *bytes;
    size_t size;
    VECTOR(GElf_Phdr) segments;
    struct arena arena;

    const char *build_id;
    const char *soname;
    bool has_read_soname;
    struct symbol_table exports;
    struct symbol_table symbols;
    bool has_lent_symbols; /* so they must stay as they are */
    VECTOR(struct selection *) selections;
    struct packed_symbols packed;
    VECTOR(wchar_t) families; /* these three are overloads.c's */
    struct table learned_families;
    struct table signatures;
    struct cfi_region frames;
    bool has_sought_frames;
    struct elf_frame_entries frame_entries; /* unknown until its `elf` is set */
    VECTOR(struct elf_function) functions;
    bool has_read_functions;
    struct elf_function *indexed_functions; /* until then: one for each entry, read on demand */
    VECTOR(struct elf_range) rseqs;         /* by address, in the arena */
    bool has_read_rseqs;
    VECTOR(struct elf_pointer) pointers; /* by place, in the arena */
    bool has_read_pointers;
    struct elf_file *debug_file;
    bool has_sought_debug_file;
    bool has_told_of_trouble;
    struct elf_file *mini_debug_file;
    bool has_tried_unpacking;
    bool is_unpacked;
    struct download *download;           /* that we went on without */
    struct symbol_table earlier_symbols; /* from before it came: they may still be in use */
    struct debug_info *debug_info;
    struct open_tables tables;
    bool has_sought_tables;
};

void elf_identify(struct elf_file *elf);

struct symbol_table *elf_read_symbols(struct elf_file *elf); /* without lending them */
struct symbol_table *elf_lend_symbols(struct elf_file *elf);

/* With all of the file's symbols, if `selection` is NULL. */
void elf_fill_symbols(struct elf_file *elf, struct symbol_table *table,
                      struct selection *selection);

struct symbol_table *elf_select_by_word(struct elf_file *elf, const char *word);
void elf_close_selections(struct elf_file *elf);
void selection_search(struct selection *selection, const Elf_Data *strings); /* sets its hits */

static inline size_t selection_filter_index(uint64_t name_offset)
{
    return name_offset / SELECTION_FILTER_BYTES % SELECTION_FILTER_SIZE;
}

/* Symbols come in no order, so it avoids branches that could go either way. */
static inline bool selection_takes(const struct selection *selection, const GElf_Sym *entry)
{
    if (!selection->word) {
        uint64_t distance = selection->address - entry->st_value;

        return distance < MAX(entry->st_size, selection->address - selection->function_start + 1) &&
               entry->st_value <= selection->address;
    }
    if (!selection->may_hit[selection_filter_index(entry->st_name)])
        return false;

    size_t after = vector_count_up_to(&selection->hits, start, entry->st_name);

    return after > 0 && entry->st_name < selection->hits.items[after - 1].end;
}

/* For each step of a pass over all symbols, so that names that nobody holds are never all resident.
 */
static inline void elf_pace_pages(struct elf_file *elf, size_t step)
{
    if ((step + 1) % SYMBOLS_BETWEEN_DROPS == 0 && !elf->has_lent_symbols)
        elf_drop_pages(elf);
}

void elf_close_symbols(struct symbol_table *table);
void elf_close_packed_symbols(struct elf_file *elf);

/* Of the table that elf_name_address uses. A symbol that is no function has no name. */
size_t elf_symbol_count(struct elf_file *elf);
const char *elf_function_name(const struct elf_file *elf, size_t index);

/* The last function to start at or before the address. */
bool elf_function_range_before(struct elf_file *elf, uint64_t address, struct elf_range *out);

const GElf_Phdr *elf_find_segment(const struct elf_file *elf, uint32_t type);

/* The next section of this type after `previous`, which may be NULL. */
Elf_Scn *elf_next_section(const struct elf_file *elf, Elf_Scn *previous, uint32_t type,
                          GElf_Shdr *header);

/* In hexadecimal; empty if the size is no build id's. */
const char *elf_spell_build_id(struct arena *arena, const uint8_t *bytes, size_t size);

struct elf_file *elf_debug_file(struct elf_file *elf);

/* MiniDebugInfo: the symbols that .dynsym lacks, in a packed ELF file inside this one. */
struct elf_file *elf_mini_debug_file(struct elf_file *elf);

/* Must come before libelf or libdw reads a compressed section. False, with a notice, if it's bad.
 */
bool elf_unpack(struct elf_file *elf);

/* Whether libdw may be left to open the split DWARF that `holder` names. If not, says why. */
bool elf_has_split_file(struct elf_file *holder, const char *directory, const char *name);

void elf_tell_of_trouble(struct elf_file *elf, const char *trouble); /* once for a file */

/* If a download has come since, has what was read without it read again. */
void elf_take_download(struct elf_file *elf);

/* Opens the file of shared DWARF that `holder`, which is `elf` or its debug file, refers to. */
struct elf_file *elf_open_supplement(struct elf_file *elf, struct elf_file *holder);

void debug_info_retry(struct elf_file *elf); /* forgets that no DWARF was found */
void debug_info_close(struct debug_info *info);
