/*
 * Targets that are chosen by name, unit, cgroup or container. No process is the first target then:
 * each is a stand-in (targets.h) while it lasts, and a description keeps the word $target.
 */
#pragma once

#include "process/follower.h"

struct session;
struct stand_in;

struct selected {
    struct selector selector;
    int map_fd; /* of `selected_processes`, or -1 while no program reads it */
    uint64_t opened_ns;
    uint64_t unobserved_ns; /* summed over the processes that ran before their probes were ready */
    size_t refused_count;
    size_t notice_count;
    bool has_waited; /* before the start, so those that it has found since are late */
};

/* Finds the processes that match now. */
bool selected_open(struct session *session, struct error *error);

/* Lets runtimes that have finished starting take their agents, and updates host->targets. */
void selected_turn(struct session *session);

void selected_note_round(struct session *session); /* of attaching, at its end */
void selected_note_untraced(struct session *session, struct stand_in *stand_in); /* at its exit */
void selected_note_refusal(struct session *session, pid_t pid, const char *reason);

size_t selected_count(const struct session *session);
