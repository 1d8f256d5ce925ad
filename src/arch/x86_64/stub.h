/* What thread.c and continuation.c both know of the stub. */
#pragma once

#include <stdint.h>

/* The kernel's own error numbers, which a stopped thread shows in place of a result. */
enum {
    RESTART_IF_ASKED = 512,
    RESTART_ALWAYS = 513,
    RESTART_WITHOUT_HANDLER = 514,
    RESTART_FROM_BLOCK = 516,
};

extern const char stub_start[], stub_after_poll[], stub_after_step[];

static inline uint64_t stub_offset(const char *label)
{
    return (uintptr_t)label - (uintptr_t)stub_start;
}
