/* Small helper threads. */
#include "base/thread.h"

#include <errno.h>
#include <signal.h>

enum {
    STACK_BYTES = 128 << 10,
};

bool thread_start(pthread_t *thread, void *(*run)(void *), void *context)
{
    pthread_attr_t attributes;
    sigset_t all_signals;

    sigfillset(&all_signals);
    sigdelset(&all_signals, SIGBUS); /* a mapped file may shrink, and its handler must run */
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_attr_setsigmask_np(&attributes, &all_signals);

    int status = pthread_create(thread, &attributes, run, context);

    pthread_attr_destroy(&attributes);
    errno = status;
    return status == 0;
}

void job_start(struct job *job, void *(*run)(void *), void *context)
{
    job->is_running = thread_start(&job->thread, run, context);
    if (!job->is_running)
        run(context);
}

void job_finish(struct job *job)
{
    if (job->is_running)
        pthread_join(job->thread, NULL);
    job->is_running = false;
}
