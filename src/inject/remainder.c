/*
 * A stop wakes a thread as a signal does. Most calls then restart by themselves. These don't:
 *
 *     a call that has moved something returns its count     -> move the rest, and add the counts
 *     a call whose timeout the kernel can't resume fails    -> wait for the time that is left
 */
#include "inject/remainder.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/aio_abi.h>
#include <linux/io_uring.h>
#include <linux/major.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <termios.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/procfs.h"

#define LONGEST_TIMEOUT_SECONDS (INT64_C(1) << 32)

enum {
    LARGEST_TRANSFER = 0x7ffff000, /* the kernel's MAX_RW_COUNT */
    MINOR_ZERO = 5,
    MINOR_FULL = 7,
    MINOR_URANDOM = 9,
    MINOR_PTMX = 2,
    MS_PER_VTIME = 100,
};

enum file_kind {
    FILE_OTHER, /* or one that does not block */
    FILE_REGULAR,
    FILE_PIPE,
    FILE_STREAM,
    FILE_DATAGRAMS,
    FILE_TERMINAL,
    FILE_ENDLESS, /* /dev/zero and /dev/urandom */
};

struct blocking_file {
    enum file_kind kind;
    int domain;
    int least_bytes;     /* that a read waits for */
    int gap_ms;          /* after which a terminal's read ends, or 0 */
    uint64_t timeout_ns; /* of a socket, or 0 */
};

/* What a call does, and which of its arguments says what. 0 is none: that is the descriptor. */
struct call_shape {
    long number;
    void (*plan)(const struct ended_call *, const struct call_shape *, struct continuation_plan *);
    short direction; /* POLLIN or POLLOUT */
    enum {
        IN_BUFFER,
        IN_VECTOR,
        IN_MESSAGE,
    } layout;
    unsigned flags;   /* MSG_WAITALL and so on */
    unsigned timeout; /* a pointer to a timespec, or else milliseconds */
};

static int socket_option(int fd, int name)
{
    int value = 0;

    getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof(value)});
    return value;
}

static bool blocks(const struct process *process, int number)
{
    uint64_t flags =
        procfs_number("flags:", O_NONBLOCK, "%s/fdinfo/%d", process->memory_directory, number);

    return !(flags & O_NONBLOCK);
}

static struct blocking_file examine_copy(int fd, const struct stat *status, short direction)
{
    struct termios modes;
    struct timeval timeout = {0};

    if (S_ISSOCK(status->st_mode)) {
        getsockopt(fd, SOL_SOCKET, direction == POLLIN ? SO_RCVTIMEO : SO_SNDTIMEO, &timeout,
                   &(socklen_t){sizeof(timeout)});
        return (struct blocking_file){
            socket_option(fd, SO_TYPE) == SOCK_STREAM ? FILE_STREAM : FILE_DATAGRAMS,
            socket_option(fd, SO_DOMAIN), socket_option(fd, SO_RCVLOWAT),
            .timeout_ns = MIN(timeout.tv_sec, LONGEST_TIMEOUT_SECONDS) * NS_PER_SECOND +
                          timeout.tv_usec * NS_PER_US};
    }
    if (tcgetattr(fd, &modes) != 0)
        return (struct blocking_file){FILE_OTHER};
    /* A master shows the modes of its other end. */
    if ((modes.c_lflag & ICANON) || status->st_rdev == makedev(TTYAUX_MAJOR, MINOR_PTMX))
        return (struct blocking_file){FILE_TERMINAL};
    return (struct blocking_file){FILE_TERMINAL, .least_bytes = modes.c_cc[VMIN],
                                  .gap_ms = modes.c_cc[VTIME] * MS_PER_VTIME};
}

/* Closing a copy would flush a file on some file systems, so only sockets and devices are copied.
 */
static struct blocking_file examine(const struct process *process, int number, short direction)
{
    struct blocking_file file = {FILE_OTHER};
    char path[PATH_MAX];
    struct stat status;

    snprintf(path, sizeof(path), "%s/fd/%d", process->memory_directory, number);
    if (stat(path, &status) != 0)
        return file;
    if (S_ISCHR(status.st_mode) && major(status.st_rdev) == MEM_MAJOR) {
        unsigned device = minor(status.st_rdev);

        if (device == MINOR_ZERO || (device >= MINOR_FULL && device <= MINOR_URANDOM))
            file.kind = FILE_ENDLESS;
    } else if (S_ISREG(status.st_mode)) {
        file.kind = FILE_REGULAR;
    } else if (S_ISFIFO(status.st_mode) && blocks(process, number)) {
        file.kind = FILE_PIPE;
    } else if ((S_ISSOCK(status.st_mode) || S_ISCHR(status.st_mode)) && blocks(process, number)) {
        int fd = process_copy_descriptor(process, number);

        if (fd >= 0)
            file = examine_copy(fd, &status, direction);
        file_close(&fd);
    }
    return file;
}

/* Only a fatal signal interrupts the reading or writing of a regular file. */
static bool is_byte_stream(const struct blocking_file *file)
{
    return file->kind != FILE_OTHER && file->kind != FILE_REGULAR && file->kind != FILE_DATAGRAMS;
}

static uint64_t time_left_ns(const struct ended_call *ended, uint64_t timeout_ns,
                             struct continuation_plan *plan)
{
    uint64_t slept_ns = sleeper_slept_ns(ended->sleeper, ended->tid);
    uint64_t now_ns = clock_now_ns();
    uint64_t deadline_ns = ended->deadline_ns ?: now_ns + timeout_ns - MIN(slept_ns, timeout_ns);

    plan->state.deadline_ns = deadline_ns;
    return deadline_ns - MIN(deadline_ns, now_ns);
}

static int whole_ms(uint64_t duration_ns)
{
    return (int)MIN((duration_ns + NS_PER_MS - 1) / NS_PER_MS, (uint64_t)INT_MAX);
}

/* Points *timespec, unless it is NULL, at a copy that holds what is left. */
static void shorten_timeout(const struct ended_call *ended, uint64_t *timespec,
                            struct continuation_plan *plan)
{
    struct timespec whole;

    if (!process_read(ended->process, *timespec, &whole, sizeof(whole)) ||
        (uint64_t)whole.tv_sec > LONGEST_TIMEOUT_SECONDS)
        return;

    uint64_t left_ns = time_left_ns(ended, whole.tv_sec * NS_PER_SECOND + whole.tv_nsec, plan);

    plan->data.timeout = (struct timespec){left_ns / NS_PER_SECOND, left_ns % NS_PER_SECOND};
    *timespec = plan->data_address + offsetof(union continuation_data, timeout);
}

/* Returns the arguments of the new step, which start as those of `call`. */
static uint64_t *add_step(struct continuation_plan *plan, const struct system_call *call,
                          int64_t expected, uint64_t counter)
{
    struct continuation_step *step = &plan->steps[plan->step_count++];

    *step = (struct continuation_step){*call, expected, counter};
    return step->call.arguments;
}

/* A socket keeps its error for the next call if this one has moved something. A pipe has none. */
static void await_file(const struct ended_call *ended, const struct blocking_file *file,
                       short direction, struct continuation_plan *plan)
{
    plan->state.awaited = (struct pollfd){(int)ended->call.arguments[0], direction};
    if (ended->result > 0 && file->kind != FILE_PIPE)
        plan->state.final_events = POLLERR | (direction == POLLOUT ? POLLHUP : 0);
    if (!file->timeout_ns)
        return;

    /* Some sockets start their timeout again whenever they make progress. */
    struct ended_call since_progress = *ended;

    if (ended->result > 0)
        since_progress.deadline_ns = 0;
    plan->state.timeout_ms = whole_ms(time_left_ns(&since_progress, file->timeout_ns, plan));
}

static void plan_timed_wait(const struct ended_call *ended, const struct call_shape *shape,
                            struct continuation_plan *plan)
{
    if (ended->result == -EINTR && ended->call.arguments[shape->timeout])
        shorten_timeout(ended, &add_step(plan, &ended->call, -1, 0)[shape->timeout], plan);
}

static void plan_epoll(const struct ended_call *ended, const struct call_shape *shape,
                       struct continuation_plan *plan)
{
    int timeout_ms = (int)ended->call.arguments[shape->timeout];

    if (ended->result == -EINTR && timeout_ms > 0)
        add_step(plan, &ended->call, -1, 0)[shape->timeout] =
            whole_ms(time_left_ns(ended, timeout_ms * NS_PER_MS, plan));
}

static int flags_of(const struct ended_call *ended, const struct call_shape *shape)
{
    return shape->flags ? (int)ended->call.arguments[shape->flags] : 0;
}

/* Only a socket with a timeout fails with EINTR. Nothing tells when a unix one can connect. */
static void plan_timed_socket(const struct ended_call *ended, const struct call_shape *shape,
                              struct continuation_plan *plan)
{
    if (ended->result != -EINTR || (flags_of(ended, shape) & MSG_FASTOPEN))
        return;

    struct blocking_file file =
        examine(ended->process, (int)ended->call.arguments[0], shape->direction);
    bool connects = shape->number == SYS_connect;

    if (!file.timeout_ns || (connects && file.domain == AF_UNIX))
        return;
    await_file(ended, &file, shape->direction, plan);
    plan->state.added_at_timeout = EINTR - (connects ? EINPROGRESS : EAGAIN);
    add_step(plan, &ended->call, -1, 0);
}

/* The memory of one call, and how far into it the call has come. */
struct transfer {
    struct system_call call;
    const struct call_shape *shape;
    struct msghdr message; /* its vector is in the process, and is NULL for a single buffer */
    struct iovec rest;     /* of the piece at hand */
    size_t next_piece;
    uint64_t size;
};

/* False if nothing is left. */
static bool measure(const struct process *process, struct transfer *transfer, uint64_t done)
{
    const uint64_t *arguments = transfer->call.arguments;
    struct msghdr *message = &transfer->message;
    struct iovec pieces[IOV_MAX] = {0};

    pieces[0] = (struct iovec){(void *)arguments[1], arguments[2]};
    *message = (struct msghdr){.msg_iovlen = 1};
    if (transfer->shape->layout == IN_VECTOR)
        *message = (struct msghdr){.msg_iov = pieces[0].iov_base, .msg_iovlen = (int)arguments[2]};
    if (transfer->shape->layout == IN_MESSAGE &&
        !process_read(process, arguments[1], message, sizeof(*message)))
        return false;
    if (message->msg_iovlen > IOV_MAX ||
        (message->msg_iov && !process_read(process, (uint64_t)message->msg_iov, pieces,
                                           message->msg_iovlen * sizeof(*pieces))))
        return false;
    for (size_t i = 0; i < message->msg_iovlen; i++) {
        uint64_t offset = done - transfer->size;

        if (done >= transfer->size && offset < pieces[i].iov_len) {
            transfer->rest =
                (struct iovec){(char *)pieces[i].iov_base + offset, pieces[i].iov_len - offset};
            transfer->next_piece = i + 1;
        }
        transfer->size += pieces[i].iov_len;
    }
    if (transfer->size > LARGEST_TRANSFER) {
        transfer->rest.iov_len = MIN(transfer->rest.iov_len, LARGEST_TRANSFER - done);
        message->msg_iovlen = transfer->next_piece;
    }
    return transfer->rest.iov_len > 0;
}

/* A message's address and ancillary data went with its first byte. */
static void add_vector_step(const struct transfer *transfer, uint64_t vector, size_t count,
                            int64_t expected, uint64_t counter, struct continuation_plan *plan)
{
    size_t index = plan->step_count;
    uint64_t *arguments = add_step(plan, &transfer->call, expected, counter);

    if (transfer->shape->layout == IN_VECTOR) {
        arguments[1] = vector;
        arguments[2] = count;
        return;
    }
    plan->data.messages[index] = (struct msghdr){.msg_iov = (void *)vector, .msg_iovlen = count};
    arguments[1] = plan->data_address + offsetof(union continuation_data, messages) +
                   index * sizeof(struct msghdr);
}

/* The program's vector can't be changed, so the rest of the piece at hand has a step of its own. */
static void add_transfer_steps(const struct transfer *transfer, uint64_t counter,
                               struct continuation_plan *plan)
{
    size_t later_pieces = transfer->message.msg_iovlen - transfer->next_piece;
    uint64_t later = (uint64_t)(transfer->message.msg_iov + transfer->next_piece);

    if (transfer->shape->layout == IN_BUFFER) {
        uint64_t *arguments = add_step(plan, &transfer->call, -1, counter);

        arguments[1] = (uint64_t)transfer->rest.iov_base;
        arguments[2] = transfer->rest.iov_len;
        return;
    }
    plan->data.vector = transfer->rest;
    add_vector_step(transfer, plan->data_address + offsetof(union continuation_data, vector), 1,
                    later_pieces ? (int64_t)transfer->rest.iov_len : -1, counter, plan);
    if (later_pieces)
        add_vector_step(transfer, later, later_pieces, -1, counter, plan);
}

/* Each send without a copy takes a number, which the program counts on. */
static void plan_write(const struct ended_call *ended, const struct call_shape *shape,
                       struct continuation_plan *plan)
{
    struct transfer transfer = {ended->call, shape};

    plan_timed_socket(ended, shape, plan);
    if (ended->result <= 0 || (flags_of(ended, shape) & (MSG_DONTWAIT | MSG_ZEROCOPY)) ||
        (shape->number == SYS_pwritev2 && (ended->call.arguments[5] & RWF_NOWAIT)) ||
        !measure(ended->process, &transfer, ended->result))
        return;

    struct blocking_file file = examine(ended->process, (int)ended->call.arguments[0], POLLOUT);

    if (!is_byte_stream(&file))
        return;
    if (shape->flags)
        transfer.call.arguments[shape->flags] &= ~(uint64_t)MSG_FASTOPEN;
    if (file.kind != FILE_ENDLESS)
        await_file(ended, &file, POLLOUT, plan);
    add_transfer_steps(&transfer, plan->result_address, plan);
}

static void plan_read(const struct ended_call *ended, const struct call_shape *shape,
                      struct continuation_plan *plan)
{
    struct transfer transfer = {ended->call, shape};
    int flags = flags_of(ended, shape);

    plan_timed_socket(ended, shape, plan);
    if (ended->result <= 0 || (flags & (MSG_DONTWAIT | MSG_OOB | MSG_ERRQUEUE)) ||
        (shape->number == SYS_preadv2 && (ended->call.arguments[5] & RWF_NOWAIT)) ||
        !measure(ended->process, &transfer, ended->result))
        return;

    struct blocking_file file = examine(ended->process, (int)ended->call.arguments[0], POLLIN);
    bool wants_all = file.kind == FILE_ENDLESS || (flags & MSG_WAITALL);

    /* The kernel has overwritten the size of the room for descriptors, so they would be lost. */
    if (!is_byte_stream(&file) || (file.domain == AF_UNIX && transfer.message.msg_control) ||
        (!wants_all && ended->result >= file.least_bytes))
        return;
    if (flags & MSG_PEEK) {
        add_step(plan, &ended->call, -1, 0);
        return;
    }

    /* Like poll, the read would wait for the whole of the least number of bytes again. */
    if (!wants_all && !file.gap_ms) {
        transfer.rest.iov_len =
            MIN(transfer.rest.iov_len, (size_t)(file.least_bytes - ended->result));
        if ((int64_t)transfer.rest.iov_len == file.least_bytes - ended->result)
            transfer.next_piece = transfer.message.msg_iovlen;
    } else if (file.gap_ms || file.least_bytes == 1) {
        await_file(ended, &file, POLLIN, plan);
        if (file.gap_ms)
            plan->state.timeout_ms = file.gap_ms;
    }
    add_transfer_steps(&transfer, plan->result_address, plan);
}

static void plan_getrandom(const struct ended_call *ended, const struct call_shape *shape,
                           struct continuation_plan *plan)
{
    int64_t size = (int64_t)MIN(ended->call.arguments[1], (uint64_t)LARGEST_TRANSFER);

    (void)shape;
    if (ended->result <= 0 || ended->result >= size)
        return;

    uint64_t *arguments = add_step(plan, &ended->call, -1, plan->result_address);

    arguments[0] += ended->result;
    arguments[1] = size - ended->result;
}

/* The kernel has moved the offsets on. Into a pipe, both calls only move what fits. */
static void plan_splice(const struct ended_call *ended, const struct call_shape *shape,
                        struct continuation_plan *plan)
{
    bool is_splice = shape->number == SYS_splice;
    unsigned size_index = is_splice ? 4 : 3;
    int64_t size = (int64_t)MIN(ended->call.arguments[size_index], (uint64_t)LARGEST_TRANSFER);
    int output = (int)ended->call.arguments[is_splice ? 2 : 0];

    if (ended->result <= 0 || ended->result >= size)
        return;

    struct blocking_file file = examine(ended->process, output, POLLOUT);

    if (file.kind != FILE_STREAM && file.kind != FILE_REGULAR && file.kind != FILE_TERMINAL)
        return;

    uint64_t *arguments = add_step(plan, &ended->call, -1, plan->result_address);

    arguments[size_index] = size - ended->result;
    if (is_splice)
        arguments[5] |= SPLICE_F_NONBLOCK; /* it ends when the pipe is empty */
    if (file.kind == FILE_STREAM) {
        await_file(ended, &file, POLLOUT, plan);
        plan->state.awaited.fd = output;
    }
}

static void add_batch_step(const struct ended_call *ended, struct continuation_plan *plan)
{
    uint64_t *arguments = add_step(plan, &ended->call, -1, plan->result_address);

    arguments[1] += ended->result * sizeof(struct mmsghdr);
    arguments[2] = (unsigned)arguments[2] - ended->result;
}

/* On a stream, the last message that is counted may have been sent in part. */
static void plan_sendmmsg(const struct ended_call *ended, const struct call_shape *shape,
                          struct continuation_plan *plan)
{
    const uint64_t *arguments = ended->call.arguments;
    uint64_t last = arguments[1] + (ended->result - 1) * sizeof(struct mmsghdr);
    uint64_t length = last + offsetof(struct mmsghdr, msg_len);
    struct transfer transfer = {{SYS_sendmsg, {arguments[0], last, arguments[3]}}, shape};
    struct ended_call batch = *ended;
    unsigned sent;

    plan_timed_socket(ended, shape, plan);
    if (ended->result <= 0 || (flags_of(ended, shape) & MSG_DONTWAIT) ||
        !process_read(ended->process, length, &sent, sizeof(sent)))
        return;
    batch.call.arguments[2] = MIN((unsigned)arguments[2], (unsigned)IOV_MAX);

    struct blocking_file file = examine(ended->process, (int)arguments[0], POLLOUT);

    if (file.kind != FILE_STREAM && file.kind != FILE_DATAGRAMS)
        return;
    await_file(ended, &file, POLLOUT, plan);
    if (measure(ended->process, &transfer, sent))
        add_transfer_steps(&transfer, length, plan);
    if ((uint64_t)ended->result == batch.call.arguments[2])
        return;
    if (plan->step_count)
        plan->steps[plan->step_count - 1].expected =
            (int64_t)(plan->step_count == 1 ? transfer.rest.iov_len
                                            : transfer.size - sent - transfer.rest.iov_len);
    add_batch_step(&batch, plan);
}

/* Some kernels leave the interruption in the socket, as an error for the next call. */
static void plan_recvmmsg(const struct ended_call *ended, const struct call_shape *shape,
                          struct continuation_plan *plan)
{
    int number = (int)ended->call.arguments[0];
    struct timespec left;

    plan_timed_socket(ended, shape, plan);
    if (ended->result <= 0 || ended->result >= (unsigned)ended->call.arguments[2] ||
        (flags_of(ended, shape) & (MSG_DONTWAIT | MSG_WAITFORONE)) ||
        (process_read(ended->process, ended->call.arguments[4], &left, sizeof(left)) &&
         !left.tv_sec && !left.tv_nsec))
        return;

    struct blocking_file file = examine(ended->process, number, POLLIN);
    int fd = file.domain ? process_copy_descriptor(ended->process, number) : -1;
    int kept_error = socket_option(fd, SO_ERROR);

    if (fd >= 0 && (kept_error == 0 || system_call_was_interrupted(kept_error))) {
        await_file(ended, &file, POLLIN, plan);
        add_batch_step(ended, plan);
    }
    file_close(&fd);
}

static void plan_aio(const struct ended_call *ended, const struct call_shape *shape,
                     struct continuation_plan *plan)
{
    plan_timed_wait(ended, shape, plan);
    if (ended->result <= 0 || ended->result >= (int64_t)ended->call.arguments[1])
        return;

    uint64_t *arguments = add_step(plan, &ended->call, -1, plan->result_address);

    arguments[1] -= ended->result;
    arguments[2] -= ended->result;
    arguments[3] += ended->result * sizeof(struct io_event);
    shorten_timeout(ended, &arguments[shape->timeout], plan);
}

/* It hides the interruption if it has submitted anything, or if any completion is there. */
static void plan_io_uring(const struct ended_call *ended, const struct call_shape *shape,
                          struct continuation_plan *plan)
{
    const unsigned relative_timeout_flags = 2 * IORING_ENTER_REGISTERED_RING - 1;
    const uint64_t *given = ended->call.arguments;
    unsigned flags = given[3];
    struct io_uring_getevents_arg extra;

    (void)shape;
    if (!(flags & IORING_ENTER_GETEVENTS) || (unsigned)given[2] == 0 ||
        (ended->result == 0 && (unsigned)given[2] == 1) ||
        (ended->result != -EINTR && ended->result != (unsigned)given[1]))
        return;

    /* A wait that succeeds gives 0, which leaves a count as it is. */
    uint64_t *arguments =
        add_step(plan, &ended->call, -1, ended->result >= 0 ? plan->result_address : 0);

    arguments[1] = 0;
    if (!(flags & IORING_ENTER_EXT_ARG) || (flags & ~relative_timeout_flags) ||
        !process_read(ended->process, given[4], &extra, sizeof(extra)))
        return;

    uint64_t timeout = extra.ts;

    shorten_timeout(ended, &timeout, plan);
    extra.ts = timeout;
    memcpy(plan->data.words, &extra, sizeof(plan->data.words));
    arguments[4] = plan->data_address + offsetof(union continuation_data, words);
}

static const struct call_shape shapes[] = {
    {SYS_write, plan_write, POLLOUT, IN_BUFFER},
    {SYS_writev, plan_write, POLLOUT, IN_VECTOR},
    {SYS_pwritev2, plan_write, POLLOUT, IN_VECTOR},
    {SYS_sendto, plan_write, POLLOUT, IN_BUFFER, .flags = 3},
    {SYS_sendmsg, plan_write, POLLOUT, IN_MESSAGE, .flags = 2},
    {SYS_sendmmsg, plan_sendmmsg, POLLOUT, IN_MESSAGE, .flags = 3},
    {SYS_read, plan_read, POLLIN, IN_BUFFER},
    {SYS_pread64, plan_read, POLLIN, IN_BUFFER},
    {SYS_readv, plan_read, POLLIN, IN_VECTOR},
    {SYS_preadv, plan_read, POLLIN, IN_VECTOR},
    {SYS_preadv2, plan_read, POLLIN, IN_VECTOR},
    {SYS_recvfrom, plan_read, POLLIN, IN_BUFFER, .flags = 3},
    {SYS_recvmsg, plan_read, POLLIN, IN_MESSAGE, .flags = 2},
    {SYS_recvmmsg, plan_recvmmsg, POLLIN, IN_MESSAGE, .flags = 3},
    {SYS_sendfile, plan_splice},
    {SYS_splice, plan_splice},
    {SYS_getrandom, plan_getrandom},
    {SYS_connect, plan_timed_socket, POLLOUT},
    {SYS_accept, plan_timed_socket, POLLIN},
    {SYS_accept4, plan_timed_socket, POLLIN},
    {SYS_epoll_wait, plan_epoll, .timeout = 3},
    {SYS_epoll_pwait, plan_epoll, .timeout = 3},
    {SYS_epoll_pwait2, plan_timed_wait, .timeout = 3},
    {SYS_rt_sigtimedwait, plan_timed_wait, .timeout = 2},
    {SYS_semtimedop, plan_timed_wait, .timeout = 3},
    {SYS_io_getevents, plan_aio, .timeout = 4},
    {SYS_io_pgetevents, plan_aio, .timeout = 4},
    {SYS_io_uring_enter, plan_io_uring},
};

/* For a call that has no steps: the rest of some can't be made. */
static enum stop_effect effect_of_leaving(const struct ended_call *ended,
                                          const struct call_shape *shape)
{
    struct transfer transfer = {ended->call, shape};
    int flags = flags_of(ended, shape);
    int wanted = shape->direction == POLLOUT ? MSG_ZEROCOPY : MSG_WAITALL;
    bool may_be_short = (shape->plan == plan_write || shape->plan == plan_read) &&
                        ended->result > 0 && (flags & (wanted | MSG_DONTWAIT)) == wanted &&
                        measure(ended->process, &transfer, ended->result);

    if (!may_be_short && (ended->result != -EINTR || !shape->direction))
        return STOP_IS_HIDDEN;

    struct blocking_file file =
        examine(ended->process, (int)ended->call.arguments[0], shape->direction);

    if (may_be_short)
        return is_byte_stream(&file) ? STOP_SHORTENS_CALL : STOP_IS_HIDDEN;
    return file.timeout_ns ? STOP_RESTARTS_TIMEOUT : STOP_IS_HIDDEN;
}

enum stop_effect remainder_plan(const struct ended_call *ended, struct continuation_plan *plan)
{
    const struct call_shape *shape = shapes;

    while (shape < shapes + COUNT_OF(shapes) && shape->number != ended->call.number)
        shape++;
    if (shape == shapes + COUNT_OF(shapes))
        return STOP_IS_HIDDEN;

    /* The kernel restarts the call. Only this one then forgets how long it has waited. */
    if (ended->result < 0 && ended->result != -EINTR)
        return shape->number == SYS_io_pgetevents && ended->call.arguments[shape->timeout] &&
                       ended->sleeper->last_ran_ns
                   ? STOP_RESTARTS_TIMEOUT
                   : STOP_IS_HIDDEN;
    shape->plan(ended, shape, plan);
    if (plan->step_count == 0)
        return effect_of_leaving(ended, shape);
    return plan->state.deadline_ns && !ended->deadline_ns && !sleeper_is_known(ended->sleeper)
               ? STOP_RESTARTS_TIMEOUT
               : STOP_IS_HIDDEN;
}
