/* Does nothing but call work(), as often as its argument says. */
#include <stdlib.h>

/* The kernel must step a probe here, whose estimate is far above a quarter at any machine speed. */
__attribute__((noinline)) long work(long number)
{
    __asm__ volatile("" : "+r"(number));
    return number + 1;
}

int main(int argc, char **argv)
{
    long limit = argc > 1 ? strtol(argv[1], NULL, 10) : 0;

    for (long done = 0; done < limit;)
        done = work(done);
    return 0;
}
