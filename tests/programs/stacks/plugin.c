/* One build of a plugin. Builds differ in NAME and BYTES, and have the same layout. */
#include <stdlib.h>
#include <unistd.h>

#ifndef NAME
#define NAME build_000
#define BYTES 1
#endif
#ifndef TURNS
#define TURNS 20000000
#endif

static void *volatile block;
static volatile long sink;

__attribute__((noipa)) static void NAME(void)
{
    block = malloc(BYTES);
    sink = getpgid(0);
    for (long i = 0; i < TURNS; i++)
        sink += i;
}

void plugin_run(void)
{
    NAME();
    block = NULL;
}
