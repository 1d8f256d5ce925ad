/* Closing a link waits for a grace period. Links that are closed at once share one. */
#pragma once

#include <pthread.h>

#include "providers/provider.h"

/* A zeroed one is idle. */
struct link_closer {
    struct links links;
    size_t next;
    VECTOR(pthread_t) threads;
};

/* Takes the links over, leaving `links` empty, and closes them in the background. */
void link_closer_start(struct link_closer *closer, struct links *links);
void link_closer_finish(struct link_closer *closer);
