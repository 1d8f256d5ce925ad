/* What a thread was last seen doing. Compiled both for the host and for BPF. */
#pragma once

#include <linux/types.h>

enum thread_state {
    THREAD_UNSEEN,
    THREAD_RUNNING,
    THREAD_RUNNABLE,
    THREAD_SLEEPING,
    THREAD_UNINTERRUPTIBLE,
    THREAD_STOPPED,
};

/* The values of the map `thread_views`, by thread id. */
struct thread_view {
    __u64 stack;
    __u64 state;         /* enum thread_state */
    __s64 system_call;   /* its number, or -1 */
    __u64 uri_hash;      /* as from thread_view_hash */
    __u64 request_start; /* the bits of a double: seconds since 1970, or 0 if that is not known */
    char name[16];
    char uri[256]; /* empty outside a request */
};
