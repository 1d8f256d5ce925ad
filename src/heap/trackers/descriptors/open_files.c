/* Nothing here reaches a file's own file system, which may be remote and hang. */
#include "heap/trackers/descriptors/open_files.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <bpf/bpf.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/procfs.h"
#include "base/vector.h"
#include "heap/trackers/descriptors/abi.h"
#include "heap/trackers/descriptors/sockets.h"

#define SOCKET_LINK "socket:"
#define ANONYMOUS_LINK "anon_inode:"

struct look {
    struct open_files *files;
    pid_t pid;
    const char *directory;
    int openings_fd;
    int listing_fd;
};

static void free_file(struct open_file *file)
{
    if (file)
        free(file->peer);
    free(file);
}

static void name_socket_kind(const char *directory, struct open_file *file)
{
    char path[PATH_MAX];
    char protocol[20] = "";

    snprintf(path, sizeof(path), "%s/fd/%d", directory, file->number);
    getxattr(path, "system.sockprotoname", protocol, sizeof(protocol) - 1);
    snprintf(file->kind, sizeof(file->kind), "%s%ssocket",
             string_starts_with(protocol, "UNIX") ? "Unix" : protocol, protocol[0] ? " " : "");
}

/* A link is a path, "pipe:[1]", "net:[2]", "anon_inode:[eventfd]" or "anon_inode:inotify". */
static void name_kind(const char *directory, struct open_file *file)
{
    const char *kind = file->link;

    if (string_starts_with(kind, SOCKET_LINK)) {
        name_socket_kind(directory, file);
        return;
    }
    if (string_starts_with(kind, ANONYMOUS_LINK))
        kind += strlen(ANONYMOUS_LINK);
    else if (kind[0] == '/')
        kind = string_starts_with(kind, "/memfd:") ? "memfd" : "file";
    else if (!string_starts_with(kind, "pipe:") && strstr(kind, ":["))
        kind = "namespace";
    kind += kind[0] == '[';
    snprintf(file->kind, sizeof(file->kind), "%.*s", (int)strcspn(kind, ":]"), kind);
}

static struct open_file *describe(const struct look *look, int number, const char *link,
                                  const struct open_file *known)
{
    struct open_file *file = memory_alloc(sizeof(*file) + strlen(link) + 1);

    file->number = number;
    file->inode = procfs_number("\nino:", 0, "%s/fdinfo/%d", look->directory, number);
    memcpy(file->link, link, strlen(link) + 1);
    name_kind(look->directory, file);
    file->is_older = !look->files->looked_ns;
    file->opened_ns = clock_now_ns();
    /* A file may be renamed or deleted while it is open. */
    if (known && known->inode == file->inode && link[0] == '/') {
        file->is_older = known->is_older;
        file->has_opening = known->has_opening;
        file->opened_ns = known->opened_ns;
        file->stack = known->stack;
    }
    return file;
}

static bool read_link(const struct look *look, int number, char link[PATH_MAX])
{
    char name[16];

    snprintf(name, sizeof(name), "%d", number);

    ssize_t length = readlinkat(look->listing_fd, name, link, PATH_MAX - 1);

    if (length < 0 && errno == ENAMETOOLONG)
        length = snprintf(link, PATH_MAX, "/...");
    link[MAX(length, 0)] = '\0';
    return length > 0;
}

static void update(const struct look *look, int number, char link[PATH_MAX])
{
    struct open_file **slot =
        (struct open_file **)table_put(&look->files->by_number, &number, sizeof(number));
    struct open_file *known = *slot;
    struct opening opening = {0};
    bool is_noted = bpf_map_lookup_elem(look->openings_fd, &(struct opening_key){look->pid, number},
                                        &opening) == 0;
    bool was_closed = is_noted && !opening.time_ns && known && known->has_opening;
    bool is_news = opening.time_ns && (!known || known->opened_ns != opening.time_ns);
    bool is_same = known && !was_closed && string_equals(known->link, link);

    if (!is_same || (is_news && opening.inode != known->inode)) {
        *slot = describe(look, number, link, was_closed ? NULL : known);
        free_file(known);
        /* The number may have gone to another file meanwhile. */
        if (!read_link(look, number, link) || !string_equals(link, (*slot)->link))
            return;
    }

    struct open_file *file = *slot;

    file->is_listed = true;
    if (opening.time_ns && opening.inode == file->inode &&
        !(opening.is_doubtful && file->is_older)) {
        file->is_older = false;
        file->has_opening = true;
        file->opened_ns = opening.time_ns;
        file->stack = opening.stack;
    }
}

static void drop_unlisted(struct open_files *files)
{
    VECTOR(int) closed = {0};

    table_for_each(entry, &files->by_number) {
        struct open_file *file = entry->value;

        if (!file->is_listed)
            vector_push(&closed, file->number);
    }
    vector_for_each(number, &closed)
        free_file(table_remove(&files->by_number, number, sizeof(*number)));
    vector_close(&closed);
}

bool open_files_look(struct open_files *files, pid_t pid, const char *directory, int openings_fd)
{
    struct look look = {files, pid, directory, openings_fd};
    char link[PATH_MAX];
    uint64_t count = 0;

    snprintf(link, sizeof(link), "%s/fd", directory);

    DIR *listing = opendir(link);

    if (!listing)
        return false;
    look.listing_fd = dirfd(listing);
    table_for_each(entry, &files->by_number)
        ((struct open_file *)entry->value)->is_listed = false;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        int number = (int)strtol(entry->d_name, NULL, 10);

        if (entry->d_name[0] == '.' || !read_link(&look, number, link))
            continue;
        count++;
        if (number > STDERR_FILENO)
            update(&look, number, link);
    }
    closedir(listing);
    if (procfs_number("\nFDSize:", 0, "%s/status", directory) == 0)
        return false;
    drop_unlisted(files);
    files->count = count;
    files->looked_ns = clock_now_ns();
    return true;
}

void open_files_find_peers(struct open_files *files, const char *directory)
{
    struct sockets sockets = {0};

    table_for_each(entry, &files->by_number) {
        struct open_file *file = entry->value;

        if (file->is_older || !string_starts_with(file->link, SOCKET_LINK))
            continue;

        const char *name = sockets_name(&sockets, directory, file->inode)
                               ?: "not connected, or to a peer without a name";

        free(file->peer);
        file->peer = memcpy(memory_alloc(strlen(name) + 1), name, strlen(name) + 1);
    }
    sockets_close(&sockets);
}

const char *open_file_name(const struct open_file *file)
{
    return file->peer ?: file->link;
}

void open_files_close(struct open_files *files)
{
    table_for_each(entry, &files->by_number)
        free_file(entry->value);
    table_close(&files->by_number);
}
