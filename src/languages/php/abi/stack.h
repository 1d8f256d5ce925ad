/* The maps through which BPF code reads PHP. Compiled both for the host and for BPF. */
#pragma once

#include "abi/image.h"
#include "languages/php/abi/zend.h"

struct php_code_range {
    uint64_t start;
    uint64_t size;
};

/* Opcache's shared memory, or zeros. */
struct php_opcache {
    uint64_t start;
    uint64_t inode;
    uint32_t size_word; /* this and the next count from its start */
    uint32_t globals_word;
};

/* The values of the map `php_processes`, by program image. */
struct php_view {
    struct php_places places;
    struct php_code_range interpreter[2]; /* execute_ex, and its cold part */
    struct php_code_range on_malloc[2];   /* what USE_ZEND_ALLOC=0 sends every value through */
    uint64_t dispatch;                    /* in execute_ex, whose frame the JIT's code runs in */
    uint16_t opline_register;             /* its offset in a struct pt_regs */
    uint16_t frame_register;
    uint8_t is_apache;
    uint8_t is_library;
    uint8_t is_command; /* it runs one request. The walker sets this, and then clears `sapi` */
    uint64_t sapi;      /* the address of sapi_module, if it may be a command */
    struct php_opcache opcache;
    struct php_layout layout;
};

enum php_name_part {
    PHP_NAME_CLASS,
    PHP_NAME_FUNCTION,
    PHP_NAME_FILE,
    PHP_NAMES,
};

enum {
    PHP_NAME_BYTES = 248,
};

/* Names are copied while the function runs, as they may be gone with the request. */
struct php_names_message {
    uint16_t kind;                 /* see enum stack_message_kind */
    uint64_t key;                  /* the address in the function's stack entries */
    uint64_t addresses[PHP_NAMES]; /* for sonde to read, if the process had not touched that page */
    char texts[PHP_NAMES * PHP_NAME_BYTES]; /* one after another, each with its NUL */
};

/* A stack entry's `extra`. Its `detail` is the line. */
enum php_frame_kind {
    PHP_FRAME_FUNCTION,
    PHP_FRAME_MAIN,
    PHP_FRAME_INCLUDE,
};
