/* See listener.h. */
#include "export/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <arpa/inet.h>

#include "base/file.h"
#include "export/server.h"

enum {
    BACKLOG = 128,
    SERVERS_SOCKET = 3,
    SERVERS_CHANNEL = 4,
};

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static bool parse_place(const char *place, union address *out)
{
    const char *colon = strrchr(place, ':');
    const char *digits = colon ? colon + 1 : place;
    bool is_v6 = colon && place[0] == '[' && colon[-1] == ']';
    char host[INET6_ADDRSTRLEN + 2] = "127.0.0.1";
    char *end;
    unsigned long port = strtoul(digits, &end, 10);

    if (*digits < '0' || *digits > '9' || *end || port > UINT16_MAX)
        return false;
    if (colon && !string_starts_with(place, "localhost:"))
        snprintf(host, sizeof(host), "%.*s", (int)(colon - place) - 2 * is_v6, place + is_v6);
    if (is_v6) {
        out->v6 = (struct sockaddr_in6){AF_INET6, htons((uint16_t)port)};
        return inet_pton(AF_INET6, host, &out->v6.sin6_addr) == 1;
    }
    out->v4 = (struct sockaddr_in){AF_INET, htons((uint16_t)port)};
    return inet_pton(AF_INET, host, &out->v4.sin_addr) == 1;
}

static int open_socket(struct listener *listener, const char *place, struct error *error)
{
    union address address = {0};
    socklen_t size = sizeof(address);
    char host[INET6_ADDRSTRLEN];

    if (!parse_place(place, &address)) {
        error_set(error, "--listen takes [ADDRESS:]PORT, not '%s'", place);
        error_fix(error,
                  "Write 9435 for loopback, or 0.0.0.0:9435 or [::]:9435 for all addresses.");
        return -1;
    }

    bool is_v6 = address.any.sa_family == AF_INET6;
    int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(fd, &address.any, size) != 0 || listen(fd, BACKLOG) != 0 ||
        getsockname(fd, &address.any, &size) != 0) {
        error_set_errno(error, "cannot listen on %s", place);
        if (error->number == EADDRINUSE)
            error_fix(error, "Give each sonde a port of its own, or 0 for any that is free.");
        file_close(&fd);
        return -1;
    }
    inet_ntop(address.any.sa_family,
              is_v6 ? (void *)&address.v6.sin6_addr : (void *)&address.v4.sin_addr, host,
              sizeof(host));
    snprintf(listener->url, sizeof(listener->url), is_v6 ? "http://[%s]:%u/" : "http://%s:%u/",
             host, ntohs(is_v6 ? address.v6.sin6_port : address.v4.sin_port));
    return fd;
}

/* It is no child of sonde's, whose children are its commands, and it has no terminal. */
static _Noreturn void become_server(int socket_fd, int channel_fd)
{
    if (setsid() < 0 || fork() != 0)
        _exit(0);
    prctl(PR_SET_NAME, "sonde-http");
    signal(SIGPIPE, SIG_IGN);
    socket_fd = fcntl(socket_fd, F_DUPFD, SERVERS_CHANNEL + 1);
    channel_fd = fcntl(channel_fd, F_DUPFD, SERVERS_CHANNEL + 1);
    dup2(socket_fd, SERVERS_SOCKET);
    dup2(channel_fd, SERVERS_CHANNEL);
    close_range(SERVERS_CHANNEL + 1, ~0U, 0);

    int nothing = open("/dev/null", O_RDWR);

    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(nothing, fd);
    server_run(SERVERS_SOCKET, SERVERS_CHANNEL);
}

bool export_listen(struct listener *listener, const char *place, struct error *error)
{
    int socket_fd = open_socket(listener, place, error);
    int ends[2] = {-1, -1};
    int failure = ECHILD;

    if (socket_fd < 0)
        return false;

    pid_t child = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0 ? fork() : -1;

    if (child == 0)
        become_server(socket_fd, ends[1]);
    file_close(&socket_fd);
    file_close(&ends[1]);
    listener->channel_fd = ends[0];
    if (child > 0) {
        waitpid(child, NULL, 0);
        recv(listener->channel_fd, &failure, sizeof(failure), 0);
        errno = failure;
    }
    return failure == 0 || error_set_errno(error, "cannot start the server for --listen");
}

static bool is_valid(const struct export_request *request)
{
    return request->page < EXPORT_PAGES && request->seconds <= EXPORT_LONGEST_PROFILE_S &&
           (request->seconds > 0) == (request->page == PAGE_PROFILE);
}

bool export_take(struct listener *listener, struct export_requests *waiting, struct error *error)
{
    struct export_request request;
    ssize_t size;

    while ((size = recv(listener->channel_fd, &request, sizeof(request), MSG_DONTWAIT)) >= 0 ||
           errno != EAGAIN) {
        if (size != sizeof(request) || !is_valid(&request) || waiting->count == EXPORT_MOST_WAITING)
            return error_set(error, "the server for --listen has ended");
        vector_push(waiting, request);
    }
    return true;
}

int export_store(const struct text *page)
{
    int fd = memfd_create("sonde-page", MFD_CLOEXEC | MFD_ALLOW_SEALING);

    if (fd >= 0 && (!file_write_all(fd, text_string(page), page->length) ||
                    fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK) != 0))
        file_close(&fd);
    return fd;
}

void export_answer(struct listener *listener, const struct export_request *request,
                   enum export_outcome outcome, int page_fd)
{
    struct export_answer answer = {request->ticket, outcome};

    file_send(listener->channel_fd, &answer, sizeof(answer), &page_fd, page_fd >= 0);
}
