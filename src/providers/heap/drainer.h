/* A thread that keeps a tracker's ring empty, whatever the main thread is busy with. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

struct drainer {
    pthread_mutex_t *lock; /* held during `drain` */
    /* Returns how many events it took. It sets `expects_more` if the next nap must be short. */
    size_t (*drain)(void *context, bool *expects_more);
    void *context;
    bool has_large_rings; /* `drain` may set it: each holds a million events or more */

    pthread_t thread;
    bool is_running;
};

/* One that is handed straight to a thread that waits for it. */
void drainer_init_lock(pthread_mutex_t *lock);

/* The thread may fail to start, so the main one drains too, on each of its turns. */
void drainer_start(struct drainer *drainer);
void drainer_stop(struct drainer *drainer); /* accepts a zeroed one */
