/* See copy.h. The stub (arch/thread.h) sends the child of a clone straight to exit. */
#include "inject/copy.h"

#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/procfs.h"
#include "base/units.h"
#include "inject/remote.h"
#include "inject/waiting.h"
#include "process/children.h"

#define KIB UINT64_C(1024)
#define MOST_LEFT_OUT_BYTES (4 * KIB * KIB) /* as the caller must read them during the pause */
#define REAP_FLAGS ((uint32_t)__WCLONE | WNOHANG)

enum {
    STRICT_OVERCOMMIT = 2,
};

/* Flags in smaps. */
static const struct obstacle {
    const char *flag;
    const char *reason;
} obstacles[] = {
    {" lo ", "it has locked memory, which would take page faults again"},
    {" ht ", "it has private huge pages, of which there may be no more"},
    {" um ", "it uses userfaultfd, which would hear of the copy"},
    {" uw ", "it uses userfaultfd, which would hear of the copy"},
};

static const struct memory_controller {
    const char *label; /* in /proc/PID/cgroup */
    const char *mount;
    const char *limit;
    const char *usage;
    const char *reclaimable; /* in memory.stat */
} controllers[] = {
    {"\n0::", "/sys/fs/cgroup", "memory.max", "memory.current", "\ninactive_file "},
    {"\n0::", "/sys/fs/cgroup", "memory.high", "memory.current", "\ninactive_file "},
    {":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes",
     "\ntotal_inactive_file "},
};

/* The least that the cgroup or one above it has left. 0 if it lies outside sonde's view. */
static uint64_t room_in(const struct memory_controller *controller, const struct text *cgroups)
{
    const char *field = procfs_field(cgroups, controller->label);
    uint64_t room = string_starts_with(field, "/..") ? 0 : UINT64_MAX;
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s%.*s/", controller->mount, (int)strcspn(field, "\n"), field);
    while (field[0] && strlen(path) > strlen(controller->mount)) {
        *strrchr(path, '/') = '\0';

        uint64_t limit = procfs_number("", 0, "%s/%s", path, controller->limit); /* or "max" */
        uint64_t used = procfs_number("", 0, "%s/%s", path, controller->usage);

        used -= MIN(used, procfs_number(controller->reclaimable, 0, "%s/memory.stat", path));
        if (limit)
            room = MIN(room, limit - MIN(limit, used));
    }
    return room;
}

/* At worst the process writes to every page while the copy lasts, and is charged for both. */
static bool check_room(const struct process *process, struct error *error)
{
    const char *directory = process->memory_directory;
    uint64_t needed = KIB * (procfs_number("\nRssAnon:", 0, "%s/status", directory) +
                             procfs_number("\nVmSwap:", 0, "%s/status", directory) +
                             procfs_number("\nVmPTE:", 0, "%s/status", directory));
    uint64_t room = KIB * procfs_number("\nMemAvailable:", 0, "/proc/meminfo");
    struct text file = {0};
    struct text cgroups = {0};

    procfs_read(&file, "%s/cgroup", directory);
    text_printf(&cgroups, "\n%s", text_string(&file));
    for (size_t i = 0; i < COUNT_OF(controllers); i++) {
        uint64_t left = room_in(&controllers[i], &cgroups);

        room = MIN(room, left);
    }
    text_close(&file);
    text_close(&cgroups);
    if (procfs_number("", 0, "/proc/sys/vm/overcommit_memory") == STRICT_OVERCOMMIT)
        return error_set(error, "memory is not overcommitted, so a copy would use up the limit");
    return needed <= room / 2 ||
           error_set(
               error,
               "a copy may come to take %s, over half of the %s that is known to be free for it",
               units_format_size(needed).string, units_format_size(room).string);
}

static bool check_mappings(struct copy *copy, char *smaps, struct error *error)
{
    struct address_range range = {0};
    uint64_t resident = 0;
    uint64_t left_out = 0;

    for (char *line, *end; (line = strsep(&smaps, "\n"));) {
        uint64_t start = strtoull(line, &end, 16);

        if (*end == '-')
            range = (struct address_range){start, strtoull(end + 1, NULL, 16)};
        if (string_starts_with(line, "Rss:"))
            resident = KIB * strtoull(line + strlen("Rss:"), NULL, 10);
        if (!string_starts_with(line, "VmFlags:") || !strstr(line, " wr ") || strstr(line, " sh "))
            continue;
        for (size_t i = 0; i < COUNT_OF(obstacles); i++)
            if (strstr(line, obstacles[i].flag))
                return error_set(error, "%s", obstacles[i].reason);
        if ((strstr(line, " dc ") || strstr(line, " wf ")) && !strstr(line, " io ")) {
            vector_push(&copy->left_out, range);
            left_out += resident;
        }
    }
    return left_out <= MOST_LEFT_OUT_BYTES ||
           error_set(error, "it keeps %s from its children, with MADV_DONTFORK or MADV_WIPEONFORK",
                     units_format_size(left_out).string);
}

bool copy_check(struct copy *copy, const struct process *process, struct error *error)
{
    struct text file = {0};
    bool ok = (procfs_read(&file, "/proc/%d/task/%d/children", process->pid, process->pid) &&
               atoi(string_basename(process->directory)) == process->pid) ||
              error_set(error, "/proc does not list its children");

    ok = ok && check_room(process, error) &&
         (procfs_read(&file, "%s/smaps", process->memory_directory) ||
          error_set_errno(error, "its mappings can't be read")) &&
         check_mappings(copy, file.bytes, error);
    text_close(&file);
    return ok;
}

bool copy_make(struct copy *copy, struct stopped *stopped, struct error *error)
{
    return remote_check_system_call(stopped, "exit", SYS_exit, REMOTE_ARGUMENTS(0), error) &&
           remote_check_system_call(stopped, "wait4", SYS_wait4, REMOTE_ARGUMENTS(1, 0, REAP_FLAGS),
                                    error) &&
           REMOTE_SYSTEM_CALL(stopped, clone, &copy->namespace_pid, error,
                              CLONE_PTRACE | CLONE_FILES | CLONE_FS);
}

static uint64_t innermost_pid(pid_t pid)
{
    struct text status = {0};
    uint64_t last = 0;

    procfs_read(&status, "/proc/%d/status", pid);
    for (char *at = (char *)procfs_field(&status, "\nNSpid:"); *at == '\t';)
        last = strtoull(at, &at, 10);
    text_close(&status);
    return last;
}

struct process *copy_find(struct copy *copy, const struct process *process, struct error *error)
{
    struct process_ids children = {0};

    process_list_children(process, &children);
    vector_for_each(child, &children)
        if (innermost_pid(*child) == copy->namespace_pid)
            copy->pid = *child;
    vector_close(&children);
    if (!copy->pid) {
        error_set(error, "its copy has gone");
        return NULL;
    }

    char path[64];

    /* If memory runs out after all, the copy goes first. */
    snprintf(path, sizeof(path), "/proc/%d/oom_score_adj", copy->pid);

    FILE *score = fopen(path, "we");

    if (score) {
        fputs("1000", score);
        fclose(score);
    }

    struct process *child = processes_get(process->registry, copy->pid, error);

    if (child && process_refresh(child, error))
        return child;
    process_release(child);
    return NULL;
}

bool copy_close(struct copy *copy, struct process *process, struct error *error)
{
    struct stopped stopped = {0};
    int signal_number;

    vector_close(&copy->left_out);
    if (!copy->pid)
        return true;
    /* Its pid is not free for another while sonde traces it. */
    kill(copy->pid, SIGKILL);
    while (waiting_for_stop(copy->pid, WAITING_FOREVER, &signal_number) != WAIT_GONE)
        ptrace(PTRACE_CONT, copy->pid, NULL, NULL); /* a command's copy stops at its exit */

    bool ok = stopped_open(&stopped, process, error) &&
              REMOTE_SYSTEM_CALL(&stopped, wait4, NULL, error, copy->namespace_pid, 0, REAP_FLAGS);

    stopped_close(&stopped);
    return ok || error->number == ESRCH || error->number == ECHILD;
}
