/*
 * A descriptor that has been sent over a socket, and is never received, keeps its file open until
 * the socket closes, but takes no place in the descriptor table.
 */
#include "providers/uprobe/descriptors.h"

#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"

enum {
    SPARE_DESCRIPTORS = 128, /* for the rest of sonde */
};

struct probed {
    pid_t pid;
    struct elf_file *elf; /* or NULL */
    struct anchor *anchor;
};

/* By descriptor, as long-lived as the table that it describes: what a link is for. */
static VECTOR(struct probed) probed_by_fd;

static void push_link(struct links *links, int fd, struct probed probed)
{
    while (probed_by_fd.count <= (size_t)fd)
        vector_push(&probed_by_fd, (struct probed){0});
    free(probed_by_fd.items[fd].anchor);
    probed_by_fd.items[fd] = probed;
    vector_push(links, fd);
}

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
static int park(const int *descriptors, size_t count)
{
    int ends[2];
    bool is_sent;

    if (socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;
    is_sent = file_send(ends[0], NULL, 0, descriptors, count);
    close(ends[0]);
    if (is_sent)
        return ends[1];
    close(ends[1]);
    return -1;
}

void descriptors_keep(struct links *links, int link_fd, pid_t pid, const struct module *module)
{
    size_t count = MIN(links->count, (size_t)FILE_MOST_SENT);

    if (count > 1 && is_running_short(link_fd)) {
        int holder = park(links->items + links->count - count, count);

        if (holder >= 0) {
            while (count-- > 0)
                close(links->items[--links->count]);
            push_link(links, holder, (struct probed){0});
        }
    }
    if (module)
        elf_hold(module->elf);
    push_link(links, link_fd, (struct probed){pid, module ? module->elf : NULL});
}

struct anchor **descriptors_anchor(int link_fd)
{
    return &probed_by_fd.items[link_fd].anchor;
}

void descriptors_take(struct links *links, pid_t pid, struct links *out)
{
    size_t kept = 0;

    vector_for_each(link, links) {
        if (probed_by_fd.items[*link].pid == pid)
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
        const struct probed *probed = &probed_by_fd.items[*link];

        if (probed->elf && (probed->pid == 0 || probed->pid == module->process->pid) &&
            elf_has_overwritten(module->elf, probed->elf))
            vector_push(out, *link);
        else
            links->items[kept++] = *link;
    }
    links->count = kept;
}
