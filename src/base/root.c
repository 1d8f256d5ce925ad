/* The kernel confines the lookup (openat2), so there is no race with a target that moves links. */
#include "base/root.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"

enum {
    ATTEMPTS = 16, /* the kernel gives up on ".." if anything was renamed meanwhile */
};

int root_open(int root_fd, const char *path, int flags, mode_t mode)
{
    if (root_fd < 0)
        return open(path, flags | O_CLOEXEC, mode);

    struct open_how how = {
        .flags = (unsigned)flags | O_CLOEXEC,
        .mode = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? mode : 0,
        .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
    };
    int fd;
    int attempts = 0;

    do
        fd = (int)syscall(SYS_openat2, root_fd, path, &how, sizeof(how));
    while (fd < 0 && errno == EAGAIN && ++attempts < ATTEMPTS);
    return fd;
}

int root_open_regular(int root_fd, const char *path)
{
    int handle = root_open(root_fd, path, O_PATH, 0);
    struct stat status;
    char link[32];
    int fd = -1;

    if (handle < 0)
        return -1;
    snprintf(link, sizeof(link), "/proc/self/fd/%d", handle);
    errno = ENOEXEC;
    if (fstat(handle, &status) == 0 && S_ISREG(status.st_mode))
        fd = open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    file_close(&handle);
    return fd;
}
