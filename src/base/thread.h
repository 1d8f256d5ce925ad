/* Small helper threads. They block signals, so that each one reaches the main loop. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

bool thread_start(pthread_t *thread, void *(*run)(void *), void *context); /* false with errno */

/* Work for another processor. A zeroed one is finished. */
struct job {
    pthread_t thread;
    bool is_running;
};

/* Does the work at once if no thread can be had. */
void job_start(struct job *job, void *(*run)(void *), void *context);
void job_finish(struct job *job);
