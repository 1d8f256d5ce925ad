/* Signal handlers, which note what came and wake the loop. */
#include "base/interrupts.h"

#include <errno.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/wait.h>

#include "base/file.h"

enum {
    FATAL_COUNT = 3,
};

static const int caught[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGXFSZ};
static struct sigaction earlier[COUNT_OF(caught)];
static int wake_fd = -1;
static volatile sig_atomic_t count;
static volatile sig_atomic_t latest;
static volatile sig_atomic_t is_unattended;

/* A failed write says enough. Unlike SIG_IGN, a handler is not passed on to children. */
static void on_signal(int number)
{
    int saved = errno;

    if (number == SIGPIPE || number == SIGXFSZ)
        return;
    latest = number;
    is_unattended |= number != SIGINT;
    if (++count >= FATAL_COUNT) {
        signal(number, SIG_DFL);
        raise(number);
    }
    eventfd_write(wake_fd, 1);
    errno = saved;
}

int interrupts_open(void)
{
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};

    count = is_unattended = 0;
    wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    for (size_t i = 0; i < COUNT_OF(caught) && wake_fd >= 0; i++) {
        sigaction(caught[i], NULL, &earlier[i]);
        /* nohup means it. */
        if (caught[i] != SIGHUP || earlier[i].sa_handler != SIG_IGN)
            sigaction(caught[i], &action, NULL);
    }
    /* Whoever started us may have had children reaped unasked, statuses and all. */
    signal(SIGCHLD, SIG_DFL);
    return wake_fd;
}

void interrupts_close(void)
{
    for (size_t i = 0; i < COUNT_OF(caught) && wake_fd >= 0; i++)
        sigaction(caught[i], &earlier[i], NULL);
    file_close(&wake_fd);
}

unsigned interrupts_count(void)
{
    return (unsigned)count;
}

bool interrupts_are_unattended(void)
{
    return is_unattended;
}

bool interrupts_explain(int wait_status)
{
    return count > 0 && WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == latest;
}
