/* See job_control.h. */
#include "inject/job_control.h"

static sigset_t stop_signals(void)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGTSTP);
    sigaddset(&signals, SIGTTIN);
    sigaddset(&signals, SIGTTOU);
    return signals;
}

void job_control_block(sigset_t *earlier)
{
    sigset_t signals = stop_signals();

    pthread_sigmask(SIG_BLOCK, &signals, earlier);
}

void job_control_restore(const sigset_t *earlier)
{
    pthread_sigmask(SIG_SETMASK, earlier, NULL);
}

void job_control_obey(void)
{
    sigset_t signals = stop_signals();
    sigset_t earlier;

    pthread_sigmask(SIG_UNBLOCK, &signals, &earlier);
    job_control_restore(&earlier);
}
