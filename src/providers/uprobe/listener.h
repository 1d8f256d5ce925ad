/* Lets the threads that wait for sonde (request.bpf.c) see whether it can still answer them. */
#pragma once

#include "providers/host.h"

/* Whether a program has been loaded that may make a thread wait. */
bool listener_is_needed(struct host *host);

/* The calling thread is the one that answers. */
void listener_start(struct host *host);

/* No thread waits from now on. Until then, closing a link would wait for those that do. */
void listener_stop(struct host *host);
