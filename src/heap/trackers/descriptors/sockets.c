/* Reads /proc/PID/net. Only netlink tells a Unix socket's peer, and only in sonde's namespace. */
#include "heap/trackers/descriptors/sockets.h"

#include <arpa/inet.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/procfs.h"

enum {
    MOST_COLUMNS = 10,
    WORD_DIGITS = 8,
};

static const char *const tcp_states[] = {
    [TCP_ESTABLISHED] = "ESTABLISHED", [TCP_SYN_SENT] = "SYN_SENT",   [TCP_SYN_RECV] = "SYN_RECV",
    [TCP_FIN_WAIT1] = "FIN_WAIT1",     [TCP_FIN_WAIT2] = "FIN_WAIT2", [TCP_CLOSE] = "CLOSE",
    [TCP_CLOSE_WAIT] = "CLOSE_WAIT",   [TCP_LAST_ACK] = "LAST_ACK",   [TCP_CLOSING] = "CLOSING",
};

struct end {
    const char *host;
    unsigned port;
};

/* "0100007F:1F90": words as they lie in memory, and a port. */
static struct end parse_end(struct arena *arena, const char *column)
{
    size_t count = MIN(strcspn(column, ":") / WORD_DIGITS, (size_t)4);
    struct in6_addr address = {0};
    char host[INET6_ADDRSTRLEN] = "";

    for (size_t i = 0; i < count; i++)
        address.s6_addr32[i] =
            strtoul(arena_substring(arena, column + i * WORD_DIGITS, WORD_DIGITS), NULL, 16);

    bool is_short = count == 1 || IN6_IS_ADDR_V4MAPPED(&address);

    inet_ntop(is_short ? AF_INET : AF_INET6, address.s6_addr32 + (is_short && count > 1 ? 3 : 0),
              host, sizeof(host));
    return (struct end){arena_format(arena, is_short ? "%s" : "[%s]", host),
                        strtoul(strchr(column, ':') ? strchr(column, ':') + 1 : "", NULL, 16)};
}

/* The last column has the rest of the line. Those that are missing are empty. */
static bool next_row(char **rest, const char **columns, size_t count)
{
    char *line = strsep(rest, "\n");

    for (size_t i = 0; i < count; i++) {
        line = line ? line + strspn(line, " ") : NULL;
        columns[i] = (i + 1 < count ? strsep(&line, " ") : line) ?: "";
    }
    return *rest != NULL;
}

static void put_name(struct sockets *sockets, uint64_t inode, const char *name)
{
    *table_put(&sockets->names, &inode, sizeof(inode)) = (void *)name;
}

/* The kernel lists those that listen first. */
static void read_internet(struct sockets *sockets, const char *directory, const char *protocol)
{
    struct arena *arena = &sockets->arena;
    struct text file = {0};
    struct table listening = {0};
    const char *columns[MOST_COLUMNS + 1];

    procfs_read(&file, "%s/net/%s", directory, protocol);
    for (char *rest = file.bytes; rest && next_row(&rest, columns, COUNT_OF(columns));) {
        struct end local = parse_end(arena, columns[1]);
        struct end peer = parse_end(arena, columns[2]);
        size_t state = protocol[0] == 't' ? strtoul(columns[3], NULL, 16) : 0;
        const char *word = state < COUNT_OF(tcp_states) ? tcp_states[state] : NULL;
        const char *name;

        if (state == TCP_LISTEN)
            *table_put(&listening, &local.port, sizeof(local.port)) = sockets;
        if (!peer.port)
            name =
                arena_format(arena, "%s %s:%u", state == TCP_LISTEN ? "listening on" : "bound to",
                             local.host, local.port);
        else if (table_get(&listening, &local.port, sizeof(local.port)))
            name = arena_format(arena, "from %s to %s:%u", peer.host, local.host, local.port);
        else
            name = arena_format(arena, "to %s:%u", peer.host, peer.port);
        put_name(sockets, strtoull(columns[MOST_COLUMNS - 1], NULL, 10),
                 word ? arena_format(arena, "%s, %s", name, word) : name);
    }
    table_close(&listening);
    text_close(&file);
}

static void name_by_peer(struct sockets *sockets, const struct nlmsghdr *header)
{
    const struct unix_diag_msg *row = NLMSG_DATA(header);
    const struct rtattr *first = (const struct rtattr *)(row + 1);
    uint64_t inode = row->udiag_ino;

    if (header->nlmsg_len < NLMSG_LENGTH(sizeof(*row) + RTA_LENGTH(sizeof(uint32_t))) ||
        first->rta_type != UNIX_DIAG_PEER || table_get(&sockets->names, &inode, sizeof(inode)))
        return;

    uint64_t peer = *(const uint32_t *)RTA_DATA(first);
    const char *name = table_get(&sockets->names, &peer, sizeof(peer));

    if (name && string_starts_with(name, "at "))
        put_name(sockets, inode, arena_format(&sockets->arena, "to %s", name + strlen("at ")));
}

static void read_unix_peers(struct sockets *sockets)
{
    struct {
        struct nlmsghdr header;
        struct unix_diag_req body;
    } request = {{sizeof(request), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | NLM_F_DUMP},
                 {AF_UNIX, .udiag_states = ~0U, .udiag_show = UDIAG_SHOW_PEER}};
    struct nlmsghdr answer[2048];
    int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    bool has_more = fd >= 0 && send(fd, &request, sizeof(request), 0) > 0;

    while (has_more) {
        ssize_t left = recv(fd, answer, sizeof(answer), 0);

        has_more = left > 0;
        for (struct nlmsghdr *at = answer; has_more && NLMSG_OK(at, left);
             at = NLMSG_NEXT(at, left))
            if ((has_more = at->nlmsg_type == SOCK_DIAG_BY_FAMILY))
                name_by_peer(sockets, at);
    }
    file_close(&fd);
}

static void read_unix(struct sockets *sockets, const char *directory)
{
    struct text file = {0};
    const char *columns[8];

    procfs_read(&file, "%s/net/unix", directory);
    for (char *rest = file.bytes; rest && next_row(&rest, columns, COUNT_OF(columns));)
        if (columns[7][0])
            put_name(sockets, strtoull(columns[6], NULL, 10),
                     arena_format(&sockets->arena, "at %s", columns[7]));
    text_close(&file);
    read_unix_peers(sockets);
}

const char *sockets_name(struct sockets *sockets, const char *directory, uint64_t inode)
{
    static const char *const protocols[] = {"tcp", "tcp6", "udp", "udp6"};

    for (size_t i = 0; !sockets->was_read && i < COUNT_OF(protocols); i++)
        read_internet(sockets, directory, protocols[i]);
    if (!sockets->was_read)
        read_unix(sockets, directory);
    sockets->was_read = true;
    return table_get(&sockets->names, &inode, sizeof(inode));
}

void sockets_close(struct sockets *sockets)
{
    table_close(&sockets->names);
    arena_close(&sockets->arena);
}
