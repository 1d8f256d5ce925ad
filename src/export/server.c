/*
 * libevent parses. It limits a request's size, but neither the number of connections nor their
 * whole time, so each has a slot here. When all are taken, the oldest that waits for no answer
 * gives way, and so idle connections can't keep a scraper out.
 */
#include "export/server.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>

#include "base/clock.h"
#include "base/text.h"
#include "export/confinement.h"
#include "export/protocol.h"

#define REQUEST_TIME_NS (5 * NS_PER_SECOND)
#define RESPONSE_TIME_NS (30 * NS_PER_SECOND)
#define HTML "text/html; charset=utf-8"

enum {
    MOST_CONNECTIONS = 2 * EXPORT_MOST_WAITING,
    MOST_REQUEST_BYTES = 8192,
    USUAL_PROFILE_S = 30,
    SWEEP_INTERVAL_US = 200000,
};

static const struct {
    const char *path, *type, *absence;
} pages[EXPORT_PAGES] = {
    [PAGE_REPORT] = {"/", HTML, ""},
    [PAGE_FLAME_GRAPH] = {"/flamegraph", HTML, "sonde profile and sonde leaks have flame graphs"},
    [PAGE_METRICS] = {"/metrics", "text/plain; version=0.0.4; charset=utf-8", ""},
    [PAGE_HEAP] = {"/debug/pprof/heap", "application/octet-stream", "sonde leaks serves this"},
    [PAGE_PROFILE] = {"/debug/pprof/profile", "application/octet-stream",
                      "sonde profile serves this"},
};

struct connection {
    struct bufferevent *stream; /* NULL if the slot is free. It holds a reference */
    uint64_t opened_ns;
    uint64_t deadline_ns;
    struct evhttp_request *waiting; /* for the tracer, which sets no deadline */
    enum export_page page;
};

struct server {
    int channel_fd;
    struct connection connections[MOST_CONNECTIONS]; /* a ticket is an index */
    size_t waiting_count;
    struct event *sweeps; /* pending only while a connection has a deadline */
};

static bool is_open(const struct connection *connection)
{
    bufferevent_event_cb on_event = NULL;

    bufferevent_getcb(connection->stream, NULL, NULL, &on_event, NULL);
    return on_event != NULL;
}

static void release(struct connection *connection)
{
    if (is_open(connection))
        bufferevent_trigger_event(connection->stream, BEV_EVENT_READING | BEV_EVENT_TIMEOUT, 0);
    bufferevent_decref(connection->stream);
    *connection = (struct connection){0};
}

static void sweep_soon(struct server *server)
{
    if (!evtimer_pending(server->sweeps, NULL))
        evtimer_add(server->sweeps, &(struct timeval){.tv_usec = SWEEP_INTERVAL_US});
}

static void sweep(evutil_socket_t fd, short events, void *context)
{
    struct server *server = context;
    uint64_t now_ns = clock_now_ns();

    (void)fd, (void)events;
    for (struct connection *at = server->connections; at < server->connections + MOST_CONNECTIONS;
         at++) {
        if (!at->stream || at->waiting)
            continue;
        if (!is_open(at) || now_ns > at->deadline_ns)
            release(at);
        else
            sweep_soon(server);
    }
}

static struct bufferevent *on_connection(struct event_base *base, void *context)
{
    struct server *server = context;
    struct connection *slot = NULL;

    sweep(-1, 0, server);
    for (struct connection *at = server->connections; at < server->connections + MOST_CONNECTIONS;
         at++)
        if (!at->waiting && (!slot || at->opened_ns < slot->opened_ns))
            slot = at;
    if (!slot)
        abort(); /* at most half of them wait */
    if (slot->stream)
        release(slot);
    *slot = (struct connection){bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE),
                                clock_now_ns(), clock_now_ns() + REQUEST_TIME_NS};
    if (!slot->stream)
        _exit(EXIT_FAILURE);
    bufferevent_incref(slot->stream);
    bufferevent_setwatermark(slot->stream, EV_READ, 0, 2 * (size_t)MOST_REQUEST_BYTES);
    sweep_soon(server);
    return slot->stream;
}

static void reply(struct evhttp_request *request, int status, const char *type)
{
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);

    evhttp_add_header(headers, "Content-Type", type);
    evhttp_add_header(headers, "Connection", "close");
    evhttp_add_header(headers, "Cache-Control", "no-store");
    evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
    evhttp_send_reply(request, status, NULL, NULL);
}

static void refuse(struct evhttp_request *request, int status, const char *reason)
{
    evbuffer_add_printf(evhttp_request_get_output_buffer(request), "%s\n", reason);
    evhttp_add_header(evhttp_request_get_output_headers(request), "X-Go-Pprof", "1"); /* shows it */
    reply(request, status, "text/plain; charset=utf-8");
}

/* 0 if it is not valid. */
static uint32_t seconds_in(const char *query)
{
    struct evkeyvalq parameters;

    if (evhttp_parse_query_str(query ? query : "", &parameters) != 0)
        return 0;

    const char *word = evhttp_find_header(&parameters, "seconds");
    char *end = "";
    long seconds = word ? strtol(word, &end, 10) : USUAL_PROFILE_S;
    bool is_valid = !*end && seconds > 0 && seconds <= EXPORT_LONGEST_PROFILE_S;

    evhttp_clear_headers(&parameters);
    return is_valid ? (uint32_t)seconds : 0;
}

static void on_request(struct evhttp_request *request, void *context)
{
    struct server *server = context;
    const struct evhttp_uri *uri = evhttp_request_get_evhttp_uri(request);
    struct bufferevent *stream =
        evhttp_connection_get_bufferevent(evhttp_request_get_connection(request));
    struct export_request asked = {0};

    while (server->connections[asked.ticket].stream != stream)
        asked.ticket++;
    while (asked.page < EXPORT_PAGES &&
           !string_equals(evhttp_uri_get_path(uri) ?: "", pages[asked.page].path))
        asked.page++;
    if (asked.page == EXPORT_PAGES) {
        refuse(request, HTTP_NOTFOUND, "no such page; / lists them");
    } else if (asked.page == PAGE_PROFILE &&
               !(asked.seconds = seconds_in(evhttp_uri_get_query(uri)))) {
        refuse(request, HTTP_BADREQUEST, "seconds must be from 1 to 300");
    } else if (server->waiting_count == EXPORT_MOST_WAITING ||
               send(server->channel_fd, &asked, sizeof(asked), MSG_DONTWAIT) < 0) {
        refuse(request, HTTP_SERVUNAVAIL, "too many requests are waiting");
    } else {
        server->connections[asked.ticket].waiting = request;
        server->connections[asked.ticket].page = asked.page;
        server->waiting_count++;
    }
}

/* The file stays the tracer's memory, which all who asked at the same time share. */
static void send_page(struct evhttp_request *request, enum export_page page, int fd)
{
    struct evbuffer *body = evhttp_request_get_output_buffer(request);
    off_t size = lseek(fd, 0, SEEK_END);

    if (size <= 0)
        close(fd);
    if (size > 0 && evbuffer_add_file(body, fd, 0, size) != 0)
        refuse(request, HTTP_INTERNAL, "the page could not be read");
    else
        reply(request, HTTP_OK, pages[page].type);
}

static void on_answer(evutil_socket_t channel_fd, short events, void *context)
{
    struct server *server = context;
    struct export_answer answer;
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(int))];
    } control = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){&answer, sizeof(answer)},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof(control)};
    int fd = -1;

    (void)events;
    if (recvmsg(channel_fd, &message, 0) != sizeof(answer))
        _exit(EXIT_SUCCESS);
    if (message.msg_controllen > 0)
        memcpy(&fd, CMSG_DATA(&control.header), sizeof(fd));

    struct connection *connection = &server->connections[answer.ticket];
    struct evhttp_request *request = connection->waiting;

    connection->waiting = NULL;
    connection->deadline_ns = clock_now_ns() + RESPONSE_TIME_NS;
    server->waiting_count--;
    sweep_soon(server);
    if (fd >= 0)
        send_page(request, connection->page, fd);
    else if (answer.outcome == EXPORT_ABSENT)
        refuse(request, HTTP_NOTFOUND, pages[connection->page].absence);
    else
        refuse(request, HTTP_SERVUNAVAIL, "too many profiles are being taken, or memory is short");
}

static bool prepare(struct server *server, struct event_base *base, int socket_fd)
{
    struct evhttp *http = evhttp_new(base);
    struct event *answers =
        event_new(base, server->channel_fd, EV_READ | EV_PERSIST, on_answer, server);

    server->sweeps = evtimer_new(base, sweep, server);
    if (!http || !answers || !server->sweeps)
        return false;
    evhttp_set_allowed_methods(http, EVHTTP_REQ_GET);
    evhttp_set_max_headers_size(http, MOST_REQUEST_BYTES);
    evhttp_set_max_body_size(http, 0);
    evhttp_set_bevcb(http, on_connection, server);
    evhttp_set_gencb(http, on_request, server);
    return evhttp_accept_socket(http, socket_fd) == 0 && event_add(answers, NULL) == 0;
}

void server_run(int socket_fd, int channel_fd)
{
    struct server server = {channel_fd};
    struct event_base *base = event_base_new();
    int failure = base && prepare(&server, base, socket_fd) && confinement_enter() ? 0 : errno;

    if (send(channel_fd, &failure, sizeof(failure), 0) > 0 && failure == 0)
        event_base_dispatch(base);
    _exit(EXIT_FAILURE);
}
