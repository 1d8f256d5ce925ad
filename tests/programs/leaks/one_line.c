/* Two allocations on one line, in a loop that the compiler unrolls. */
#include <stdlib.h>

static void *volatile block;

int main(void)
{
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++)
        block = malloc(100), block = calloc(1, 7);
    return 0;
}
