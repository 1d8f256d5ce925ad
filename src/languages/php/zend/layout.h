/* Learns how a PHP lays out its data, from its own code. There is no table of versions. */
#pragma once

#include "base/error.h"
#include "languages/php/abi/zend.h"

struct elf_file;

/* Where the file has variables that it does not export, as linked. */
struct php_variables {
    uint64_t user_handlers; /* zend_user_opcode_handlers */
    uint64_t thread_table;  /* this and the next are 0 unless it is thread-safe */
    uint64_t thread_table_size;
};

/* The message of a failure goes on from "the PHP in process N". */
bool php_layout_derive(struct elf_file *elf, struct php_layout *layout,
                       struct php_variables *variables, struct error *error);
