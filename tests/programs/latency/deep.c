/* A request that sleeps below more frames than a stack can hold. */
#include <unistd.h>

static volatile int returns;

__attribute__((noipa)) void descend(int depth)
{
    if (depth > 0)
        descend(depth - 1);
    else
        usleep(100000);
    returns++;
}

__attribute__((noipa)) void request(void)
{
    descend(300);
    returns++;
}

int main(void)
{
    request();
    return 0;
}
