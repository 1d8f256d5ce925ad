/*
 * A descriptor that has been sent over a socket, and is never received, keeps its file open until
 * the socket closes, but takes no place in the descriptor table.
 */
#include "providers/uprobe/descriptors.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"

enum {
    SPARE_DESCRIPTORS = 128, /* for the rest of sonde */
};

static bool is_running_short(int newest_fd)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 ||
        (rlim_t)newest_fd + SPARE_DESCRIPTORS < limit.rlim_cur)
        return false;
    if (limit.rlim_cur == limit.rlim_max)
        return true;
    limit.rlim_cur = limit.rlim_max;
    return setrlimit(RLIMIT_NOFILE, &limit) != 0;
}

/* Returns a socket that holds the files, or -1. */
static int park(const struct link *links, size_t count)
{
    int descriptors[FILE_MOST_SENT];
    int ends[2];
    bool is_sent;

    if (socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;
    for (size_t i = 0; i < count; i++)
        descriptors[i] = links[i].fd;
    is_sent = file_send(ends[0], NULL, 0, descriptors, count);
    close(ends[0]);
    if (is_sent)
        return ends[1];
    close(ends[1]);
    return -1;
}

void descriptors_close(const struct link *link)
{
    close(link->fd);
    free(link->anchor);
}

void descriptors_keep(struct links *links, struct link link)
{
    size_t count = MIN(links->count, (size_t)FILE_MOST_SENT);

    if (count > 1 && is_running_short(link.fd)) {
        int holder = park(links->items + links->count - count, count);

        if (holder >= 0) {
            while (count-- > 0)
                descriptors_close(&links->items[--links->count]);
            vector_push(links, {holder});
        }
    }
    if (link.elf)
        elf_hold(link.elf);
    vector_push(links, link);
}

void descriptors_take(struct links *links, pid_t pid, struct links *out)
{
    size_t kept = 0;

    vector_for_each(link, links) {
        if (link->pid == pid)
            vector_push(out, *link);
        else
            links->items[kept++] = *link;
    }
    links->count = kept;
}

void descriptors_take_overwritten(struct links *links, const struct module *module,
                                  struct links *out)
{
    size_t kept = 0;

    vector_for_each(link, links) {
        if (link->elf && (link->pid == 0 || link->pid == module->process->pid) &&
            elf_has_overwritten(module->elf, link->elf))
            vector_push(out, *link);
        else
            links->items[kept++] = *link;
    }
    links->count = kept;
}
