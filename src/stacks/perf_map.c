/* The file is in a directory that anybody can write to, so its owner and its size are checked. */
#include "stacks/perf_map.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/root.h"

enum {
    MAX_LINE_BYTES = 2048,
    MAX_FILE_BYTES = 256 << 20,
    MAX_SYMBOLS = 2000000,
    MAX_NAME_BYTES = 128 << 20,
    MAX_OVERLAPS = 4096,
};

/* A later line overrides an earlier one, so the loss of old ones leaves no name wrong. */
static void drop_older_half(struct perf_map *map)
{
    size_t first_kept = map->line_count - map->count / 2;
    struct arena names = {0};
    size_t kept = 0;

    map->name_bytes = 0;
    vector_for_each(symbol, map) {
        if (symbol->order >= first_kept) {
            symbol->name = arena_string(&names, symbol->name);
            map->name_bytes += strlen(symbol->name);
            map->items[kept++] = *symbol;
        }
    }
    arena_close(&map->names);
    map->names = names;
    map->count = kept;
    map->sorted_count = 0;
    map->has_lost_lines = true;
}

static void add_line(struct perf_map *map, const char *line)
{
    char *after_start;
    char *after_size;
    uint64_t start = strtoull(line, &after_start, 16);
    uint64_t size = strtoull(after_start, &after_size, 16);
    const char *name = after_size + strspn(after_size, " \t");

    if (after_size == after_start || name == after_size || start + size <= start || !name[0])
        return;
    if (map->count == MAX_SYMBOLS || map->name_bytes > MAX_NAME_BYTES)
        drop_older_half(map);
    map->name_bytes += strlen(name);
    vector_push(map, (struct perf_symbol){
                         .start = start,
                         .end = start + size,
                         .order = map->line_count++,
                         .name = arena_substring(&map->names, name, strcspn(name, "\r")),
                     });
}

void perf_map_add(struct perf_map *map, const char *bytes, size_t size)
{
    struct text *line = &map->partial_line;

    map->consumed_bytes += size;
    while (size > 0) {
        const char *newline = memchr(bytes, '\n', size);
        size_t length = newline ? (size_t)(newline - bytes) : size;

        text_append(line, bytes, MIN(length, MAX_LINE_BYTES - line->length));
        if (!newline)
            return;
        add_line(map, text_string(line));
        text_truncate(line, 0);
        bytes += length + 1;
        size -= length + 1;
    }
}

/* What was known may be overridden by the lines that are skipped. */
static void skip_to(struct perf_map *map, uint64_t offset)
{
    perf_map_close(map);
    *map = (struct perf_map){.consumed_bytes = offset, .has_lost_lines = true};
    text_append_char(&map->partial_line, '#'); /* spoils the line whose start is skipped */
}

void perf_map_update(struct perf_map *map, const struct process *process,
                     const struct notifier *notifier)
{
    bool had_lost_lines = map->has_lost_lines;
    char path[32];
    char buffer[1 << 16];
    struct stat status = {0};

    snprintf(path, sizeof(path), "/tmp/perf-%d.map", process->namespace_pid);

    int fd = root_open_regular(process->root_fd, path);

    /* Root's files count too, but not through a link, which would let a user read any of them. */
    if (fd >= 0 && fstat(fd, &status) == 0 && status.st_uid != process->uid) {
        int link = process_open_file(process, path, O_PATH | O_NOFOLLOW, 0);
        struct stat named;

        if (status.st_uid != 0 || link < 0 || fstat(link, &named) != 0 ||
            named.st_dev != status.st_dev || named.st_ino != status.st_ino)
            file_close(&fd);
        file_close(&link);
    }
    if (fd >= 0 && (uint64_t)status.st_size < map->consumed_bytes) { /* it was written anew */
        map->consumed_bytes = 0;
        text_truncate(&map->partial_line, 0);
    }
    if (fd >= 0 && status.st_size - map->consumed_bytes > MAX_FILE_BYTES)
        skip_to(map, status.st_size - MAX_FILE_BYTES);
    while (fd >= 0 && map->consumed_bytes < (uint64_t)status.st_size) {
        ssize_t size = pread(fd, buffer, sizeof(buffer), (off_t)map->consumed_bytes);

        if (size <= 0)
            break;
        perf_map_add(map, buffer, (size_t)size);
    }
    file_close(&fd);
    if (map->has_lost_lines && !had_lost_lines)
        notice(notifier,
               "the perf map %s is past the limit of %d lines or %d MiB of names, so code that "
               "only its older lines describe has no name",
               path, MAX_SYMBOLS, MAX_NAME_BYTES >> 20);
}

static int compare_symbols(const void *left, const void *right)
{
    const struct perf_symbol *a = left;
    const struct perf_symbol *b = right;

    return ORDER(a->start, b->start);
}

static void sort(struct perf_map *map)
{
    uint64_t reach = 0;

    vector_sort(map, compare_symbols);
    vector_for_each(symbol, map) {
        reach = MAX(reach, symbol->end);
        symbol->reach = reach;
    }
    map->sorted_count = map->count;
}

const struct perf_symbol *perf_map_find(struct perf_map *map, uint64_t address)
{
    const struct perf_symbol *latest = NULL;

    if (map->sorted_count != map->count)
        sort(map);

    size_t after = vector_count_up_to(map, start, address);

    for (size_t i = after; i-- > 0 && after - i < MAX_OVERLAPS && map->items[i].reach > address;)
        if (address < map->items[i].end && (!latest || map->items[i].order > latest->order))
            latest = &map->items[i];
    return latest;
}

void perf_map_close(struct perf_map *map)
{
    vector_close(map);
    text_close(&map->partial_line);
    arena_close(&map->names);
}
