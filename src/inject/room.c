/* See room.h. */
#include "inject/room.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/memory.h"
#include "inject/remote.h"

enum {
    ROOM_SHARES = 10, /* of which an agent may take one */
};

/* The number that follows a label in one of the process's files, or `otherwise`. */
static uint64_t read_number(const struct process *process, const char *file, const char *label,
                            uint64_t otherwise)
{
    struct text text = {0};
    struct error ignored;
    char path[PATH_MAX];
    char *end;

    snprintf(path, sizeof(path), "%s/%s", process->memory_directory, file);
    file_read(path, &text, &ignored);

    const char *line = strstr(text_string(&text), label);
    const char *digits = line ? line + strlen(label) : "";
    uint64_t number = strtoull(digits, &end, 10);

    if (end == digits)
        number = otherwise;
    text_close(&text);
    return number;
}

/* prlimit would need CAP_SYS_RESOURCE for another user's process. */
static uint64_t left_under(const struct process *process, const char *limit_label,
                           const char *use_label)
{
    uint64_t limit = read_number(process, "limits", limit_label, UINT64_MAX);

    if (limit == UINT64_MAX)
        return limit;
    return limit - MIN(limit, read_number(process, "status", use_label, 0) * 1024);
}

uint64_t room_left(const struct process *process)
{
    uint64_t addresses = left_under(process, "\nMax address space", "\nVmSize:");
    uint64_t data = left_under(process, "\nMax data size", "\nVmData:");

    return MIN(addresses, data);
}

uint64_t room_in_use(const struct process *process)
{
    return read_number(process, "status", "\nRssAnon:", 0) * 1024;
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

    if (read_number(stopped->process, "status", "\nVmLck:", 0) > 0)
        REMOTE_SYSTEM_CALL(stopped, munlock, NULL, &ignored, address, size);
}
