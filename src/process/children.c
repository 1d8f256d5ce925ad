/* Reads /proc/PID/task, and the list of children that each thread has there. */
#include "process/children.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>

#include "base/file.h"

static void append_numbers(const char *list, struct process_ids *out)
{
    char *end;

    for (long pid; (pid = strtol(list, &end, 10)) > 0; list = end)
        vector_push(out, (pid_t)pid);
}

void process_list_threads(const struct process *process, struct process_ids *out)
{
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "/proc/%d", process->pid);
    if (!string_equals(path, process->directory))
        return;
    snprintf(path, sizeof(path), "%s/task", process->directory);

    DIR *threads = opendir(path);

    if (!threads)
        return;
    for (struct dirent *thread; (thread = readdir(threads));)
        append_numbers(thread->d_name, out);
    closedir(threads);
}

void process_list_children(const struct process *process, struct process_ids *out)
{
    char path[PATH_MAX];
    struct process_ids threads = {0};
    struct text list = {0};
    struct error ignored;

    process_list_threads(process, &threads);
    vector_for_each(tid, &threads) {
        snprintf(path, sizeof(path), "%s/task/%d/children", process->directory, *tid);
        text_truncate(&list, 0);
        if (file_read(path, &list, &ignored))
            append_numbers(text_string(&list), out);
    }
    vector_close(&threads);
    text_close(&list);
}
