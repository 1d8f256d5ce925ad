/* A pool of threads that do nothing but wait in close(). */
#include "engine/links.h"

#include "base/thread.h"
#include "providers/uprobe/descriptors.h"

enum {
    MOST_THREADS = 128,
};

static void *close_links(void *argument)
{
    struct link_closer *closer = argument;
    size_t index;

    while ((index = __atomic_fetch_add(&closer->next, 1, __ATOMIC_RELAXED)) < closer->links.count)
        descriptors_close(&closer->links.items[index]);
    return NULL;
}

void link_closer_start(struct link_closer *closer, struct links *links)
{
    pthread_t thread;

    link_closer_finish(closer);
    closer->links = *links;
    *links = (struct links){0};
    while (closer->threads.count < MIN(closer->links.count, MOST_THREADS) &&
           thread_start(&thread, close_links, closer))
        vector_push(&closer->threads, thread);
}

void link_closer_finish(struct link_closer *closer)
{
    close_links(closer);
    vector_for_each(thread, &closer->threads)
        pthread_join(*thread, NULL);
    vector_close(&closer->threads);
    vector_close(&closer->links);
    closer->next = 0;
}
