/* sonde's end of the memory that it shares with the PHP agents (src/languages/php/abi/protocol.h).
 */
#pragma once

#include <pthread.h>

#include "inject/shared.h"
#include "languages/php/provider/catalog.h"

struct php_heard {
    uint32_t index; /* among the announcements */
    struct php_function *function;
};

/* A zeroed one is closed. Nothing that is read from `memory` is trusted. */
struct php_link {
    struct shared shared;
    struct php_channel *memory;
    uint32_t tag;
    uint32_t timing_limit;
    int bell_fd; /* readable when an agent has rung */
    pthread_t listener;
    bool has_listener;
    bool is_closing;

    uint32_t announcements_seen;
    VECTOR(uint32_t) unwritten; /* announcements that were still being written */
    VECTOR(struct php_heard) heard;
    size_t answered;
};

/* `room` is how much more memory the process may map. */
bool php_link_open(struct php_link *link, const char *name, uint64_t room, struct error *error);

/* Adds what has been announced to the catalog. Returns whether some of it may need probes. */
bool php_link_collect(struct php_link *link, struct php_catalog *catalog);

/* Tells the agents what to do for the functions from heard[first] on. */
void php_link_answer(struct php_link *link, size_t first);

/* Lets the agents start, those that wait in a first request too. */
void php_link_admit(struct php_link *link);

void php_link_close(struct php_link *link);
