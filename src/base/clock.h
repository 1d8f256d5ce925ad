/* The clock behind D's timestamp. */
#pragma once

#include <stdint.h>
#include <sys/types.h>
#include <time.h>

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_SECOND UINT64_C(1000000000)

static inline uint64_t clock_read_ns(clockid_t clock)
{
    struct timespec now = {0};

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

uint64_t clock_now_ns(void);

/* What all the threads of a process have used, or 0 if it has gone. */
uint64_t clock_processor_ns(pid_t pid);

/* How far ahead of that the CLOCK_MONOTONIC of a process is. The directory is its own in /proc. */
int64_t clock_offset_ns(const char *process_directory);

static inline void clock_sleep_ns(uint64_t duration_ns)
{
    struct timespec duration = {duration_ns / NS_PER_SECOND, duration_ns % NS_PER_SECOND};

    nanosleep(&duration, NULL);
}
