/*
 * Serves the requests that it is told of: "COUNT MICROSECONDS" on a line. Each leaks 1000 bytes.
 * It answers with each one's start on the monotonic clock and its duration, in nanoseconds.
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

void *volatile kept;

static long long now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

__attribute__((noipa)) long long handle(long microseconds)
{
    long long start_ns = now_ns();

    kept = malloc(1000);
    getpgid(0);
    while (now_ns() - start_ns < microseconds * 1000)
        for (volatile int turn = 0; turn < 2000; turn++)
            continue;
    return now_ns() - start_ns;
}

int main(void)
{
    long count, microseconds;

    setlinebuf(stdout);
    printf("ready\n");
    while (scanf("%ld %ld", &count, &microseconds) == 2) {
        while (count-- > 0) {
            long long start_ns = now_ns();

            printf("%lld:%lld ", start_ns, handle(microseconds));
        }
        printf("\n");
    }
    return 0;
}
