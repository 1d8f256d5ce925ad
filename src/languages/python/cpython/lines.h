/* From an instruction to its line, by a code object's table. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct python_lines {
    const uint8_t *bytes; /* untrusted */
    size_t size;
    unsigned minor; /* the version decides the format */
    int32_t first_line;
};

/* `position` is in bytes. 0 if that instruction has no line. */
unsigned python_line_at(const struct python_lines *lines, int32_t position);
