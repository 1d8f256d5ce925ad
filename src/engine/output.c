/* Buffered output that does not block. */
#include "engine/output.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/interrupts.h"
#include "base/output_file.h"

static const uint64_t patience_ns = 2 * NS_PER_SECOND;

static void use(struct output *output, int fd)
{
    struct stat status = {0};
    struct stat errors = {0};

    fstat(fd, &status);
    fstat(STDERR_FILENO, &errors);
    output->fd = fd;
    output->is_socket = S_ISSOCK(status.st_mode);
    output->is_terminal = isatty(fd);
    output->shares_stderr = status.st_dev == errors.st_dev && status.st_ino == errors.st_ino;
}

/* O_NONBLOCK on the inherited descriptor would reach the shell and the -c child too. */
static int open_standard_output(void)
{
    struct stat status;
    int fd = -1;

    if (fstat(STDOUT_FILENO, &status) == 0 && (S_ISFIFO(status.st_mode) || isatty(STDOUT_FILENO)))
        fd = open("/proc/self/fd/1", O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    return fd >= 0 ? fd : fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
}

static int open_file(const char *path, bool appends, struct error *error)
{
    int fd = output_file_open(path, appends ? O_APPEND : O_TRUNC, error);

    if (fd >= 0)
        fcntl(fd, F_SETFL, O_APPEND | O_NONBLOCK);
    return fd;
}

bool output_open(struct output *output, const char *path, bool appends, struct error *error)
{
    output->fd = output->first_fd = path ? open_file(path, appends, error) : open_standard_output();
    if (output->fd < 0)
        return path ? error_prefix(error, "failed to open output file '%s'", path)
                    : error_set_errno(error, "failed to open output file 'stdout'");
    use(output, output->fd);
    return true;
}

void output_close(struct output *output)
{
    if (output->fd != output->first_fd)
        file_close(&output->fd);
    file_close(&output->first_fd);
    text_close(&output->buffer);
}

void output_send(struct output *output)
{
    struct text *buffer = &output->buffer;

    while (output_backlog(output) > 0 && !output->failure) {
        const char *bytes = buffer->bytes + output->sent;
        ssize_t count = output->is_socket
                            ? send(output->fd, bytes, output_backlog(output), MSG_DONTWAIT)
                            : write(output->fd, bytes, output_backlog(output));

        if (count >= 0)
            output->sent += (size_t)count;
        else if (errno == EAGAIN)
            break;
        else if (errno != EINTR)
            output->failure = errno;
    }
    if (output->failure)
        output->sent = buffer->length;
    if (output->sent > 0 && output->sent >= output_backlog(output)) {
        memmove(buffer->bytes, buffer->bytes + output->sent, output_backlog(output));
        text_truncate(buffer, output_backlog(output));
        output->sent = 0;
    }
}

/* After one Ctrl-C a pager may still be read. After a second, or SIGTERM, waiting is for a while.
 */
void output_flush(struct output *output)
{
    uint64_t progress_ns = clock_now_ns();

    for (output_send(output); output_backlog(output) > 0; output_send(output)) {
        struct pollfd writable = {.fd = output->fd, .events = POLLOUT};
        bool is_impatient = interrupts_count() > 1 || interrupts_are_unattended();

        if (poll(&writable, 1, 100) > 0)
            progress_ns = clock_now_ns();
        else if (is_impatient && clock_now_ns() - progress_ns > patience_ns)
            output->failure = ETIMEDOUT;
    }
}

bool output_reopen(struct output *output, const char *path, struct error *error)
{
    int fd = path[0] ? open_file(path, true, error) : output->first_fd;

    if (fd < 0)
        return error_prefix(error, "couldn't freopen() \"%s\"", path);
    output_flush(output);
    if (output->fd != output->first_fd)
        close(output->fd);
    use(output, fd);
    return true;
}

void output_truncate(struct output *output)
{
    output_send(output);
    if (ftruncate(output->fd, 0) == 0)
        lseek(output->fd, 0, SEEK_SET);
}

bool output_check(const struct output *output, struct error *error)
{
    if (output->failure == 0 || output->failure == EPIPE)
        return true;
    if (output->failure == ETIMEDOUT)
        return error_set(error, "gave up on the rest of the output, which nothing was reading");
    errno = output->failure;
    return error_set_errno(error, "failed to write the output");
}
