/* Tells one run of a program, with all its forks, from every other. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "abi/image.h"

/* Reads the program image of /proc/N, and the N of its parent. */
bool process_image_read(const char *directory, struct process_image *image, pid_t *parent);

static inline bool process_image_equals(const struct process_image *a,
                                        const struct process_image *b)
{
    return a->start_code == b->start_code && a->start_stack == b->start_stack;
}
