/* What a PHP program, library or extension says of itself on disk. It is read once for each file.
 */
#pragma once

#include "languages/php/zend/layout.h"

struct php_file {
    struct elf_file *elf;
    struct arena *arena;
    bool has_been_read;
    bool is_understood;
    struct error failure; /* if it is not */
    struct php_layout layout;
    struct php_variables variables;
};

/* For a file that holds the engine. The result lasts as long as the file. */
const struct php_file *php_file_read(struct elf_file *elf);

/* ZEND_MODULE_API_NO, or 0. `kind` is what follows it in the build id, such as ",NTS". */
uint32_t php_file_api(struct elf_file *elf, const char **kind);

/* PHP_VERSION_ID, such as 80224; or 0. */
uint32_t php_file_release(struct elf_file *elf);

/* The string that the pointer at an address leads to; empty if there is none. */
const char *php_file_text_at(struct elf_file *elf, uint64_t address);
