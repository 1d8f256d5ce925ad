/* Whole reads and writes. */
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

bool file_read_descriptor(int fd, struct text *out)
{
    char chunk[16384];

    for (;;) {
        ssize_t got = read(fd, chunk, sizeof(chunk));

        if (got < 0 && errno != EINTR)
            return false;
        if (got >= 0)
            text_append(out, chunk, (size_t)got);
        if (got == 0)
            return true;
    }
}

bool file_read(const char *path, struct text *out, struct error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return error_set_errno(error, "failed to open %s", path);

    bool ok = file_read_descriptor(fd, out) || error_set_errno(error, "failed to read %s", path);

    close(fd);
    return ok;
}

bool file_write_all(int fd, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = write(fd, (const char *)bytes + done, size - done);

        if (written < 0 && errno != EINTR)
            return false;
        if (written > 0)
            done += (size_t)written;
    }
    return true;
}

bool file_send(int socket_fd, const void *bytes, size_t size, const int *fds, size_t count)
{
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(FILE_MOST_SENT * sizeof(int))];
    } control = {.header = {CMSG_LEN(count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    struct msghdr message = {
        .msg_iov = &(struct iovec){(void *)bytes, size},
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = count ? CMSG_SPACE(count * sizeof(int)) : 0,
    };

    memcpy(CMSG_DATA(&control.header), fds, count * sizeof(int));
    return sendmsg(socket_fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0;
}

void file_close(int *fd)
{
    int cause = errno;

    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = cause;
}
