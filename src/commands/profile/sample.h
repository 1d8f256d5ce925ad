/* What a profile is summed up by. Compiled both for the host and for BPF. */
#pragma once

#include <linux/types.h>

enum sample_key {
    KEY_USER_STACK,
    KEY_KERNEL_STACK,
    KEY_URI,  /* a hash of it; 0 outside a request, and unless it is asked for */
    KEY_NAME, /* of the process or the thread, in two words; zeroes unless it is grouped by */

    /* The pid if it is served, and above bit 32 the tid if a runtime may name the thread. */
    KEY_IDS = KEY_NAME + 2,
    KEY_WORDS,
};

enum {
    MOST_WAITS = 1 << 17,
};

enum sample_name {
    NAME_NONE,
    NAME_PROCESS,
    NAME_THREAD,
};

/* The values of the map `profile_waits`: a thread that is off its CPU, by its id. */
struct wait {
    __u64 since_ns;
    __u64 key[KEY_WORDS];
};
