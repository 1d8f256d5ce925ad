/* A line is "start-end rwxp offset major:minor inode path". A target chooses its own paths. */
#include "process/mappings.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "base/text.h"

#define DELETED_MARK " (deleted)"

/* strtoull would take most of the time. */
static bool read_field(const char **at, unsigned base, char separator, uint64_t *value)
{
    const char *end = *at;

    for (*value = 0; (*end >= '0' && *end <= '9') || (base == 16 && *end >= 'a' && *end <= 'f');
         end++)
        *value = *value * base + (uint64_t)(*end <= '9' ? *end - '0' : *end - 'a' + 10);
    if (end == *at || (*end != separator && *end != '\n' && *end != '\0'))
        return false;
    *at = end + (*end == separator);
    return true;
}

static bool read_permissions(const char **at, struct mapping *mapping)
{
    const char *letters = *at;

    if (strcspn(letters, " \n") != 4 || letters[4] != ' ')
        return false;
    mapping->protection = (letters[0] == 'r' ? PROT_READ : 0) |
                          (letters[1] == 'w' ? PROT_WRITE : 0) |
                          (letters[2] == 'x' ? PROT_EXEC : 0);
    mapping->is_shared = letters[3] == 's';
    *at += 5;
    return true;
}

static bool parse_line(const char *at, struct arena *arena, struct mapping *mapping)
{
    uint64_t major;
    uint64_t minor;

    if (!read_field(&at, 16, '-', &mapping->start) || !read_field(&at, 16, ' ', &mapping->end) ||
        !read_permissions(&at, mapping) || !read_field(&at, 16, ' ', &mapping->offset) ||
        !read_field(&at, 16, ':', &major) || !read_field(&at, 16, ' ', &minor) ||
        !read_field(&at, 10, ' ', &mapping->inode))
        return false;
    at += strspn(at, " ");

    size_t length = strcspn(at, "\n");
    char *path = arena_substring(arena, at, length);

    mapping->is_deleted = string_ends_with(path, DELETED_MARK);
    if (mapping->is_deleted)
        path[length - strlen(DELETED_MARK)] = '\0';
    mapping->path = path;
    mapping->device = makedev((unsigned)major, (unsigned)minor);
    return mapping->start < mapping->end;
}

void mappings_parse(const char *text, struct arena *arena, struct mappings *out)
{
    for (const char *line = text; *line; line += strspn(line, "\n")) {
        struct mapping mapping = {0};

        /* The file is read in pieces, so a process that maps meanwhile can repeat a range. */
        if (parse_line(line, arena, &mapping) &&
            (out->count == 0 || vector_last(out).end <= mapping.start))
            vector_push(out, mapping);
        line += strcspn(line, "\n");
    }
}

bool mapping_is_anonymous(const struct mapping *mapping)
{
    return mapping->inode == 0 || string_starts_with(mapping->path, "/anon_hugepage");
}
