/* A thread whose first call is free(), inside which glibc maps an arena for it. */
#include <pthread.h>

#include "planted.h"

static void *release(void *block)
{
    free(block);
    return NULL;
}

int main(void)
{
    pthread_t thread;

    pthread_create(&thread, NULL, release, malloc(100));
    pthread_join(thread, NULL);
    LOSE(malloc(200)); /* leak only */
    return 0;
}
