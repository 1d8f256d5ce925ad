/* One build of a plugin. Builds differ in NAME and BYTES, and have the same layout. */
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#ifndef NAME
#define NAME build_000
#define BYTES 1
#endif
#ifndef SPIN_MS
#define SPIN_MS 0
#endif

static void *volatile block;
static volatile long sink;

__attribute__((noipa)) static void NAME(void)
{
    block = malloc(BYTES);
    sink = getpgid(0);
    for (clock_t end = clock() + CLOCKS_PER_SEC / 1000 * SPIN_MS; clock() < end;)
        for (long i = 0; i < 100000; i++)
            sink += i;
}

void plugin_run(void)
{
    NAME();
    block = NULL;
}
