/* Reads one of PHP's exported functions, to see which members of its structures that touches. */
#pragma once

#include "base/vector.h"
#include "elf/elf.h"

/* What a pointer leads to. */
enum zend_struct {
    IN_UNKNOWN,
    IN_FILE, /* the offset is an address, as linked */
    IN_EXECUTOR,
    IN_COMPILER,
    IN_FRAME,
    IN_FUNCTION,
    IN_ARGUMENT, /* whatever else a function is given */
    IN_CONSTANT, /* no pointer: the offset is a number that something is compared with */
};

enum access_kind {
    ACCESS_READ = 1 << 0,
    ACCESS_WRITE = 1 << 1,
    ACCESS_ADDRESS = 1 << 2, /* the member's address is stored somewhere */
    ACCESS_FOLLOW = 1 << 3,  /* a variable of the file holds a pointer to an array of pointers */
};

struct access {
    enum zend_struct in;
    uint64_t offset;
    unsigned size;
    unsigned kinds;
};

/* Roughly in the order in which the code runs. */
struct accesses {
    VECTOR_OF(struct access);
};

struct witness {
    const char *function;
    enum zend_struct parameters[2];
    bool is_of_compiler; /* whose globals are followed, in place of the executor's */
};

/* `running_frame` is the offset of current_execute_data, or 0 while that is not known. */
struct accesses php_accesses_of(struct elf_file *elf, const struct witness *witness,
                                uint64_t running_frame);
