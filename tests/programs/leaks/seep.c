/* Preloaded into a server, it loses 1 MB a second, or with -DKEEPS, keeps it in a list. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static void *volatile passing;

void *volatile backlog;

static void *seep(void *unused)
{
    for (; usleep(1000) <= 0; passing = NULL) {
        passing = calloc(1, 1000); /* leak seeping */
#ifdef KEEPS
        *(void **)passing = backlog;
        backlog = passing;
#endif
    }
    return unused;
}

static __attribute__((constructor)) void start(void)
{
    pthread_create(&(pthread_t){0}, NULL, seep, NULL);
}
