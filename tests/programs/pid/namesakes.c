/* Compiled twice, so that two static variables have one name. The library has a semaphore. */
#define _SDT_HAS_SEMAPHORES 1
#include <sys/sdt.h>

#ifndef LEVEL
#define LEVEL 1
#endif

__attribute__((weak, section(".probes"),
               visibility("hidden"))) volatile unsigned short twins_level_semaphore;
static volatile int level = LEVEL;
static long table[4] = {1, 2, LEVEL, 4};

int REPORT(long index)
{
    level++;
    table[index & 1]++;
    if (twins_level_semaphore)
        DTRACE_PROBE3(twins, level, level, table[index], -5);
    return twins_level_semaphore;
}
