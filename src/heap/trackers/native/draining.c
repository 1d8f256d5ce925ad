/* The thread that keeps a sensor's ring empty, whatever the main thread is busy with. */
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "heap/trackers/native/family.h"

#define SHORTEST_NAP_NS NS_PER_MS
#define LONGEST_NAP_NS (16 * NS_PER_MS)

enum {
    HIGHEST_PRIORITY = -20,
    FEW_EVENTS = 256,      /* not worth waking as often for */
    MANY_EVENTS = 1 << 15, /* more may have come meanwhile than a nap leaves room for */
};

static void *keep_draining(void *argument)
{
    struct family *family = argument;
    uint64_t nap_ns = SHORTEST_NAP_NS;

    /* It has to keep up with all of the target's threads, also when they outnumber the CPUs. */
    setpriority(PRIO_PROCESS, gettid(), HIGHEST_PRIORITY);
    while (__atomic_load_n(&family->is_draining, __ATOMIC_RELAXED)) {
        pthread_mutex_lock(&family->lock);

        size_t count = family->sensor->drain(family->sensing);

        if (count > FEW_EVENTS || family->is_loading)
            nap_ns = SHORTEST_NAP_NS;
        else
            nap_ns = MIN(nap_ns + nap_ns / 8, LONGEST_NAP_NS);
        family->is_loading = false;
        pthread_mutex_unlock(&family->lock);
        if (count < MANY_EVENTS)
            clock_sleep_ns(nap_ns);
    }
    return NULL;
}

void family_wake(struct family *family)
{
    eventfd_write(family->wake_fd, 1);
}

void family_note_load(struct family *family, struct family_member *member)
{
    member->has_loaded = true;
    family->is_loading = true;
    family_wake(family);
}

void family_start_draining(struct family *family)
{
    family->is_draining = true;
    /* Without the thread, the main one still drains on each of its turns. */
    if (!thread_start(&family->drain_thread, keep_draining, family))
        family->is_draining = false;
}

void family_stop_draining(struct family *family)
{
    if (__atomic_exchange_n(&family->is_draining, false, __ATOMIC_RELAXED))
        pthread_join(family->drain_thread, NULL);
}
