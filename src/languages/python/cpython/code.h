/* sonde's copy of what names a code object's frames. */
#pragma once

#include "base/text.h"
#include "languages/python/abi/layout.h"
#include "languages/python/abi/stack.h"
#include "process/process.h"

/* A zeroed one is empty. */
struct python_code {
    struct text parts[PYTHON_PARTS]; /* as they lay in the process */
    unsigned widths[PYTHON_PARTS];
    unsigned minor;
    int32_t first_line;
};

bool python_code_read(struct python_code *code, const struct process *process,
                      const struct python_view *view, uint64_t address);
void python_code_close(struct python_code *code);

/* Its name or its file, in UTF-8. */
const char *python_code_string(const struct python_code *code, enum python_part part,
                               struct arena *arena);

unsigned python_code_line(const struct python_code *code, int32_t position);
