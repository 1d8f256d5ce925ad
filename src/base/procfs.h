/*
 * The small text files of /proc and /sys. Paths are formats. A file that can't be read counts as
 * empty, since its process may have exited, or this kernel may not have it.
 */
#pragma once

#include <stdint.h>

#include "base/text.h"

/* Replaces the contents of `out`. False with errno set. */
bool procfs_read(struct text *out, const char *path, ...) PRINTF_LIKE(2, 3);

/* What follows a label such as "\nState:\t", or "" if it is not there. */
const char *procfs_field(const struct text *file, const char *label);

bool procfs_has(const char *words, const char *path, ...) PRINTF_LIKE(2, 3);

/* The number that follows the label, which is "" for a file of one number; or `otherwise`. */
uint64_t procfs_number(const char *label, uint64_t otherwise, const char *path, ...)
    PRINTF_LIKE(3, 4);

/* Columns of /proc/PID/stat, as proc(5) counts them. */
enum {
    STAT_STATE = 3, /* a letter */
    STAT_PARENT = 4,
    STAT_FLAGS = 9,
    STAT_USER_TIME = 14,
    STAT_SYSTEM_TIME = 15,
    STAT_THREADS = 20,
    STAT_START_TIME = 22,
    STAT_START_CODE = 26,
    STAT_START_STACK = 28,
    STAT_CPU = 39,
};

struct procfs_stat {
    uint64_t columns[STAT_CPU + 1];
};

/* Of the process or thread that has this directory. All 0 if it has gone. */
struct procfs_stat procfs_stat(const char *directory);
bool procfs_is_kernel_thread(const char *directory);
