/* One build of a plugin. Builds differ in NAME and BYTES, and have the same layout. */
#include <stdlib.h>
#include <unistd.h>

static void *volatile block;
static volatile long sink;

__attribute__((noipa)) static void NAME(void)
{
    block = malloc(BYTES);
    sink = getpgid(0);
    for (long i = 0; i < 20000000; i++)
        sink += i;
}

void plugin_run(void)
{
    NAME();
    block = NULL;
}
