/* Threads that are doing the same thing, and the reports of them. */
#pragma once

#include "engine/thread_views.h"
#include "languages/thread_names.h"
#include "stacks/stacks.h"

/* Its strings are untrusted. */
struct seen_thread {
    pid_t pid;
    pid_t tid;
    const char *name;
    const char *uri;     /* of the request that it serves, or NULL */
    uint64_t request_ns; /* how long it has served it; 0 if that is not known */
};

struct thread_group {
    enum thread_state state;
    const char *system_call; /* or NULL */
    struct stack_frames frames;
    VECTOR(struct seen_thread) threads; /* the longest request first, and then by id */
};

/* A zeroed one is empty. */
struct thread_groups {
    bool shows_native; /* the frames of a runtime, between and outside those of its language */
    bool lists_all;    /* the threads of a group, and not only the first few */
    VECTOR(struct thread_group *) all;
    size_t thread_count;
    size_t process_count;
    struct table by_doing;
    struct arena arena;
};

void thread_groups_add(struct thread_groups *groups, struct stacks *stacks,
                       const struct seen_thread *thread, const struct thread_view *view);

/* Those with a request come first, then those that run or want a lock, and then those in a
 * language's code. */
void thread_groups_sort(struct thread_groups *groups);
void thread_groups_close(struct thread_groups *groups);

void thread_groups_write_text(const struct thread_groups *groups, struct text *out);
void thread_groups_write_json(const struct thread_groups *groups, struct text *out);
