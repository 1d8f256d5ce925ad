/* A short program, whose copies a test tells apart by renaming brief_000. It prints nothing. */
#include <stdlib.h>
#include <unistd.h>

static volatile long sink;

__attribute__((noipa)) static void brief_000(long turns, unsigned nap_us)
{
    sink = getpgid(0);
    for (long i = 0; i < turns; i++)
        sink += i;
    if (nap_us)
        usleep(nap_us);
}

int main(int count, char **arguments)
{
    brief_000(count > 1 ? atol(arguments[1]) : 0, count > 2 ? (unsigned)atoi(arguments[2]) : 0);
    sink++;
    return 0;
}
