/* Is never twice in the same stack. */
#include <stdio.h>
#include <stdlib.h>

static void step(int depth);

__attribute__((noipa)) static int left(int depth)
{
    step(depth);
    return 1;
}

__attribute__((noipa)) static int right(int depth)
{
    step(depth);
    return 2;
}

__attribute__((noipa)) static void spin(void)
{
    for (volatile int turn = 0; turn < 20000; turn++)
        continue;
}

static inline __attribute__((always_inline)) void step(int depth)
{
    if (depth == 0)
        spin();
    else
        (rand() & 1 ? left : right)(depth - 1);
}

int main(void)
{
    puts("ready");
    fflush(stdout);
    for (;;)
        step(24);
}
