/* For each line of input, makes that many calls, and prints the processor time of each in ns. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "../pid/probed.h"

PROBED long keyed(long x)
{
    return x * 31 + (x >> 3);
}

PROBED double processor_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

int main(void)
{
    char line[32];

    setlinebuf(stdout);
    for (puts("ready"); fgets(line, sizeof(line), stdin);) {
        long calls = atol(line);
        double start = processor_ns();

        for (long i = 0; i < calls; i++)
            keyed(i);
        printf("%f\n", (processor_ns() - start) / (double)calls);
    }
    return 0;
}
