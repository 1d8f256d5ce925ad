/* The kernel raises SIGBUS for a mapped page past the end of its file. It is replaced, and retried.
 */
#include "elf/truncation.h"

#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

/* A signal handler has no context. */
static volatile sig_atomic_t has_happened;
static uintptr_t page_bytes;

static void replace_page(int number, siginfo_t *info, void *unused)
{
    void *page = (void *)((uintptr_t)info->si_addr & ~(page_bytes - 1));

    (void)unused;
    has_happened = true;
    if (info->si_code == BUS_ADRERR &&
        mmap(page, page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
             0) != MAP_FAILED)
        return;
    signal(number, SIG_DFL);
    raise(number);
}

void truncation_survive(void)
{
    if (page_bytes != 0)
        return;
    page_bytes = (uintptr_t)getpagesize();
    sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = replace_page, .sa_flags = SA_SIGINFO},
              NULL);
}

bool truncation_has_happened(void)
{
    return has_happened;
}
