/* BPF sees the kernel's own clock, to which a time namespace adds an offset. */
#include "base/clock.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/procfs.h"

static int64_t own_offset_ns;

int64_t clock_offset_ns(const char *process_directory)
{
    struct text offsets = {0};
    char *rest;

    procfs_read(&offsets, "%s/timens_offsets", process_directory);

    int64_t seconds = strtoll(procfs_field(&offsets, "monotonic"), &rest, 10);
    int64_t offset_ns = seconds * (int64_t)NS_PER_SECOND + strtoll(rest, NULL, 10);

    text_close(&offsets);
    return offset_ns;
}

static void find_own_offset(void)
{
    own_offset_ns = clock_offset_ns("/proc/self");
}

uint64_t clock_now_ns(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, find_own_offset);
    return clock_read_ns(CLOCK_MONOTONIC) - own_offset_ns;
}

uint64_t clock_processor_ns(pid_t pid)
{
    clockid_t clock;

    return clock_getcpuclockid(pid, &clock) == 0 ? clock_read_ns(clock) : 0;
}
