/* Does a slice of work for each line of standard input. */
#include <stdio.h>

static __attribute__((noinline)) unsigned work(int depth)
{
    volatile unsigned sum = 1;

    if (depth > 0)
        return work(depth - 1) ^ sum;
    for (unsigned i = 0; i < 2000000; i++)
        sum = sum * 31 + i;
    return sum;
}

int main(void)
{
    while (getchar() != EOF) {
        printf("%u\n", work(20));
        fflush(stdout);
    }
    return 0;
}
