/* See thread_names.h. A process's names are read all at once, when one is new or has grown old. */
#include "languages/thread_names.h"

#include <string.h>

#include "base/clock.h"
#include "base/procfs.h"
#include "languages/language.h"
#include "process/children.h"

enum {
    MOST_NAMES = 1 << 16,
    REST_FACTOR = 4, /* bounds the work for a stream of threads that are new, or have gone */
};

#define FRESH_NS NS_PER_SECOND

struct thread_name {
    uint64_t read_at_ns;
    char text[THREAD_NAME_BYTES]; /* empty if the runtime has none */
};

static struct thread_name *name_of(struct thread_names *names, pid_t tid)
{
    void **known = table_put(&names->by_tid, &tid, sizeof(tid));

    return *known = *known ? *known : ARENA_NEW(&names->arena, struct thread_name);
}

/* The last of its numbers is the one that it has in its own pid namespace. */
static pid_t own_tid(const struct process *process, pid_t tid)
{
    struct text status = {0};

    if (process->pid == process->namespace_pid)
        return tid;
    procfs_read(&status, "%s/task/%d/status", process->directory, tid);
    for (char *at = (char *)procfs_field(&status, "\nNSpid:"); *at == '\t';)
        tid = (pid_t)strtol(at + 1, &at, 10);
    text_close(&status);
    return tid;
}

static void read_names(struct thread_names *names, struct process *process,
                       const struct language *language)
{
    struct process_ids threads = {0};
    struct table by_own_tid = {0};
    struct arena arena = {0};
    uint64_t began_ns = clock_now_ns();

    if (process->pid == names->last_pid && began_ns < names->rests_until_ns)
        return;
    language->name_threads(process, &arena, &by_own_tid);
    process_list_threads(process, &threads);
    vector_for_each(tid, &threads) {
        pid_t own = own_tid(process, *tid);
        const char *text = table_get(&by_own_tid, &own, sizeof(own));
        struct thread_name *name = name_of(names, *tid);

        name->read_at_ns = clock_now_ns();
        strncpy(name->text, text ? text : "", sizeof(name->text) - 1);
    }
    vector_close(&threads);
    table_close(&by_own_tid);
    arena_close(&arena);
    names->last_pid = process->pid;
    names->rests_until_ns = clock_now_ns() + REST_FACTOR * (clock_now_ns() - began_ns);
}

const char *thread_names_get(struct thread_names *names, struct process *process, pid_t tid,
                             const char *kernel_name)
{
    if (process && names->by_tid.count > MOST_NAMES)
        thread_names_close(names);

    struct thread_name *name = name_of(names, tid);

    for_each_language(language) {
        if (process && language->name_threads && clock_now_ns() - name->read_at_ns > FRESH_NS &&
            language->recognize(process))
            read_names(names, process, language);
    }
    return name->text[0] ? name->text : kernel_name;
}

void thread_names_close(struct thread_names *names)
{
    table_close(&names->by_tid);
    arena_close(&names->arena);
    *names = (struct thread_names){0};
}
