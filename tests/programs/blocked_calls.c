/*
 * Blocks in each kind of system call, and checks what it returns.
 *
 *     blocked_calls threads|processes [NAME]     each call in a thread, or in a process of its own
 *     blocked_calls alone NAME                   one call, in the only thread
 *     blocked_calls filtered NAME                the same, and poll or restart_syscall kills it
 *     blocked_calls paced                        as threads, but it needs no lines and keeps
 * calling a function
 *
 * It prints "ready". A child then reads two lines: at the first it lets each call get a little
 * further, and at the second it lets them finish. Each call prints "NAME ok", or what went wrong.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/io_uring.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <pty.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/sem.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#define COUNT_OF(array) (sizeof(array) / sizeof(*(array)))

enum {
    SIZE = 900000,
    SIP = 300000,
    TIMEOUT_MS = 3000,
    PACE_MS = 1400,
    LATE_MS = 1200, /* less than the tests wait before they stop a thread */
};

enum channel {
    NONE,
    PIPE,
    PIPE_IN,
    UNIX,
    TCP,
    DATAGRAMS,
    TERMINAL
};

struct call {
    const char *name;
    enum channel channel;
    long (*make)(struct call *);
    long expected; /* or -errno */
    enum {
        WAITS,
        TIMES_OUT,
        SENDS,
        RECEIVES,
        IS_SIGNALLED
    } kind;
    int near, far;
    pid_t pid, tid;
    size_t taken;
    bool is_garbled;
};

static unsigned char pattern[SIZE];
static const struct timespec timeout = {TIMEOUT_MS / 1000};
static volatile int *is_released;

static long now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static struct iovec pieces[] = {{pattern, 10},
                                {pattern + 10, 0},
                                {pattern + 10, 499990},
                                {pattern + 500000, 1},
                                {pattern + 500001, SIZE - 500001}};

static long by_write(struct call *c)
{
    return write(c->near, pattern, SIZE);
}
static long by_send(struct call *c)
{
    return send(c->near, pattern, SIZE, 0);
}
static long by_zerocopy(struct call *c)
{
    return send(c->near, pattern, SIZE, MSG_ZEROCOPY);
}
static long by_writev(struct call *c)
{
    return writev(c->near, pieces, COUNT_OF(pieces));
}
static long by_pwritev2(struct call *c)
{
    return pwritev2(c->near, pieces, COUNT_OF(pieces), -1, 0);
}

/* The program may count on every register but three. */
static long by_instruction(struct call *c)
{
    long result = SYS_write, fd = c->near, size = SIZE, b = 1;
    void *bytes = pattern;
    register long r8 __asm__("r8") = 8, r9 __asm__("r9") = 9, r10 __asm__("r10") = 10;
    bool carry;

    __asm__ volatile("stc; syscall"
                     : "+a"(result), "+D"(fd), "+S"(bytes), "+d"(size), "+b"(b), "+r"(r8), "+r"(r9),
                       "+r"(r10), "=@ccc"(carry)
                     :
                     : "rcx", "r11", "memory");
    return carry && fd == c->near && bytes == pattern && size == SIZE && b == 1 && r8 == 8 &&
                   r9 == 9 && r10 == 10
               ? result
               : 0;
}

static long by_sendmsg(struct call *c)
{
    return sendmsg(c->near, &(struct msghdr){.msg_iov = pieces, .msg_iovlen = COUNT_OF(pieces)}, 0);
}

static long by_sendmmsg(struct call *c)
{
    struct mmsghdr batch[] = {{{.msg_iov = pieces, .msg_iovlen = 1}},
                              {{.msg_iov = pieces + 1, .msg_iovlen = 3}},
                              {{.msg_iov = pieces + 4, .msg_iovlen = 1}}};

    return sendmmsg(c->near, batch, 3, 0) == 3
               ? batch[0].msg_len + batch[1].msg_len + batch[2].msg_len
               : 0;
}

static long by_sendfile(struct call *c)
{
    int file = memfd_create("pattern", 0);
    off_t offset = 0;

    return write(file, pattern, SIZE) == SIZE && sendfile(c->near, file, &offset, SIZE) == SIZE
               ? offset
               : 0;
}

static long by_splice(struct call *c)
{
    int ends[2];

    if (pipe(ends) || fcntl(ends[1], F_SETPIPE_SZ, 1 << 20) < 0 ||
        write(ends[1], pattern, SIZE) != SIZE)
        return -1;
    return splice(ends[0], NULL, c->near, NULL, 2 * SIZE, 0);
}

static void on_signal(int number)
{
    (void)number;
}

/* A handler ends a write that has begun, even one that asks for calls to be restarted. */
static long until_handled(struct call *c)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART}, NULL);
    return write(c->near, pattern, SIZE) == fcntl(c->near, F_GETPIPE_SZ) && *is_released;
}

static long by_sigsuspend(struct call *c)
{
    (void)c;
    sigset_t mask, during;

    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART}, NULL);
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR1);
    pthread_sigmask(SIG_SETMASK, &mask, &during);
    sigsuspend(&during);
    pthread_sigmask(SIG_SETMASK, NULL, &mask);
    return sigismember(&mask, SIGUSR1) && *is_released;
}

/* Three bytes are there at the start, and three more come with each line. */
static long received(const unsigned char *bytes, long count)
{
    return count > 0 && memcmp(bytes, pattern, count) != 0 ? 0 : count;
}

static long by_recv_all(struct call *c)
{
    unsigned char bytes[9];

    return received(bytes, recv(c->near, bytes, 9, MSG_WAITALL));
}

static long by_peek_all(struct call *c)
{
    unsigned char bytes[9];

    return received(bytes, recv(c->near, bytes, 9, MSG_WAITALL | MSG_PEEK));
}

static long by_recvmsg_all(struct call *c)
{
    unsigned char bytes[9];
    struct iovec parts[] = {{bytes, 1}, {bytes + 1, 3}, {bytes + 4, 5}};

    return received(
        bytes, recvmsg(c->near, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 3}, MSG_WAITALL));
}

static long by_low_water(struct call *c)
{
    unsigned char bytes[64];

    setsockopt(c->near, SOL_SOCKET, SO_RCVLOWAT, &(int){9}, sizeof(int));
    return received(bytes, read(c->near, bytes, sizeof(bytes)));
}

static long by_vmin(struct call *c)
{
    unsigned char bytes[64];

    return received(bytes, read(c->near, bytes, sizeof(bytes)));
}

static long by_recvmmsg(struct call *c)
{
    unsigned char bytes[9];
    struct iovec parts[] = {{bytes, 3}, {bytes + 3, 3}, {bytes + 6, 3}};
    struct mmsghdr batch[3];

    for (int i = 0; i < 3; i++)
        batch[i] = (struct mmsghdr){{.msg_iov = parts + i, .msg_iovlen = 1}};

    long count = received(bytes, 3 * recvmmsg(c->near, batch, 3, 0, NULL));

    return recv(c->near, bytes, 1, MSG_DONTWAIT) < 0 && errno == EAGAIN ? count : -1;
}

static long by_aio(struct call *c)
{
    aio_context_t context = 0;
    struct iocb polls[] = {
        {.aio_lio_opcode = IOCB_CMD_POLL, .aio_fildes = c->far, .aio_buf = POLLOUT, .aio_data = 1},
        {.aio_lio_opcode = IOCB_CMD_POLL, .aio_fildes = c->near, .aio_buf = POLLIN, .aio_data = 2}};
    struct io_event events[2] = {0};

    if (syscall(SYS_io_setup, 2, &context) ||
        syscall(SYS_io_submit, context, 2, (struct iocb *[]){polls, polls + 1}) != 2)
        return -1;

    long count =
        syscall(SYS_io_getevents, context, 2, 2, events, c->kind == TIMES_OUT ? &timeout : NULL);

    return count + 10 * events[0].data + 100 * events[1].data;
}

static long by_aio_with_mask(struct call *c)
{
    aio_context_t context = 0;

    (void)c;
    syscall(SYS_io_setup, 1, &context);
    return syscall(SYS_io_pgetevents, context, 1, 1, &(struct io_event){0}, &timeout, NULL);
}

/* Submits a poll, and waits for it. Returns the submissions and ten times the completions. */
static long by_io_uring(struct call *c)
{
    struct io_uring_params p = {0};
    struct io_uring_getevents_arg extra = {.ts = c->kind == TIMES_OUT ? (long)&timeout : 0};
    int ring = syscall(SYS_io_uring_setup, 2, &p);
    char *rings = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
    struct io_uring_sqe *entries =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);

    if (ring < 0)
        return -1;
    entries[0] = (struct io_uring_sqe){IORING_OP_POLL_ADD, .fd = c->near, .poll32_events = POLLIN};
    *(volatile unsigned *)(rings + p.sq_off.tail) = 1;

    long count = syscall(SYS_io_uring_enter, ring, 1, 1,
                         IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG, &extra, sizeof(extra));

    return count + 10 * *(volatile unsigned *)(rings + p.cq_off.tail);
}

static long keep_filling(int fd)
{
    size_t size = 16 << 20;
    char *room = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    while (!*is_released)
        if ((fd < 0 ? getrandom(room, size, 0) : read(fd, room, size)) != (ssize_t)size)
            return 0;
    return 1;
}

static long by_getrandom(struct call *c)
{
    (void)c;
    return keep_filling(-1);
}
static long by_urandom(struct call *c)
{
    (void)c;
    return keep_filling(open("/dev/urandom", O_RDONLY));
}
static long by_zero(struct call *c)
{
    (void)c;
    return keep_filling(open("/dev/zero", O_RDONLY));
}

static long by_epoll_wait(struct call *c)
{
    (void)c;
    return epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, TIMEOUT_MS);
}

static long by_epoll_pwait(struct call *c)
{
    (void)c;
    sigset_t mask;

    sigfillset(&mask);

    long count = epoll_pwait(epoll_create1(0), &(struct epoll_event){0}, 1, TIMEOUT_MS, &mask);

    pthread_sigmask(SIG_SETMASK, NULL, &mask);
    return count + sigismember(&mask, SIGTERM);
}

static long by_epoll_pwait2(struct call *c)
{
    (void)c;
    return syscall(SYS_epoll_pwait2, epoll_create1(0), &(struct epoll_event){0}, 1, &timeout, NULL,
                   0);
}

static long by_sigtimedwait(struct call *c)
{
    (void)c;
    sigset_t mask;

    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR2);
    return sigtimedwait(&mask, NULL, &timeout);
}

static long by_semtimedop(struct call *c)
{
    (void)c;
    int set = semget(IPC_PRIVATE, 1, 0600);
    long result = semtimedop(set, &(struct sembuf){0, -1}, 1, &timeout);

    semctl(set, 0, IPC_RMID);
    return result;
}

static long by_poll(struct call *c)
{
    return poll(&(struct pollfd){c->near, POLLIN}, 1, TIMEOUT_MS);
}
static long by_ppoll(struct call *c)
{
    return ppoll(&(struct pollfd){c->near, POLLIN}, 1, &timeout, &(sigset_t){0});
}
static long by_nanosleep(struct call *c)
{
    (void)c;
    return nanosleep(&timeout, NULL);
}
static long by_futex(struct call *c)
{
    (void)c;
    return syscall(SYS_futex, &(int){0}, FUTEX_WAIT, 0, &timeout);
}

static int with_timeout(int fd, int option)
{
    setsockopt(fd, SOL_SOCKET, option, &(struct timeval){timeout.tv_sec}, sizeof(struct timeval));
    return fd;
}

static int listen_at(struct sockaddr_storage *address, socklen_t *size, int domain)
{
    int fd = socket(domain, SOCK_STREAM, 0);
    struct sockaddr_in loopback = {domain, 0, {htonl(INADDR_LOOPBACK)}};

    *size = sizeof(*address);
    if (bind(fd, (void *)&loopback, domain == AF_UNIX ? sizeof(sa_family_t) : sizeof(loopback)) ||
        listen(fd, 0) || getsockname(fd, (void *)address, size))
        abort();
    return fd;
}

static long by_timed_recv(struct call *c)
{
    return recv(with_timeout(c->near, SO_RCVTIMEO), &(char){0}, 1, 0);
}

static long by_timed_accept(struct call *c)
{
    (void)c;
    return accept(with_timeout(listen_at(&(struct sockaddr_storage){0}, &(socklen_t){0}, AF_INET),
                               SO_RCVTIMEO),
                  NULL, NULL);
}

static long connect_to_full_queue(int domain)
{
    struct sockaddr_storage address;
    socklen_t size;
    int listener = listen_at(&address, &size, domain);

    if (connect(socket(domain, SOCK_STREAM, 0), (void *)&address, size))
        abort();
    poll(&(struct pollfd){listener, POLLIN}, 1, -1);
    return connect(with_timeout(socket(domain, SOCK_STREAM, 0), SO_SNDTIMEO), (void *)&address,
                   size);
}

static long by_tcp_connect(struct call *c)
{
    (void)c;
    return connect_to_full_queue(AF_INET);
}
static long by_unix_connect(struct call *c)
{
    (void)c;
    return connect_to_full_queue(AF_UNIX);
}

static const struct call table[] = {
    {"write-pipe", PIPE, by_write, SIZE, SENDS},
    {"write-unix", UNIX, by_write, SIZE, SENDS},
    {"write-terminal", TERMINAL, by_write, SIZE, SENDS},
    {"registers", PIPE, by_instruction, SIZE, SENDS},
    {"writev-pipe", PIPE, by_writev, SIZE, SENDS},
    {"pwritev2-unix", UNIX, by_pwritev2, SIZE, SENDS},
    {"send-tcp", TCP, by_send, SIZE, SENDS},
    {"sendmsg-tcp", TCP, by_sendmsg, SIZE, SENDS},
    {"sendmmsg-unix", UNIX, by_sendmmsg, SIZE, SENDS},
    {"sendfile-tcp", TCP, by_sendfile, SIZE, SENDS},
    {"splice-unix", UNIX, by_splice, SIZE, SENDS},
    {"write-handled", PIPE, until_handled, 1, IS_SIGNALLED},
    {"sigsuspend", NONE, by_sigsuspend, 1, IS_SIGNALLED},
    {"recv-all-unix", UNIX, by_recv_all, 9, RECEIVES},
    {"recvmsg-all-tcp", TCP, by_recvmsg_all, 9, RECEIVES},
    {"peek-all-tcp", TCP, by_peek_all, 9, RECEIVES},
    {"low-water-unix", UNIX, by_low_water, 9, RECEIVES},
    {"vmin", TERMINAL, by_vmin, 9, RECEIVES},
    {"recvmmsg", DATAGRAMS, by_recvmmsg, 9, RECEIVES},
    {"io_getevents", PIPE_IN, by_aio, 212, WAITS},
    {"io_getevents-timed", PIPE_IN, by_aio, 11, TIMES_OUT},
    {"io_uring_enter", PIPE_IN, by_io_uring, 11, WAITS},
    {"io_uring_enter-timed", PIPE_IN, by_io_uring, 1, TIMES_OUT},
    {"epoll_wait", NONE, by_epoll_wait, 0, TIMES_OUT},
    {"epoll_pwait", NONE, by_epoll_pwait, 0, TIMES_OUT},
    {"epoll_pwait2", NONE, by_epoll_pwait2, 0, TIMES_OUT},
    {"sigtimedwait", NONE, by_sigtimedwait, -EAGAIN, TIMES_OUT},
    {"semtimedop", NONE, by_semtimedop, -EAGAIN, TIMES_OUT},
    {"poll", PIPE_IN, by_poll, 0, TIMES_OUT},
    {"ppoll", PIPE_IN, by_ppoll, 0, TIMES_OUT},
    {"nanosleep", NONE, by_nanosleep, 0, TIMES_OUT},
    {"futex", NONE, by_futex, -ETIMEDOUT, TIMES_OUT},
    {"recv-timed", UNIX, by_timed_recv, -EAGAIN, TIMES_OUT},
    {"accept-timed", NONE, by_timed_accept, -EAGAIN, TIMES_OUT},
    {"connect-tcp", NONE, by_tcp_connect, -EINPROGRESS, TIMES_OUT},
    {"connect-unix", NONE, by_unix_connect, -EAGAIN, WAITS}, /* its timeout starts again */

    /* These only run when they are named. A stop shows in the first two, and the rest are busy. */
    {"only-zerocopy", TCP, by_zerocopy, SIZE, SENDS},
    {"only-io_pgetevents", NONE, by_aio_with_mask, 0, TIMES_OUT},
    {"busy-getrandom", NONE, by_getrandom, 1, WAITS},
    {"busy-urandom", NONE, by_urandom, 1, WAITS},
    {"busy-zero", NONE, by_zero, 1, WAITS},
};

static void open_channel(struct call *c)
{
    int ends[2] = {-1, -1};
    struct sockaddr_storage address;
    socklen_t size;
    struct termios modes = {.c_cflag = CREAD};
    int status = 0;

    if (c->channel == PIPE || c->channel == PIPE_IN) {
        status = pipe(ends);
    } else if (c->channel == UNIX || c->channel == DATAGRAMS) {
        status = socketpair(AF_UNIX, c->channel == UNIX ? SOCK_STREAM : SOCK_DGRAM, 0, ends);
    } else if (c->channel == TERMINAL) {
        cfmakeraw(&modes);
        modes.c_cc[VMIN] = 9;
        status = openpty(ends, ends + 1, NULL, &modes, NULL);
    } else if (c->channel == TCP) {
        int listener = listen_at(&address, &size, AF_INET);

        ends[1] = socket(AF_INET, SOCK_STREAM, 0);
        setsockopt(ends[1], SOL_SOCKET, SO_SNDBUF, &(int){65536}, sizeof(int));
        setsockopt(listener, SOL_SOCKET, SO_RCVBUF, &(int){65536}, sizeof(int));
        status = connect(ends[1], (void *)&address, size);
        ends[0] = accept(listener, NULL, NULL);
    }
    c->near = ends[c->channel != PIPE_IN];
    c->far = ends[c->channel == PIPE_IN];
    if (status || (c->kind == RECEIVES && write(c->far, pattern, 3) != 3))
        abort();
}

static void take(struct call *c, size_t end)
{
    static unsigned char bytes[SIZE];

    while (c->taken < end && poll(&(struct pollfd){c->far, POLLIN}, 1, 2000) == 1) {
        ssize_t count = read(c->far, bytes, end - c->taken);

        if (count <= 0 || memcmp(bytes, pattern + c->taken, count) != 0) {
            c->is_garbled = true;
            return;
        }
        c->taken += count;
    }
}

static void release(struct call *c, bool is_last)
{
    if (c->kind == SENDS)
        take(c, is_last ? SIZE : SIP);
    else if (c->kind == IS_SIGNALLED && is_last)
        tgkill(c->pid, c->tid, SIGUSR1);
    else if (c->kind == RECEIVES || (c->kind == WAITS && c->far >= 0 && is_last))
        c->is_garbled |= write(c->far, pattern + (is_last ? 6 : 3), 3) != 3;
    if (c->is_garbled || (c->kind == SENDS && is_last && c->taken != SIZE))
        dprintf(1, "%s: the other end got %zu good bytes\n", c->name, c->taken);
}

static void *run_call(void *context)
{
    struct call *c = context;
    long start_ms = now_ms();

    c->pid = getpid();
    c->tid = gettid();

    long result = c->make(c);
    long took_ms = now_ms() - start_ms;

    if (result == -1)
        result = -errno;
    if (result != c->expected)
        dprintf(1, "%s returned %ld, not %ld\n", c->name, result, c->expected);
    else if (c->kind == TIMES_OUT && (took_ms < TIMEOUT_MS - 10 || took_ms > TIMEOUT_MS + LATE_MS))
        dprintf(1, "%s took %ld ms\n", c->name, took_ms);
    else
        dprintf(1, "%s ok\n", c->name);
    return NULL;
}

static void forbid_added_calls(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_poll, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_restart_syscall, 1, 0),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
    };

    if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0,
                &(struct sock_fprog){COUNT_OF(rules), rules}))
        abort();
}

/* Something to probe. */
__attribute__((noipa)) long traced(long number)
{
    static void *volatile kept;

    free(kept);
    kept = malloc(number);
    return number * number + getppid();
}

int main(int count, char **words)
{
    struct call *calls = mmap(NULL, sizeof(table) + sizeof(int), PROT_READ | PROT_WRITE,
                              MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_t threads[COUNT_OF(table)];
    bool is_paced = strcmp(words[1], "paced") == 0;
    bool in_threads = is_paced || strcmp(words[1], "threads") == 0;
    cpu_set_t one_cpu = {0};
    size_t used = 0;

    /* sonde can only tell exactly how long a thread has slept if one CPU's clock applies. */
    CPU_SET(sched_getcpu(), &one_cpu);
    sched_setaffinity(0, sizeof(one_cpu), &one_cpu);
    is_released = (int *)(calls + COUNT_OF(table));
    for (size_t i = 0; i < SIZE; i++)
        pattern[i] = i % 251 + i / 251;
    for (size_t i = 0; i < COUNT_OF(table); i++) {
        if (count > 2 ? strstr(table[i].name, words[2]) != table[i].name
                      : !strncmp(table[i].name, "busy", 4) || !strncmp(table[i].name, "only", 4))
            continue;
        if (is_paced && table[i].make == by_unix_connect)
            continue; /* it would never end while the stops go on */
        calls[used] = table[i];
        open_channel(&calls[used++]);
    }
    if (fork() == 0) {
        for (int line = 0; line < 2; line++) {
            if (is_paced)
                usleep(PACE_MS * 1000);
            else
                getchar();
            *is_released = line;
            for (size_t i = 0; i < used; i++)
                release(&calls[i], line);
        }
        return 0;
    }
    if (strcmp(words[1], "filtered") == 0)
        forbid_added_calls();
    dprintf(1, "ready %zu\n", used);
    for (size_t i = 0; i < used; i++) {
        if (in_threads)
            pthread_create(&threads[i], NULL, run_call, &calls[i]);
        else if (strcmp(words[1], "processes") != 0)
            run_call(&calls[i]);
        else if (fork() == 0)
            return run_call(&calls[i]) != NULL;
    }
    for (size_t i = 0; in_threads && i < used; i++) {
        if (!is_paced)
            pthread_join(threads[i], NULL);
        while (is_paced && pthread_tryjoin_np(threads[i], NULL) != 0) {
            traced(1);
            usleep(5000);
        }
    }
    while (wait(NULL) > 0)
        traced(1);
    return 0;
}
