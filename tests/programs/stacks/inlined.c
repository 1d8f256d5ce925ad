/* Loses a block in a function that is inlined, two frames below main. */
#include <stdlib.h>

static void *volatile kept;

static inline __attribute__((always_inline)) void inner(void)
{
    kept = malloc(1234);
    kept = NULL;
}

__attribute__((noinline)) void middle(void)
{
    volatile char padding[200];

    inner();
    padding[0] = 0;
}

__attribute__((noinline)) void outer(void)
{
    middle();
    kept = NULL;
}

int main(void)
{
    outer();
    return 0;
}
