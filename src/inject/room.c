/* See room.h. */
#include "inject/room.h"

#include <inttypes.h>
#include <sys/syscall.h>

#include "base/procfs.h"
#include "inject/remote.h"

enum {
    ROOM_SHARES = 10, /* of which an agent may take one */
};

static uint64_t status_bytes(const struct process *process, const char *label)
{
    return procfs_number(label, 0, "%s/status", process->memory_directory) * 1024;
}

/* prlimit would need CAP_SYS_RESOURCE for another user's process. */
static uint64_t left_under(const struct process *process, const char *limit_label,
                           const char *use_label)
{
    uint64_t limit = procfs_number(limit_label, UINT64_MAX, "%s/limits", process->memory_directory);

    if (limit == UINT64_MAX)
        return limit;
    return limit - MIN(limit, status_bytes(process, use_label));
}

uint64_t room_left(const struct process *process)
{
    uint64_t addresses = left_under(process, "\nMax address space", "\nVmSize:");
    uint64_t data = left_under(process, "\nMax data size", "\nVmData:");

    return MIN(addresses, data);
}

uint64_t room_in_use(const struct process *process)
{
    return status_bytes(process, "\nRssAnon:");
}

bool room_check(const struct process *process, uint64_t bytes, struct error *error)
{
    uint64_t room = room_left(process);

    return bytes <= room / ROOM_SHARES ||
           error_set(error,
                     "the agent takes %" PRIu64 " MiB of the %" PRIu64
                     " MiB that the memory limits of process %d leave it",
                     bytes >> 20, room >> 20, process->pid);
}

void room_unlock(struct stopped *stopped, uint64_t address, size_t size)
{
    struct error ignored;

    if (status_bytes(stopped->process, "\nVmLck:") > 0)
        REMOTE_SYSTEM_CALL(stopped, munlock, NULL, &ignored, address, size);
}
