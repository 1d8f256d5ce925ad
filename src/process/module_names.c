/* The names by which a user may mean a module. */
#include "process/process.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"

#define VERSION_CHARACTERS "0123456789."

/* Whether only versions and ".so" follow: "8.2", ".so.6", "-2.31.so". */
static bool is_decoration(const char *rest)
{
    if (rest[0] == '-' && isdigit((unsigned char)rest[1]))
        rest++;
    rest += strspn(rest, VERSION_CHARACTERS);
    if (rest[-1] == '.' && string_starts_with(rest, "so"))
        rest += 2 + strspn(rest + 2, VERSION_CHARACTERS);
    return *rest == '\0';
}

static bool matches_stem(const char *pattern, const char *name)
{
    char stem[NAME_MAX + 1];

    snprintf(stem, sizeof(stem), "%s", name);
    for (size_t length = strlen(stem); length > 0; length--) {
        bool splits_number =
            isdigit((unsigned char)name[length - 1]) && isdigit((unsigned char)name[length]);

        stem[length] = '\0';
        if (!splits_number && is_decoration(name + length) && glob_matches(pattern, stem))
            return true;
    }
    return false;
}

/* A path can lead to the file through links, as /usr/bin/php and /lib do. */
static bool matches_path(const struct module *module, const char *pattern)
{
    int fd = process_open_file(module->process, pattern, O_PATH, 0);
    struct file_identity named = file_identity_of(fd, "");
    bool is_same = elf_is_file(module->elf, &named);

    file_close(&fd);
    return is_same || glob_matches(pattern, module->path) ||
           (string_starts_with(pattern, "./") && string_ends_with(module->path, pattern + 1));
}

static bool matches_properly(const struct module *module, const char *pattern)
{
    if (strchr(pattern, '/'))
        return matches_path(module, pattern);
    if (module->is_executable && string_equals(pattern, "a.out"))
        return true;
    if (glob_matches(pattern, module->name) || matches_stem(pattern, module->name))
        return true;

    const char *soname = elf_soname(module->elf);

    return soname && matches_stem(pattern, soname);
}

/* "sh" for the dash that was started by that name, "php" for libphp8.2.so, "ld.so". */
static bool matches_loosely(const struct module *module, const char *pattern)
{
    if (glob_is_pattern(pattern))
        return false;
    if (module->is_executable)
        return string_equals(pattern, module->process->name);
    if (string_starts_with(module->name, "ld-"))
        return matches_stem(pattern, "ld.so.1");
    return string_starts_with(module->name, "lib") && matches_stem(pattern, module->name + 3);
}

bool module_matches(const struct module *module, const char *pattern)
{
    if (matches_properly(module, pattern))
        return true;
    if (!matches_loosely(module, pattern))
        return false;
    vector_for_each(other, &module->process->modules)
        if (matches_properly(*other, pattern))
            return false;
    return true;
}

struct module *process_find_module(const struct process *process, const char *pattern)
{
    if (process->executable && module_matches(process->executable, pattern))
        return process->executable;
    vector_for_each(module, &process->modules)
        if (module_matches(*module, pattern))
            return *module;
    return NULL;
}
