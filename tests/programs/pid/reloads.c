/*
 * Loads and unloads a library until its input ends, and then prints the most CPU time and the most
 * real time that one round took, in milliseconds. A thread that waits for sonde spins, so the first
 * counts that, and does not count a wait for the CPU.
 */
#include <dlfcn.h>
#include <poll.h>
#include <stdio.h>
#include <time.h>

static const clockid_t clocks[] = {CLOCK_PROCESS_CPUTIME_ID, CLOCK_MONOTONIC};

static long now_ms(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int main(int argc, char **argv)
{
    long longest_ms[2] = {0};

    (void)argc;
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("ready");
    for (struct pollfd input = {0, POLLIN}; poll(&input, 1, 1) == 0;) {
        long start_ms[] = {now_ms(clocks[0]), now_ms(clocks[1])};
        void *library = dlopen(argv[1], RTLD_NOW);

        if (!library)
            return 1;
        dlclose(library);
        for (int i = 0; i < 2; i++) {
            long took_ms = now_ms(clocks[i]) - start_ms[i];

            longest_ms[i] = took_ms > longest_ms[i] ? took_ms : longest_ms[i];
        }
    }
    printf("%ld %ld\n", longest_ms[0], longest_ms[1]);
    return 0;
}
