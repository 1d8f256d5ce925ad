/* Preloaded into a server, it loses 1 MB a second. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static void *volatile passing;

static void *seep(void *unused)
{
    for (; usleep(1000) <= 0; passing = NULL)
        passing = calloc(1, 1000); /* leak seeping */
    return unused;
}

static __attribute__((constructor)) void start(void)
{
    pthread_create(&(pthread_t){0}, NULL, seep, NULL);
}
