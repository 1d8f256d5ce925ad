/* Reads /proc, /proc/PID/task, and the list of children that each thread has there. */
#include "process/children.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/procfs.h"

static void append_numbers(const char *list, struct process_ids *out)
{
    char *end;

    for (long pid; (pid = strtol(list, &end, 10)) > 0; list = end)
        vector_push(out, (pid_t)pid);
}

static void list_folder(const char *path, struct process_ids *out)
{
    DIR *folder = opendir(path);

    if (!folder)
        return;
    for (struct dirent *entry; (entry = readdir(folder));)
        append_numbers(entry->d_name, out);
    closedir(folder);
}

static bool proc_is_ours(void)
{
    char self[16] = "";

    return readlink("/proc/self", self, sizeof(self) - 1) > 0 && strtol(self, NULL, 10) == getpid();
}

void process_list_all(struct process_ids *out)
{
    if (proc_is_ours())
        list_folder("/proc", out);
}

void process_list_threads(const struct process *process, struct process_ids *out)
{
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "/proc/%d", process->pid);
    if (!string_equals(path, process->directory))
        return;
    snprintf(path, sizeof(path), "%s/task", process->directory);
    list_folder(path, out);
}

void process_list_children(const struct process *process, struct process_ids *out)
{
    struct process_ids threads = {0};
    struct text list = {0};

    process_list_threads(process, &threads);
    vector_for_each(tid, &threads)
        if (procfs_read(&list, "%s/task/%d/children", process->directory, *tid))
            append_numbers(list.bytes, out);
    vector_close(&threads);
    text_close(&list);
}

bool thread_has_memory(pid_t tid)
{
    char byte;

    return process_vm_readv(tid, &(struct iovec){&byte, sizeof(byte)}, 1,
                            &(struct iovec){NULL, sizeof(byte)}, 1, 0) >= 0 ||
           errno != ESRCH;
}

pid_t process_live_thread(pid_t pid)
{
    struct process_ids threads = {0};
    char path[PATH_MAX];
    pid_t found = pid;

    if (pid == 0 || thread_has_memory(pid))
        return pid;
    snprintf(path, sizeof(path), "/proc/%d/task", pid);
    if (proc_is_ours())
        list_folder(path, &threads);
    vector_for_each(tid, &threads)
        if (found == pid && thread_has_memory(*tid))
            found = *tid;
    vector_close(&threads);
    return found;
}
