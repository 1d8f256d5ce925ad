/* objects.h for the host, where a reader's `process` is a struct process. */
#pragma once

#include <linux/types.h>

#include "process/process.h"

static inline bool python_read(const void *process, void *to, __u32 size, __u64 address)
{
    return process_read(process, address, to, size);
}

#include "languages/python/cpython/objects.h"
