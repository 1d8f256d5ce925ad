/* What Python's part of the stack walker sends. Compiled both for the host and for BPF. */
#pragma once

#include <linux/types.h>

/* A stack entry's `extra`. Its `detail` is the offset of the instruction, in bytes. */
enum python_entry_kind {
    PYTHON_ENTRY_SENT,   /* its address is the key of code that has been sent in pieces */
    PYTHON_ENTRY_UNREAD, /* its address is that of the code object, for sonde to read */
    PYTHON_ENTRY_UNKNOWN,
};

/* What is needed of a code object to name its frames. */
enum python_part {
    PYTHON_NAME,
    PYTHON_FILE,
    PYTHON_LINES,
    PYTHON_PARTS,
};

enum {
    PYTHON_PIECE_BYTES = 1024,
    PYTHON_MAX_STRING_BYTES = 4096,
    PYTHON_MAX_LINES_BYTES = 256 << 10,
    PYTHON_MAX_THREADS = 1 << 14,
    PYTHON_MAX_SENT_CODES = 1 << 16,
};

/* The contents of a string or of bytes. */
struct python_contents {
    __u64 address;
    __u32 size;
    __u32 width; /* of a character */
};

/* The messages of the ring `python_pieces`: each part of a code in turn, from its start. */
struct python_piece {
    __u64 key;
    struct python_contents whole;
    __u32 offset;
    __s32 first_line;
    __u32 part;
    __u32 minor;
    __u64 words[PYTHON_PIECE_BYTES / sizeof(__u64) + 1]; /* the unused ones are not sent */
};
