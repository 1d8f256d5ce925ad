/* What sampler.c and pages.c share. */
#pragma once

#include "commands/profile/runtimes.h"
#include "engine/thread_views.h"
#include "process/containers.h"

/* The samples for one request of /debug/pprof/profile. */
struct window {
    uint64_t began_ns;
    struct weighted_stacks stacks;
    struct frame_indexes copies; /* of the report's frames */
};

struct sampler {
    struct session *session;
    struct host *host;
    const struct sampling *sampling;
    struct weighted_stacks *report;
    int followed_fd;
    int waits_fd;
    struct thread_views views;
    struct runtimes runtimes;
    uint64_t started_at_ns;
    uint64_t ended_at_ns;
    uint64_t collected_at_ns;

    struct table uris; /* escaped, by their hashes */
    struct arena uri_arena;
    bool has_seen_uri;

    VECTOR(struct window *) windows;
    struct containers containers;
    struct table container_labels; /* escaped, by the words of a key that say which process */
    struct arena label_arena;
    uint64_t labelled_since_ns;
};

extern const struct session_pages profile_pages;

/* Moves the engine's totals into the report and the windows. */
bool sampler_collect(struct sampler *sampler, struct error *error);
