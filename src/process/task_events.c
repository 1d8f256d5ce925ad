/* See task_events.h. */
#include "process/task_events.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

enum {
    RING_PAGES = 16,
};

/* The start of the records that are asked for. Each ends with its time. */
struct record {
    struct perf_event_header header;
    uint32_t pid;
    uint32_t parent; /* these two only in a fork or an exit */
    uint32_t tid;
};

static size_t mapping_size(void)
{
    return (size_t)getpagesize() * (1 + RING_PAGES);
}

static bool add_ring(struct task_events *events, int cpu, int epoll_fd)
{
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof(attributes),
        .config = PERF_COUNT_SW_DUMMY,
        .sample_type = PERF_SAMPLE_TIME,
        .sample_id_all = true,
        .task = true,
        .comm = true,
        .use_clockid = true,
        .clockid = CLOCK_MONOTONIC,
        .watermark = true,
        .wakeup_watermark = 1,
    };
    int fd = (int)syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);

    if (fd < 0)
        return errno == ENODEV; /* the CPU is offline */

    void *page = mmap(NULL, mapping_size(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    if (page == MAP_FAILED) {
        close(fd);
        return false;
    }
    vector_push(&events->rings, {fd, page});
    return epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN}) == 0;
}

void task_events_open(struct task_events *events, int epoll_fd)
{
    for (long cpu = sysconf(_SC_NPROCESSORS_CONF); cpu-- > 0;) {
        if (!add_ring(events, (int)cpu, epoll_fd)) {
            task_events_close(events);
            return;
        }
    }
}

void task_events_close(struct task_events *events)
{
    vector_for_each(ring, &events->rings) {
        munmap(ring->page, mapping_size());
        close(ring->fd);
    }
    vector_close(&events->rings);
}

static void copy_out(const struct perf_event_mmap_page *page, uint64_t position, void *out,
                     size_t size)
{
    const char *data = (const char *)page + page->data_offset;
    size_t start = position % page->data_size;
    size_t before_end = MIN(size, page->data_size - start);

    memcpy(out, data + start, before_end);
    memcpy((char *)out + before_end, data, size - before_end);
}

static void add_event(const struct record *record, uint64_t time_ns, struct task_event_list *out)
{
    pid_t pid = (pid_t)record->pid;

    if (pid <= 0) /* it is outside sonde's pid namespace */
        return;
    if (record->header.type == PERF_RECORD_FORK && record->tid == record->pid)
        vector_push(out, {time_ns, TASK_FORKED, pid, (pid_t)record->parent});
    if (record->header.type == PERF_RECORD_EXIT && record->tid == record->pid)
        vector_push(out, {time_ns, TASK_FIRST_THREAD_EXITED, pid});
    if (record->header.type == PERF_RECORD_COMM &&
        (record->header.misc & PERF_RECORD_MISC_COMM_EXEC))
        vector_push(out, {time_ns, TASK_EXECUTED, pid});
}

/* Later ones wait: what caused them may have come to a ring that has been read already. */
bool task_events_take(struct task_events *events, struct task_event_list *out)
{
    uint64_t now_ns = clock_now_ns();
    bool is_complete = events->rings.count > 0;

    vector_for_each(ring, &events->rings) {
        struct perf_event_mmap_page *page = ring->page;
        uint64_t head = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE);
        uint64_t tail = page->data_tail;
        struct record record;
        uint64_t time_ns;

        /* The kernel tells of a loss only with the next record, which may be long in coming. */
        is_complete &= head - tail < page->data_size / 2;
        for (; tail < head; tail += record.header.size) {
            copy_out(page, tail, &record, sizeof(record));
            copy_out(page, tail + record.header.size - sizeof(time_ns), &time_ns, sizeof(time_ns));
            if (time_ns > now_ns && time_ns < clock_now_ns())
                break;
            add_event(&record, time_ns, out);
        }
        __atomic_store_n(&page->data_tail, tail, __ATOMIC_RELEASE);
    }
    vector_sort(out, vector_compare_first_words);
    return is_complete;
}
