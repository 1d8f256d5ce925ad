/* See procfs.h. */
#include "base/procfs.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"

static bool read_formatted(struct text *out, const char *format, va_list arguments)
{
    char path[PATH_MAX];
    struct error error;

    vsnprintf(path, sizeof(path), format, arguments);
    text_truncate(out, 0);
    if (file_read(path, out, &error))
        return true;
    errno = error.number;
    return false;
}

bool procfs_read(struct text *out, const char *path, ...)
{
    va_list arguments;

    va_start(arguments, path);
    bool was_read = read_formatted(out, path, arguments);
    va_end(arguments);
    return was_read;
}

const char *procfs_field(const struct text *file, const char *label)
{
    const char *found = strstr(text_string(file), label);

    return found ? found + strlen(label) : "";
}

bool procfs_has(const char *words, const char *path, ...)
{
    struct text file = {0};
    va_list arguments;

    va_start(arguments, path);
    bool has = read_formatted(&file, path, arguments) && strstr(file.bytes, words);
    va_end(arguments);
    text_close(&file);
    return has;
}

uint64_t procfs_number(const char *label, uint64_t otherwise, const char *path, ...)
{
    struct text file = {0};
    va_list arguments;
    char *end;

    va_start(arguments, path);
    read_formatted(&file, path, arguments);
    va_end(arguments);

    const char *digits = procfs_field(&file, label);
    uint64_t number = strtoull(digits, &end, 0);

    if (end == digits)
        number = otherwise;
    text_close(&file);
    return number;
}

struct procfs_stat procfs_stat(const char *directory)
{
    struct procfs_stat stat = {0};
    struct text file = {0};

    procfs_read(&file, "%s/stat", directory);

    /* The name before it may hold spaces and parentheses. */
    const char *at = strrchr(text_string(&file), ')');

    for (int i = STAT_STATE; at && i <= STAT_CPU && (at = strchr(at + 1, ' ')); i++)
        stat.columns[i] = i == STAT_STATE ? (uint64_t)at[1] : strtoull(at, NULL, 10);
    text_close(&file);
    return stat;
}

bool procfs_is_kernel_thread(const char *directory)
{
    enum {
        PF_KTHREAD = 0x200000
    };

    return procfs_stat(directory).columns[STAT_FLAGS] & PF_KTHREAD;
}
