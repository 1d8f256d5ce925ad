/* The path is walked a name at a time, by descriptors, so what is checked is what is used. */
#include "base/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

enum {
    MOST_LINKS = 40,
    READER_WAIT_MS = 20,
};

struct walk {
    int folder_fd;
    struct text rest; /* of the path, from that folder */
    size_t links;
    struct error *error;
};

static bool is_trusted(uid_t owner)
{
    return owner == 0 || owner == geteuid();
}

static bool fail(struct walk *walk, int number)
{
    error_set(walk->error, "%s", strerror(number));
    walk->error->number = number;
    return false;
}

/* Such a link, as /dev/stdout leads to, stands for an open file and has no path to follow. */
static bool is_in_procfs(int fd)
{
    struct statfs system;

    return fstatfs(fd, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

static void replace_rest(struct walk *walk, const char *start, const char *end)
{
    struct text rest = {0};

    text_printf(&rest, "%s%s", start, end);
    text_close(&walk->rest);
    walk->rest = rest;
}

static bool enter(struct walk *walk, const char *name, int flags)
{
    int fd = openat(walk->folder_fd, name, O_PATH | O_DIRECTORY | O_CLOEXEC | flags);

    file_close(&walk->folder_fd);
    walk->folder_fd = fd;
    return fd >= 0 || fail(walk, errno);
}

/* Anyone who may write to a folder can give a file of root's a second name there. */
static bool may_be_planted(const struct walk *walk, const struct stat *file)
{
    struct stat folder;

    return S_ISREG(file->st_mode) && file->st_nlink > 1 &&
           (fstat(walk->folder_fd, &folder) != 0 || !is_trusted(folder.st_uid) ||
            (folder.st_mode & S_IWOTH));
}

/* A FIFO's reader is waited for here and not in open(), which no signal would end. */
static int open_last(struct walk *walk, const char *name, bool is_fifo, int flags)
{
    int usual = O_WRONLY | O_CREAT | O_NOCTTY | O_NONBLOCK | O_CLOEXEC;
    struct stat file;
    int fd;

    do
        fd = openat(walk->folder_fd, name, usual | (flags & ~O_TRUNC), 0666);
    while (fd < 0 && errno == ENXIO && is_fifo && poll(NULL, 0, READER_WAIT_MS) == 0);

    bool ok = (fd >= 0 && fstat(fd, &file) == 0 && fcntl(fd, F_SETFL, flags & O_APPEND) == 0) ||
              fail(walk, errno);

    if (ok && may_be_planted(walk, &file)) {
        error_set(walk->error, "it is a hard link, in a folder that another user can write to");
        ok = error_fix(walk->error, "Remove it, or write somewhere else.");
    }
    if (ok && (flags & O_TRUNC) && S_ISREG(file.st_mode))
        ok = ftruncate(fd, 0) == 0 || fail(walk, errno);
    if (!ok)
        file_close(&fd);
    return fd;
}

static bool follow(struct walk *walk, int link_fd, const char *after)
{
    char target[PATH_MAX] = "";

    if (++walk->links > MOST_LINKS)
        return fail(walk, ELOOP);
    if (readlinkat(link_fd, "", target, sizeof(target) - 1) < 0)
        return fail(walk, errno);
    replace_rest(walk, target, after);
    return target[0] != '/' || enter(walk, "/", 0);
}

/* Takes the next name of the path. If that is the last, it sets `*fd`. */
static bool step(struct walk *walk, int flags, int *fd)
{
    const char *start = walk->rest.bytes + strspn(walk->rest.bytes, "/");
    const char *after = strchrnul(start, '/');
    char name[NAME_MAX + 1] = "";
    struct stat found = {0};

    if (after == start || after - start > NAME_MAX)
        return fail(walk, after == start ? EISDIR : ENAMETOOLONG);
    memcpy(name, start, (size_t)(after - start));

    int found_fd = openat(walk->folder_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    bool is_link = found_fd >= 0 && fstat(found_fd, &found) == 0 && S_ISLNK(found.st_mode);
    int following = is_link ? 0 : O_NOFOLLOW;
    bool ok;

    if (is_link && !is_in_procfs(found_fd) && !is_trusted(found.st_uid)) {
        error_set(walk->error, "'%s' is a link that user %u owns", name, found.st_uid);
        ok = error_fix(walk->error, "Remove it, or name the place that it leads to.");
    } else if (is_link && !is_in_procfs(found_fd)) {
        ok = follow(walk, found_fd, after);
    } else if (*after) {
        ok = enter(walk, name, following);
        replace_rest(walk, "", after);
    } else {
        *fd = open_last(walk, name, S_ISFIFO(found.st_mode), flags | following);
        ok = *fd >= 0;
    }
    file_close(&found_fd);
    return ok;
}

int output_file_open(const char *path, int flags, struct error *error)
{
    struct walk walk = {AT_FDCWD, .error = error};
    bool ok = path[0] ? enter(&walk, path[0] == '/' ? "/" : ".", 0) : fail(&walk, ENOENT);
    int fd = -1;

    text_append_string(&walk.rest, path);
    while (ok && fd < 0)
        ok = step(&walk, flags, &fd);
    file_close(&walk.folder_fd);
    text_close(&walk.rest);
    return fd;
}
