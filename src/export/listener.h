/* --listen, as the process that traces sees it. It never waits, and never reads from the network.
 */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "base/vector.h"
#include "export/protocol.h"

struct export_requests {
    VECTOR_OF(struct export_request);
};

struct listener {
    int channel_fd; /* readable when there are requests */
    char url[96];
};

/*
 * Binds "[ADDRESS:]PORT" and starts the server, which is a fork: call it before there are threads,
 * or anything from a target in memory. The server ends when the channel is closed.
 */
bool export_listen(struct listener *listener, const char *place, struct error *error);

/* Appends the new requests, which are valid. It fails if the server has ended or misbehaves. */
bool export_take(struct listener *listener, struct export_requests *waiting, struct error *error);

/* A file with the page, for export_answer; or -1. */
int export_store(const struct text *page);

/* `page_fd` is borrowed, and -1 unless it is EXPORT_DONE. */
void export_answer(struct listener *listener, const struct export_request *request,
                   enum export_outcome outcome, int page_fd);
