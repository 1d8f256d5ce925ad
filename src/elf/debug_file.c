/* Finds separate debug files where gdb would, in the target's root and then in sonde's. */
#include "elf/private.h"

#include <string.h>
#include <zlib.h>

#include "base/root.h"
#include "base/text.h"

#define DEBUG_DIRECTORY "/usr/lib/debug"

/* A file is the right one if it has this build id, or if there is none, this checksum. */
struct wanted {
    const char *build_id;
    uint32_t checksum;
    struct strings paths;
    struct arena arena;
};

static struct elf_file *open_if_wanted(int root_fd, const char *path, const struct wanted *wanted)
{
    struct error ignored;
    int fd = root_open_regular(root_fd, path);
    struct elf_file *file = fd < 0 ? NULL : elf_open(fd, path, root_fd, &ignored);
    struct elf_section unused;

    if (!file)
        return NULL;
    if ((elf_find_section(file, ".symtab", &unused) ||
         elf_find_section(file, ".debug_str", &unused)) &&
        (wanted->build_id[0] ? string_equals(elf_build_id(file), wanted->build_id)
                             : crc32_z(0, file->bytes, file->size) == wanted->checksum))
        return file;
    elf_close(file);
    return NULL;
}

#define add_path(wanted, ...) \
    vector_push_in(&(wanted)->arena, &(wanted)->paths, arena_format(&(wanted)->arena, __VA_ARGS__))

/* Tries the build id's own path last, and ends `wanted`. */
static struct elf_file *search(int root_fd, struct wanted *wanted)
{
    struct elf_file *found = NULL;

    if (strlen(wanted->build_id) > 2)
        add_path(wanted, DEBUG_DIRECTORY "/.build-id/%.2s/%s.debug", wanted->build_id,
                 wanted->build_id + 2);
    vector_for_each(path, &wanted->paths) {
        if (!found && root_fd >= 0)
            found = open_if_wanted(root_fd, *path, wanted);
        if (!found)
            found = open_if_wanted(-1, *path, wanted);
    }
    arena_close(&wanted->arena);
    return found;
}

/* Both kinds of link start with a file's name. Returns its length, or 0. */
static size_t read_link(struct elf_file *elf, const char *section_name, struct elf_section *link)
{
    if (!elf_find_section(elf, section_name, link) || !link->bytes)
        return 0;

    size_t length = strnlen((const char *)link->bytes, link->size);

    return length < link->size ? length : 0;
}

static int directory_length(const char *path)
{
    return (int)(string_basename(path) - path);
}

struct elf_file *elf_debug_file(struct elf_file *elf)
{
    if (elf->has_sought_debug_file)
        return elf->debug_file;

    struct wanted wanted = {.build_id = elf_build_id(elf)};
    struct elf_section link;
    size_t length = read_link(elf, ".gnu_debuglink", &link);
    size_t checksum_at = ALIGN_UP(length + 1, 4);

    if (length > 0 && checksum_at + sizeof(wanted.checksum) <= link.size) {
        const char *name = string_basename((const char *)link.bytes);
        int directory = directory_length(elf->path);

        memcpy(&wanted.checksum, link.bytes + checksum_at, sizeof(wanted.checksum));
        if (!string_equals(name, string_basename(elf->path)))
            add_path(&wanted, "%.*s%s", directory, elf->path, name);
        add_path(&wanted, "%.*s.debug/%s", directory, elf->path, name);
        add_path(&wanted, DEBUG_DIRECTORY "/%.*s%s", directory, elf->path, name);
    }
    elf->has_sought_debug_file = true;
    elf->debug_file = search(elf->root_fd, &wanted);
    return elf->debug_file;
}

struct Elf *elf_debug_handle(struct elf_file *elf)
{
    return elf_debug_file(elf) ? elf->debug_file->handle : NULL;
}

struct elf_file *elf_open_supplement(const struct elf_file *elf, struct elf_file *holder)
{
    struct elf_section link;
    size_t length = read_link(holder, ".gnu_debugaltlink", &link);

    if (length == 0 || length + 1 == link.size)
        return NULL;

    const char *name = (const char *)link.bytes;
    struct text build_id = {0};

    for (size_t i = length + 1; i < link.size; i++)
        text_printf(&build_id, "%02x", link.bytes[i]);

    struct wanted wanted = {.build_id = text_string(&build_id)};

    add_path(&wanted, "%.*s%s", name[0] == '/' ? 0 : directory_length(holder->path), holder->path,
             name);

    struct elf_file *found = search(elf->root_fd, &wanted);

    text_close(&build_id);
    return found;
}
