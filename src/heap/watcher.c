/* The polling behind watcher.h. */
#include "heap/watcher.h"

#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/table.h"
#include "process/children.h"

#define LOOK_INTERVAL_NS (50 * NS_PER_MS)

enum {
    REST_PER_LOOK = 200, /* times what a look took, which grows with the number of threads */
};

/* The auxiliary vector holds addresses that each exec chooses anew, and fork copies it. */
static uint64_t image_of(const struct process *process)
{
    char path[64];
    struct text vector = {0};
    struct error ignored;

    snprintf(path, sizeof(path), "%s/auxv", process->directory);

    bool ok = file_read(path, &vector, &ignored) && vector.length > 2 * sizeof(uint64_t);
    uint64_t image = ok ? table_hash(vector.bytes, vector.length) : 0;

    text_close(&vector);
    return image;
}

static bool is_known(const struct watcher *watcher, pid_t pid)
{
    vector_for_each(watched, &watcher->watched)
        if (watched->process->pid == pid)
            return true;
    vector_for_each(ignored, &watcher->ignored)
        if ((*ignored)->pid == pid && process_is_alive(*ignored))
            return true;
    return pid == getpid();
}

static bool runs_same_program(const struct process *a, const struct process *b)
{
    return a->executable && b->executable && a->executable->elf == b->executable->elf;
}

static void add_child(struct watcher *watcher, struct watched parent, pid_t pid, bool is_start)
{
    struct error ignored;
    struct process *child = processes_get(watcher->processes, pid, &ignored);
    uint64_t image = child ? image_of(child) : 0;

    if (!image)
        return;
    if (is_start && !runs_same_program(parent.process, child)) {
        vector_push(&watcher->ignored, child);
        return;
    }
    vector_push(&watcher->watched, (struct watched){child, image});
    if (image == parent.image && !is_start)
        watcher->observer.forked(watcher->observer.context, parent.process->pid, pid);
    else
        watcher->observer.executed(watcher->observer.context, pid, NULL);
}

static void add_children(struct watcher *watcher, bool is_start)
{
    for (size_t i = 0; i < watcher->watched.count; i++) {
        struct watched parent = watcher->watched.items[i];
        struct process_ids children = {0};

        process_list_children(parent.process, &children);
        vector_for_each(child, &children)
            if (!is_known(watcher, *child))
                add_child(watcher, parent, *child, is_start);
        vector_close(&children);
    }
}

void watcher_start(struct watcher *watcher, struct process *process)
{
    vector_push(&watcher->watched, (struct watched){process, image_of(process)});
    add_children(watcher, true);
}

static void check_watched(struct watcher *watcher)
{
    for (size_t i = watcher->watched.count; i-- > 0;) {
        struct watched *watched = &watcher->watched.items[i];
        pid_t pid = watched->process->pid;
        uint64_t image = image_of(watched->process);

        if (!process_is_alive(watched->process)) {
            *watched = vector_last(&watcher->watched);
            watcher->watched.count--;
            watcher->observer.ended(watcher->observer.context, pid);
        } else if (image && image != watched->image) {
            watched->image = image;
            watcher->observer.replaced(watcher->observer.context, pid);
            watcher->observer.executed(watcher->observer.context, pid, NULL);
        }
    }
}

void watcher_pump(struct watcher *watcher)
{
    if (clock_now_ns() < watcher->next_look_ns)
        return;
    check_watched(watcher);

    uint64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    size_t count = watcher->watched.count;

    add_children(watcher, false);

    uint64_t cost_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
    uint64_t rest_ns = count == watcher->watched.count ? cost_ns * REST_PER_LOOK : 0;

    watcher->next_look_ns = clock_now_ns() + MIN(MAX(LOOK_INTERVAL_NS, rest_ns), NS_PER_SECOND);
}

void watcher_close(struct watcher *watcher)
{
    vector_close(&watcher->watched);
    vector_close(&watcher->ignored);
}
