/*
 * Searches machine code without decoding it, which is a hundred times faster. Everything that is
 * there is found, and also bytes in the middle of other instructions that happen to look alike.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    SCAN_SHORT_JUMP_REACH = 130,
    SCAN_LONG_JUMP_BYTES = 6, /* at most */
};

/* `from` is an address within the instruction. */
typedef void scan_visitor(void *context, uint64_t from, uint64_t target);

struct scan {
    const uint8_t *bytes;
    size_t size;
    uint64_t address;
    scan_visitor *visit;
    void *context;
};

/* Jumps that leave the bytes. */
void scan_long_jumps(const struct scan *scan);
void scan_short_jumps(const struct scan *scan);

/* Long jumps to the `size` bytes at `start`, some of them twice. It is as quick as memory. */
void scan_long_jumps_to(const struct scan *scan, uint64_t start, uint64_t size);

/* Instructions that read the word at `target`, or take its address. */
void scan_references(const struct scan *scan, uint64_t target);
