/* See drainer.h. */
#include "providers/heap/drainer.h"

#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/macros.h"
#include "base/thread.h"

#define SHORTEST_NAP_NS NS_PER_MS
#define ROOMY_NAP_NS (4 * NS_PER_MS) /* each waking finds the cache cold, and leaves it so */
#define LONGEST_NAP_NS (16 * NS_PER_MS)

enum {
    HIGHEST_PRIORITY = -20,
    FEW_EVENTS = 256,      /* not worth waking as often for */
    MANY_EVENTS = 1 << 15, /* more may have come meanwhile than a nap leaves room for */
};

static void *keep_draining(void *argument)
{
    struct drainer *drainer = argument;
    uint64_t nap_ns = SHORTEST_NAP_NS;

    /* It has to keep up with all of the target's threads, also when they outnumber the CPUs. */
    setpriority(PRIO_PROCESS, gettid(), HIGHEST_PRIORITY);
    while (__atomic_load_n(&drainer->is_running, __ATOMIC_RELAXED)) {
        bool expects_more = false;

        pthread_mutex_lock(drainer->lock);

        size_t count = drainer->drain(drainer->context, &expects_more);
        bool has_room = drainer->has_large_rings && count < MANY_EVENTS;

        pthread_mutex_unlock(drainer->lock);
        if (expects_more || (count > FEW_EVENTS && !has_room))
            nap_ns = SHORTEST_NAP_NS;
        else
            nap_ns = MIN(nap_ns + nap_ns / 8, count > FEW_EVENTS ? ROOMY_NAP_NS : LONGEST_NAP_NS);
        if (count < MANY_EVENTS)
            clock_sleep_ns(nap_ns);
    }
    return NULL;
}

void drainer_init_lock(pthread_mutex_t *lock)
{
    pthread_mutexattr_t attributes;

    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
    pthread_mutex_init(lock, &attributes);
    pthread_mutexattr_destroy(&attributes);
}

void drainer_start(struct drainer *drainer)
{
    drainer->is_running = true;
    if (!thread_start(&drainer->thread, keep_draining, drainer))
        drainer->is_running = false;
}

void drainer_stop(struct drainer *drainer)
{
    if (__atomic_exchange_n(&drainer->is_running, false, __ATOMIC_RELAXED))
        pthread_join(drainer->thread, NULL);
}
