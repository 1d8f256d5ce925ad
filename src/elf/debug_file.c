/* Finds separate debug files where gdb would, in the target's root, in sonde's, or on a server. */
#include "elf/private.h"

#include <elfutils/libdwelf.h>
#include <limits.h>
#include <lzma.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/root.h"
#include "base/text.h"
#include "elf/debuginfod.h"

#define DEBUG_DIRECTORY "/usr/lib/debug"

enum {
    MAX_MINI_DEBUG_BYTES = 256 << 20,
};

/* A file is the right one if it has this build id, or if there is none, this checksum. */
struct wanted {
    const char *build_id;
    uint32_t checksum;
    struct strings paths;
    struct arena arena;
};

static struct notifier notifier;

void elf_set_notifier(struct notifier chosen)
{
    notifier = chosen;
    debuginfod_enable(chosen);
}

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

static struct elf_file *download(struct elf_file *elf, const struct wanted *wanted)
{
    struct download *download = debuginfod_request(wanted->build_id, string_basename(elf->path));
    const char *path = NULL;

    if (download && !debuginfod_await(download, &path))
        elf->download = download;
    return path ? open_if_wanted(-1, path, wanted) : NULL;
}

/* Tries the build id last, and ends `wanted`. */
static struct elf_file *search(struct elf_file *elf, struct wanted *wanted)
{
    bool has_build_id = strlen(wanted->build_id) > 2;
    struct elf_file *found = NULL;

    if (has_build_id)
        add_path(wanted, DEBUG_DIRECTORY "/.build-id/%.2s/%s.debug", wanted->build_id,
                 wanted->build_id + 2);
    vector_for_each(path, &wanted->paths) {
        if (!found && elf->root_fd >= 0)
            found = open_if_wanted(elf->root_fd, *path, wanted);
        if (!found)
            found = open_if_wanted(-1, *path, wanted);
    }
    if (!found && has_build_id && elf->fd >= 0)
        found = download(elf, wanted);
    arena_close(&wanted->arena);
    return found;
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
    const char *link = dwelf_elf_gnu_debuglink(elf->handle, &wanted.checksum);

    if (link && link[0]) {
        const char *name = string_basename(link);
        int directory = directory_length(elf->path);

        if (!string_equals(name, string_basename(elf->path)))
            add_path(&wanted, "%.*s%s", directory, elf->path, name);
        add_path(&wanted, "%.*s.debug/%s", directory, elf->path, name);
        add_path(&wanted, DEBUG_DIRECTORY "/%.*s%s", directory, elf->path, name);
    }
    elf->has_sought_debug_file = true;
    elf->debug_file = search(elf, &wanted);
    return elf->debug_file;
}

void elf_take_download(struct elf_file *elf)
{
    const char *path;

    if (!elf->download || !debuginfod_await(elf->download, &path))
        return;
    elf->download = NULL;
    if (path && !elf->debug_file && !elf->earlier_symbols.is_loaded) {
        elf->has_sought_debug_file = false;
        elf->earlier_symbols = elf->symbols;
        elf->symbols = (struct symbol_table){0};
        elf_close_packed_symbols(elf);
        vector_for_each(selection, &elf->selections)
            (*selection)->is_outdated = true;
    }
    if (path)
        debug_info_retry(elf);
}

void elf_prefetch_debug_file(struct elf_file *elf)
{
    struct elf_section section;

    if (debuginfod_is_enabled() && !elf_find_section(elf, ".debug_info", &section))
        elf_debug_file(elf);
}

struct elf_file *elf_mini_debug_file(struct elf_file *elf)
{
    struct elf_section packed;

    if (elf->mini_debug_file || !elf_find_section(elf, ".gnu_debugdata", &packed) || !packed.bytes)
        return elf->mini_debug_file;

    lzma_stream stream = {.next_in = packed.bytes, .avail_in = packed.size};
    lzma_ret status = lzma_stream_decoder(&stream, MAX_MINI_DEBUG_BYTES, 0);
    struct text image = {0};
    uint8_t piece[1 << 14];
    struct error ignored;

    while (status == LZMA_OK && image.length < MAX_MINI_DEBUG_BYTES) {
        stream.next_out = piece;
        stream.avail_out = sizeof(piece);
        status = lzma_code(&stream, LZMA_FINISH);
        text_append(&image, piece, sizeof(piece) - stream.avail_out);
    }
    lzma_end(&stream);
    if (status == LZMA_STREAM_END)
        elf->mini_debug_file = elf_open_image(image.bytes, image.length, elf->path, &ignored);
    if (!elf->mini_debug_file && notifier.deliver)
        notice(&notifier, "%s lacks names, as its MiniDebugInfo is damaged or over %d MiB",
               string_escaped(&elf->arena, elf->path), MAX_MINI_DEBUG_BYTES >> 20);
    text_close(&image);
    return elf->mini_debug_file;
}

struct elf_file *elf_open_supplement(struct elf_file *elf, struct elf_file *holder)
{
    struct elf_section link; /* a file's name, and then its build id */

    if (!elf_find_section(holder, ".gnu_debugaltlink", &link) || !link.bytes)
        return NULL;

    const char *name = (const char *)link.bytes;
    size_t id_at = strnlen(name, link.size) + 1;
    struct wanted wanted = {0};

    if (id_at == 1 || id_at >= link.size)
        return NULL;
    wanted.build_id = elf_spell_build_id(&wanted.arena, link.bytes + id_at, link.size - id_at);
    add_path(&wanted, "%.*s%s", name[0] == '/' ? 0 : directory_length(holder->path), holder->path,
             name);
    return search(elf, &wanted);
}

void elf_tell_of_trouble(struct elf_file *elf, const char *trouble)
{
    if (!elf->has_told_of_trouble && notifier.deliver)
        notice(&notifier, "%s %s", string_escaped(&elf->arena, elf->path), trouble);
    elf->has_told_of_trouble = true;
}

/* libdw tries beside the file and then where it was built, and would open a pipe or a device. */
bool elf_has_split_file(struct elf_file *holder, const char *directory, const char *name)
{
    char own_path[PATH_MAX] = "";
    struct arena arena = {0};
    struct stat status = {0};

    if (holder->fd >= 0 && !realpath(holder->attach_path, own_path))
        return false;

    int own = directory_length(own_path);
    const char *paths[] = {
        arena_format(&arena, "%.*s%s", name[0] == '/' ? 0 : own, own_path, name),
        arena_format(&arena, "%.*s%s/%s", directory[0] == '/' ? 0 : own, own_path, directory, name),
    };
    bool is_found = false;
    bool is_safe = true;

    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        if (stat(paths[i], &status) == 0) {
            is_found = true;
            is_safe &= S_ISREG(status.st_mode);
        }
    }
    if (!is_found || !is_safe)
        elf_tell_of_trouble(holder,
                            arena_format(&arena, "lacks inlined frames, as there is no file %s",
                                         string_escaped(&arena, name)));
    arena_close(&arena);
    return is_found && is_safe;
}
