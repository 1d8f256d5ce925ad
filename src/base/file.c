/* Whole reads and writes. */
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* A pipe is waited for in poll(), which a signal ends, as it does not end read(). */
static bool read_up_to(int fd, size_t limit, struct text *out)
{
    char chunk[16384];

    for (size_t done = 0; done <= limit;) {
        ssize_t got = read(fd, chunk, sizeof(chunk));

        if (got < 0 && errno != EINTR &&
            (errno != EAGAIN || poll(&(struct pollfd){fd, POLLIN}, 1, -1) < 0))
            return false;
        if (got >= 0) {
            text_append(out, chunk, (size_t)got);
            done += (size_t)got;
        }
        if (got == 0)
            break;
    }
    return true;
}

bool file_read_descriptor(int fd, struct text *out)
{
    return read_up_to(fd, SIZE_MAX, out);
}

bool file_read(const char *path, struct text *out, struct error *error)
{
    return file_read_up_to(path, SIZE_MAX, out, error);
}

bool file_read_up_to(const char *path, size_t limit, struct text *out, struct error *error)
{
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

    if (fd < 0)
        return error_set_errno(error, "failed to open %s", path);

    /* A FIFO reads as empty until its writer has come. */
    bool ok = ((limit == SIZE_MAX || poll(&(struct pollfd){fd, POLLIN}, 1, -1) > 0) &&
               read_up_to(fd, limit, out)) ||
              error_set_errno(error, "failed to read %s", path);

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
