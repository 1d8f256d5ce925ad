/*
 * How a program that runs in sonde takes the place of a thread that is asleep, in which none can
 * run. Linking makes its routines see that thread as the current one, and read a mirror of the
 * thread's memory that sonde keeps in its own. Compiled both for the host and for BPF.
 */
#pragma once

#include <linux/types.h>

#define STAND_IN_MAP "stand_in"

/* An address and its mirror differ in this bit. */
#define STAND_IN_MIRROR_BIT (1ULL << 45)

enum {
    STAND_IN_READS = 1 << 15,
};

struct stand_in_read {
    __u64 address;
    __u64 size;
};

/* The only value of the map, which sonde maps into its memory. */
struct stand_in {
    __u64 task;
    __u64 pid_and_tid;
    __u64 stack_distance; /* from the kernel stack that is in use to the task's */
    __u64 scratch;

    __u64 is_mirror_whole; /* set by sonde: the last run read nothing that the mirror lacks */
    __u64 read_count;
    struct stand_in_read reads[STAND_IN_READS]; /* the latest, whether or not they succeeded */
};
