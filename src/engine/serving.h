/*
 * Answers the requests of --listen between the loop's other duties. One page serves all who wait
 * for it, and making pages takes a small share of the time, however many ask.
 */
#pragma once

#include "export/listener.h"

struct session;

/* A profile that a request waits for. */
struct timed_profile {
    struct export_request request;
    uint64_t end_ns;
    void *profile;
};

struct serving {
    struct listener listener;
    struct export_requests waiting;
    VECTOR(struct timed_profile) profiles;
    uint64_t rest_until_ns;
    bool has_news; /* the loop has found the channel readable */
};

bool serving_open(struct session *session, struct error *error); /* before all else: it forks */
bool serving_turn(struct session *session, struct error *error);
uint64_t serving_due_ns(const struct session *session); /* for a turn, without a new request */

/* Ends the server. Calling it again does nothing. */
void serving_close(struct session *session);
