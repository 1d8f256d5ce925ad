/* The maps through which BPF code reads PHP. Compiled both for the host and for BPF. */
#pragma once

#include "abi/image.h"
#include "languages/php/abi/zend.h"

struct php_code_range {
    uint64_t start;
    uint64_t size;
};

/* The values of the map `php_processes`, by program image. */
struct php_view {
    struct php_places places;
    struct php_code_range interpreter[2]; /* execute_ex, and its cold part */
    struct php_code_range on_malloc[2];   /* what USE_ZEND_ALLOC=0 sends every value through */
    uint64_t dispatch;                    /* in execute_ex, whose frame the JIT's code runs in */
    uint16_t opline_register;             /* its offset in a struct pt_regs */
    uint16_t frame_register;
    uint32_t is_apache;
    struct php_layout layout;
};

/* A name is copied while the function runs, as it may be gone with the request. */
struct php_copied_string {
    uint64_t address; /* for sonde to read, if the process had not touched that page */
    char text[248];
};

/* The values of the map `php_functions`, whose keys are the addresses in PHP's stack entries. */
struct php_function_names {
    struct php_copied_string class;
    struct php_copied_string function;
    struct php_copied_string file;
};

/* A stack entry's `extra`. Its `detail` is the line. */
enum php_frame_kind {
    PHP_FRAME_FUNCTION,
    PHP_FRAME_MAIN,
    PHP_FRAME_INCLUDE,
};
