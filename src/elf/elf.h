/*
 * An executable or shared library, read lazily and shared by the processes that map it. Every
 * address here is as linked: add a module's bias for the address in a process. What these functions
 * return lives as long as the file, and is untrusted: escape names before printing them.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "abi/cfi.h"
#include "base/error.h"
#include "base/notice.h"
#include "elf/identity.h"

struct Elf;
struct elf_file;

enum symbol_kind {
    SYMBOL_FUNCTION,
    SYMBOL_INDIRECT_FUNCTION, /* an IFUNC: the address is its resolver's */
    SYMBOL_DATA,
    SYMBOL_THREAD_LOCAL, /* the address is an offset in the module's TLS block */
};

struct symbol {
    const char *name;    /* mangled, and without "@VERSION" */
    const char *version; /* "GLIBC_2.14", or NULL. With has_namesake, a source file: "util.c" */
    uint64_t address;
    uint64_t size; /* may be 0 */
    enum symbol_kind kind;
    bool is_global;      /* or weak */
    bool is_exported;    /* it is in .dynsym */
    bool is_from_tables; /* see runtime_tables.h */
    bool is_old_version; /* name@VERSION, which only old programs bind to */
    bool has_namesake;   /* it is a static function, and another function has its name */
};

/* Sorted by address, and among aliases the best name first. */
struct symbols {
    const struct symbol *items;
    size_t count;
};

struct elf_section {
    const uint8_t *bytes; /* NULL if the section takes no room in the file */
    uint64_t size;
    uint64_t address;
};

struct elf_note {
    const char *owner;
    uint32_t type;
    const uint8_t *bytes;
    size_t size;
};

/* A range of code that .eh_frame describes: a function, or a split-off part of one. */
struct elf_function {
    uint64_t start;
    uint64_t end;
    uint64_t lsda;    /* the address of its cleanups and catch clauses, or 0 */
    uint32_t fde;     /* offset in .eh_frame */
    bool is_fragment; /* its frame is already set up at `start`, so no call leads there */
};

struct elf_range {
    uint64_t start;
    uint64_t end;
};

/* .eh_frame's entries by address. With the file's own index of them, they take no memory. */
struct elf_frame_entries {
    struct elf_file *elf;
    struct cfi_region region;
    uint64_t header_address; /* of the index, or 0 */
    size_t count;
};

struct elf_functions {
    const struct elf_function *items; /* sorted by start */
    size_t count;
};

/*
 * Takes over `fd`, also on failure. `path` is the file's name under the directory `root_fd`, which
 * is borrowed, may be -1, and is searched for debug files before sonde's own root is.
 */
struct elf_file *elf_open(int fd, const char *path, int root_fd, struct error *error);
struct elf_file *elf_open_path(const char *path, struct error *error);
struct elf_file *elf_open_image(const void *bytes, size_t size, const char *name,
                                struct error *error); /* copies the bytes */
void elf_close(struct elf_file *elf);

/* Keeps a file of the registry of processes open, whether or not any process maps it. */
void elf_hold(struct elf_file *elf);

/* Gives back the pages of the file that have been read. They come again when they are needed. */
void elf_drop_pages(struct elf_file *elf);

const char *elf_path(const struct elf_file *elf);
int elf_descriptor(const struct elf_file *elf); /* -1 for an image */
struct Elf *elf_handle(const struct elf_file *elf);

/* For trouble with debug files, which any lookup can meet. Until then, none is downloaded. */
void elf_set_notifier(struct notifier chosen);

/* Asks debuginfod now, for one who will want names when it can no longer wait for them. */
void elf_prefetch_debug_file(struct elf_file *elf);

/* Leads to this very file while it is open, even if deleted or in another mount namespace. */
const char *elf_attach_path(const struct elf_file *elf);

bool elf_is_native(const struct elf_file *elf); /* built for sonde's architecture and word size */
uint64_t elf_entry_point(const struct elf_file *elf);
const char *elf_interpreter(struct elf_file *elf); /* NULL if there is none */
const char *elf_soname(struct elf_file *elf);      /* NULL if there is none */
const char *elf_build_id(struct elf_file *elf);    /* in hexadecimal; empty if there is none */

/* Defined ones, without repeats: from .dynsym, .symtab, debug files and runtime_tables.h. */
struct symbols elf_symbols(struct elf_file *elf);

/*
 * Far quicker in a large file. These have at least the symbols whose names hold the word, and those
 * that start at or cover the address. One symbol may be at different places in two answers.
 */
struct symbols elf_symbols_with(struct elf_file *elf, const char *word);
struct symbols elf_symbols_around(struct elf_file *elf, uint64_t address); /* tells no namesakes */

/* Prefers the default version and a global symbol. Also takes "name@VERSION". */
const struct symbol *elf_find_symbol(struct elf_file *elf, const char *name);

/* The same among .dynsym only, which is quicker, as it reads no debug file. */
const struct symbol *elf_find_export(struct elf_file *elf, const char *name);

/* The symbol that covers the address, or NULL: never merely the nearest one. */
const struct symbol *elf_symbol_at(struct elf_file *elf, uint64_t address);

/*
 * The same, or else the label of assembly that gives no size. It needs far less memory, but fills
 * in only the name, address, size, kind and what tells namesakes apart.
 */
bool elf_name_address(struct elf_file *elf, uint64_t address, struct symbol *out);

/* Whether the file has a C++ function with this mangled one's name, and other parameters. */
bool elf_is_overloaded(struct elf_file *elf, const char *mangled);

bool elf_address_to_offset(const struct elf_file *elf, uint64_t address, uint64_t *offset);
bool elf_offset_to_address(const struct elf_file *elf, uint64_t offset, uint64_t *address);
bool elf_is_code(const struct elf_file *elf, uint64_t address);

bool elf_next_code_segment(const struct elf_file *elf, size_t *next,
                           struct elf_range *out); /* from 0 */

/* The file's bytes at an address, and how many follow in its segment. NULL if it has none. */
const uint8_t *elf_bytes_at(const struct elf_file *elf, uint64_t address, size_t *available);

/* The pointer that is at an address once the file has been relocated, or 0. */
uint64_t elf_pointer_at(struct elf_file *elf, uint64_t address);

bool elf_find_section(struct elf_file *elf, const char *name, struct elf_section *out);

/* Whether the address is in a critical section of rseq(2), by the descriptors in __rseq_cs. */
bool elf_is_in_rseq(struct elf_file *elf, uint64_t address);

/* Visits a section's notes. *position starts at 0. */
bool elf_next_note(const struct elf_section *section, size_t *position, struct elf_note *out);

/* These work on stripped files too. One function may be at different places in two answers. */
struct elf_functions elf_functions(struct elf_file *elf);
const struct elf_function *elf_function_at(struct elf_file *elf, uint64_t address);

/* The same without a list of them all. An entry that is unsound, or not of code, is false. */
bool elf_function_range_at(struct elf_file *elf, uint64_t address, struct elf_range *out);
struct elf_frame_entries elf_frame_entries(struct elf_file *elf);
bool elf_frame_entry(const struct elf_frame_entries *entries, size_t index, struct cfi_entry *out);

/* Where the compiler has moved the rare paths of one of those functions, or NULL. */
const struct elf_function *elf_cold_part(struct elf_file *elf, const struct elf_function *function);

/* .eh_frame, which is empty if the file has none, and its rule for an address. */
struct cfi_region elf_frames(struct elf_file *elf);
struct unwind_rule elf_unwind_rule_at(struct elf_file *elf, uint64_t address);

/* The rules that only .debug_frame has, by address. False if there is none. `visit` may be NULL. */
bool elf_visit_debug_rules(struct elf_file *elf, cfi_row_visitor *visit, void *context);
