/* See reclaimer.h. It is a fork of a process with threads, so it only makes system calls. */
#include "inject/reclaimer.h"

#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "abi/liveness.h"
#include "base/file.h"

enum {
    FILE_LIMIT = 1000,
};

struct extent {
    size_t start;
    size_t size;
};

struct descriptor_message {
    struct msghdr header;
    struct iovec data;
    struct extent extent;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

struct kept_file {
    int fd;
    struct extent extent;
};

static void prepare(struct descriptor_message *message)
{
    *message = (struct descriptor_message){
        .header = {.msg_iov = &message->data,
                   .msg_iovlen = 1,
                   .msg_control = message->control,
                   .msg_controllen = sizeof(message->control)},
        .data = {&message->extent, sizeof(message->extent)},
    };
}

static bool is_in_use(const struct kept_file *file)
{
    struct liveness liveness;

    return pread(file->fd, &liveness, sizeof(liveness), 0) == sizeof(liveness) &&
           !sonde_has_gone(&liveness);
}

static void reclaim(const struct kept_file *file)
{
    fallocate(file->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)file->extent.start,
              (off_t)file->extent.size);
    close(file->fd);
}

static void keep_files(int socket_fd)
{
    struct kept_file files[FILE_LIMIT];
    struct descriptor_message message;
    size_t count = 0;

    for (prepare(&message); recvmsg(socket_fd, &message.header, 0) > 0; prepare(&message)) {
        for (size_t i = count; i-- > 0;) {
            if (is_in_use(&files[i]) && count < FILE_LIMIT)
                continue;
            close(files[i].fd);
            files[i] = files[--count];
        }
        if (message.header.msg_controllen == 0)
            continue;
        files[count].extent = message.extent;
        memcpy(&files[count++].fd, CMSG_DATA((struct cmsghdr *)message.control), sizeof(int));
    }
    while (count > 0)
        reclaim(&files[--count]);
}

int reclaimer_start(void)
{
    int sockets[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) != 0)
        return -1;

    pid_t child = fork();

    /* As nobody's child, in a session of its own, it is not waited for or signalled with sonde. */
    if (child == 0) {
        dup2(sockets[1], 0);
        syscall(SYS_close_range, 1, ~0U, 0);
        setsid();
        prctl(PR_SET_NAME, "sonde-reclaimer");
        if (fork() == 0)
            keep_files(0);
        _exit(0);
    }
    close(sockets[1]);
    if (child < 0)
        file_close(&sockets[0]);
    else
        waitpid(child, NULL, 0);
    return sockets[0];
}

void reclaimer_add(int reclaimer, const struct shared *shared, size_t kept)
{
    struct extent extent = {kept, shared->size - kept};

    file_send(reclaimer, &extent, sizeof(extent), &shared->fd, 1);
}
