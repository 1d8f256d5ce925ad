/*
 * Comes by descriptors, and loses them, in every way. A line that ends in `leak NAME` keeps what it
 * gets. With "serve" it does so once it is told to, and then leaks a file for each further line.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/io_uring.h>
#include <linux/sched.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define NS_GET_USERNS 0xb701

static long must(long result)
{
    if (result < 0) {
        perror("descriptors");
        exit(2);
    }
    return result;
}

static int null(void)
{
    return (int)must(open("/dev/null", O_RDONLY));
}

static void open_plain_ones(void)
{
    int pair[2];
    sigset_t none = {0};
    int source = null();
    int namespace = (int)must(open("/proc/self/ns/uts", O_RDONLY));

    must(open("/etc/passwd", O_RDONLY));             /* leak open */
    must(dup(source));                               /* leak dup */
    must(dup2(source, 100));                         /* leak dup2 */
    must(dup3(source, 101, 0));                      /* leak dup3 */
    must(fcntl(source, F_DUPFD_CLOEXEC, 110));       /* leak fcntl */
    must(pipe(pair));                                /* leak pipe */
    must(socketpair(AF_UNIX, SOCK_STREAM, 0, pair)); /* leak socketpair */
    must(eventfd(0, 0));                             /* leak eventfd */
    must(epoll_create1(0));                          /* leak epoll */
    must(timerfd_create(CLOCK_MONOTONIC, 0));        /* leak timerfd */
    must(inotify_init1(0));                          /* leak inotify */
    must(memfd_create("kept", 0));                   /* leak memfd */
    must(ioctl(namespace, NS_GET_USERNS));           /* leak ioctl */
    int signals = (int)must(signalfd(-1, &none, 0)); /* leak signalfd */

    /* These return a number, and make nothing. */
    must(signalfd(signals, &none, 0));
    must(dup2(100, 100));
    must(fcntl(pair[0], F_GETFL));
    close(source);
    close(namespace);
}

static void connect_sockets(void)
{
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_un path = {AF_UNIX};
    socklen_t size = sizeof(address);
    int listener = (int)must(socket(AF_INET, SOCK_STREAM, 0)); /* leak listener */
    int client = (int)must(socket(AF_INET, SOCK_STREAM, 0));   /* leak client */

    must(bind(listener, (void *)&address, size));
    must(listen(listener, 1));
    must(getsockname(listener, (void *)&address, &size));
    must(connect(client, (void *)&address, size));
    must(accept4(listener, NULL, NULL, 0)); /* leak accepted */

    listener = (int)must(socket(AF_UNIX, SOCK_STREAM, 0));
    client = (int)must(socket(AF_UNIX, SOCK_STREAM, 0)); /* leak unix_client */
    size = offsetof(struct sockaddr_un, sun_path) + 1 +
           sprintf(path.sun_path + 1, "descriptors-%d", getpid());
    must(bind(listener, (void *)&path, size));
    must(listen(listener, 1));
    must(connect(client, (void *)&path, size));
    must(accept(listener, NULL, NULL)); /* leak unix_accepted */
    close(listener);
}

/* Credentials come first in what is received. */
static void pass_some(void)
{
    int pair[2];
    int sent[] = {null(), null(), null()};
    _Alignas(struct cmsghdr) char controls[3][128];
    struct iovec byte = {(char[]){0}, 1};
    struct mmsghdr messages[3];

    for (size_t i = 0; i < 3; i++)
        messages[i] = (struct mmsghdr){{NULL, 0, &byte, 1, controls[i], sizeof(controls[i])}};

    struct msghdr out = {NULL, 0, &byte, 1, controls[0], CMSG_SPACE(sizeof(sent))};

    *CMSG_FIRSTHDR(&out) = (struct cmsghdr){CMSG_LEN(sizeof(sent)), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(CMSG_FIRSTHDR(&out)), sent, sizeof(sent));
    must(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair));
    must(setsockopt(pair[1], SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)));
    for (size_t i = 0; i < 3; i++)
        must(sendmsg(pair[0], &out, 0));
    must(recvmsg(pair[1], &messages[0].msg_hdr, 0));   /* leak recvmsg */
    must(recvmmsg(pair[1], messages + 1, 2, 0, NULL)); /* leak recvmmsg */
    for (size_t i = 0; i < 3; i++)
        close(sent[i]);
    close(pair[0]);
    close(pair[1]);
}

static void lose_some(void)
{
    int source = null();

    for (int number = 200; number < 210; number++)
        must(dup2(source, number));
    must(dup2(source, 200)); /* leak over */
    must(syscall(SYS_close_range, 201, 209, 0));
    close(source);
}

static void *close_and_open(void *descriptor)
{
    close(*(int *)descriptor);
    must(open("/dev/zero", O_RDONLY)); /* leak thread */
    return NULL;
}

static void *open_apart(void *unused)
{
    must(unshare(CLONE_FILES));
    must(dup2(0, 100));
    return unused;
}

static void use_threads(void)
{
    pthread_t thread;

    pthread_create(&thread, NULL, close_and_open, &(int){null()});
    pthread_join(thread, NULL);
    pthread_create(&thread, NULL, open_apart, NULL);
    pthread_join(thread, NULL);
}

static void use_children(void)
{
    int pidfd;
    struct clone_args arguments = {CLONE_PIDFD, (uintptr_t)&pidfd, .exit_signal = SIGCHLD};

    if (must(syscall(SYS_clone3, &arguments, sizeof(arguments))) == 0) /* leak clone3 */
        _exit(0);
    wait(NULL);
    if (fork() == 0) {
        must(open("/dev/full", O_RDONLY | O_CLOEXEC));
        must(open("/dev/full", O_RDONLY)); /* leak exec */
        execl("/bin/true", "true", NULL);
    }
    wait(NULL);
}

/* No system call returns this one. */
static void open_by_ring(void)
{
    struct io_uring_params layout = {0};
    int ring = (int)syscall(SYS_io_uring_setup, 1, &layout);

    if (ring < 0)
        exit(3);

    char *queue = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
    struct io_uring_sqe *entry =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);

    close(null());
    *entry =
        (struct io_uring_sqe){IORING_OP_OPENAT, .fd = AT_FDCWD, .addr = (uintptr_t) "/dev/null"};
    *(unsigned *)(queue + layout.sq_off.tail) = 1;
    must(syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0));
    close(ring);
}

static void open_all(void)
{
    open_plain_ones();
    connect_sockets();
    pass_some();
    lose_some();
    use_threads();
    use_children();
}

static void serve(void)
{
    int pool[8] = {-1, -1, -1, -1, -1, -1, -1, -1};

    null();
    for (size_t turn = 0; puts("ready"), fflush(stdout), getchar() != EOF; turn++) {
        if (turn == 0)
            open_all();
        must(open("/dev/null", O_RDONLY)); /* leak request */
        for (size_t i = 0; i < 8; i++) {
            close(pool[i]);
            pool[i] = (int)must(open("/dev/zero", O_RDONLY)); /* leak pool */
        }
    }
}

int main(int count, char **words)
{
    if (count == 1)
        open_all();
    else if (strcmp(words[1], "ring") == 0)
        open_by_ring();
    else
        serve();
    return 0;
}
