/* See selection.h. */
#include "process/selection.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/procfs.h"

#define CGROUP_MOUNT "/sys/fs/cgroup"

bool selection_is_given(const struct selection *selection)
{
    return selection->names.count || selection->units.count || selection->cgroups.count ||
           selection->containers.count;
}

void selection_describe(const struct selection *selection, struct text *out)
{
    const struct strings *lists[] = {&selection->names, &selection->units, &selection->cgroups,
                                     &selection->containers};
    const char *const options[] = {"name", "unit", "cgroup", "container"};
    size_t start = out->length;

    for (size_t i = 0; i < COUNT_OF(lists); i++)
        vector_for_each(item, lists[i])
            text_printf(out, "%s--%s %s", out->length > start ? " " : "", options[i], *item);
}

struct strings selector_names(const struct selector *selector, pid_t pid, struct arena *arena)
{
    struct strings names = {0};
    struct strings words = {0};
    struct text file = {0};
    char program[PATH_MAX] = "";

    if (readlink(arena_format(arena, "/proc/%d/exe", pid), program, sizeof(program) - 1) > 0) {
        if (string_ends_with(program, " (deleted)"))
            *strrchr(program, ' ') = '\0';
        vector_push_in(arena, &names, arena_string(arena, string_basename(program)));
    }
    if (procfs_read(&file, "/proc/%d/comm", pid) && file.length > 0)
        vector_push_in(arena, &names, arena_substring(arena, file.bytes, file.length - 1));
    procfs_read(&file, "/proc/%d/cmdline", pid);
    for (size_t at = 0; at < file.length; at += strlen(file.bytes + at) + 1)
        vector_push_in(arena, &words, arena_string(arena, file.bytes + at));
    if (words.count > 0)
        selector->name_program(&words, arena, &names);
    text_close(&file);
    return names;
}

static bool has_name(const struct selector *selector, pid_t pid, struct arena *arena)
{
    struct strings names = selector_names(selector, pid, arena);

    vector_for_each(glob, &selector->selection->names)
        vector_for_each(name, &names)
            if (fnmatch(*glob, *name, 0) == 0)
                return true;
    return false;
}

static bool is_within(const char *glob, const char *path)
{
    return fnmatch(glob, path, FNM_LEADING_DIR) == 0;
}

/* As /proc shows it, or as it is mounted. */
static bool is_in_cgroup(const char *given, const char *controllers, const char *path,
                         struct arena *arena)
{
    size_t length = strlen(given);

    while (length > 0 && given[length - 1] == '/')
        length--;

    const char *glob = arena_format(arena, "%s%.*s", *given == '/' ? "" : "/", (int)length, given);
    const char *folder = *controllers
                             ? strchr(controllers, '=') ? strchr(controllers, '=') + 1 : controllers
                             : "unified";

    return is_within(glob, path) ||
           is_within(glob, arena_format(arena, CGROUP_MOUNT "/%s%s", folder, path)) ||
           (!*controllers && is_within(glob, arena_format(arena, CGROUP_MOUNT "%s", path)));
}

static bool is_in_unit(const char *unit, const char *path, struct arena *arena)
{
    return fnmatch(arena_format(arena, "*/%s.service", unit), path,
                   FNM_LEADING_DIR | FNM_NOESCAPE) == 0 ||
           (strchr(unit, '.') &&
            fnmatch(arena_format(arena, "*/%s", unit), path, FNM_LEADING_DIR | FNM_NOESCAPE) == 0);
}

/* A line is "NUMBER:CONTROLLERS:PATH". */
static bool has_cgroups(const struct selection *selection, pid_t pid, struct arena *arena)
{
    bool has_unit = selection->units.count == 0;
    bool has_cgroup = selection->cgroups.count == 0;
    struct text file = {0};

    if (!has_unit || !has_cgroup)
        procfs_read(&file, "/proc/%d/cgroup", pid);
    for (char *rest = file.bytes, *path; (path = strsep(&rest, "\n"));) {
        strsep(&path, ":");

        const char *controllers = strsep(&path, ":");

        if (!path)
            continue;
        vector_for_each(unit, &selection->units)
            has_unit |= is_in_unit(*unit, path, arena);
        vector_for_each(cgroup, &selection->cgroups)
            has_cgroup |= is_in_cgroup(*cgroup, controllers, path, arena);
    }
    text_close(&file);
    return has_unit && has_cgroup;
}

static bool has_container(struct selector *selector, pid_t pid)
{
    struct container container;

    if (!container_find(&selector->containers, pid, &container))
        return false;
    vector_for_each(given, &selector->selection->containers) {
        /* A bare runtime's id is a name, and "web" must not take in "web2". */
        bool is_id = !container.id[strspn(container.id, "0123456789abcdef")];

        if ((is_id && string_starts_with(container.id, *given)) ||
            fnmatch(*given, container.id, 0) == 0 ||
            (container.name[0] && fnmatch(*given, container.name, 0) == 0))
            return true;
    }
    return false;
}

static bool can_be_target(pid_t pid, struct arena *arena)
{
    struct stat own, other;

    if (procfs_is_kernel_thread(arena_format(arena, "/proc/%d", pid)))
        return false;
    return stat("/proc/self/exe", &own) != 0 ||
           stat(arena_format(arena, "/proc/%d/exe", pid), &other) != 0 ||
           own.st_ino != other.st_ino || own.st_dev != other.st_dev;
}

bool selector_matches(struct selector *selector, pid_t pid)
{
    const struct selection *selection = selector->selection;
    struct arena arena = {0};
    bool matches = has_cgroups(selection, pid, &arena) &&
                   (selection->names.count == 0 || has_name(selector, pid, &arena)) &&
                   (selection->containers.count == 0 || has_container(selector, pid)) &&
                   can_be_target(pid, &arena);

    arena_close(&arena);
    return matches;
}

void selector_close(struct selector *selector)
{
    containers_close(&selector->containers);
}
