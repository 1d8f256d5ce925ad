/*
 * Loads and unloads a library until its input ends, and then prints the most CPU time that one
 * round took, in milliseconds. A thread that waits for sonde spins, so that counts it, and does not
 * count a wait for the CPU.
 */
#include <dlfcn.h>
#include <poll.h>
#include <stdio.h>
#include <time.h>

int main(int argc, char **argv)
{
    clock_t longest = 0;

    (void)argc;
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("ready");
    for (struct pollfd input = {0, POLLIN}; poll(&input, 1, 1) == 0;) {
        clock_t start = clock();
        void *library = dlopen(argv[1], RTLD_NOW);
        clock_t took;

        if (!library)
            return 1;
        dlclose(library);
        took = clock() - start;
        longest = took > longest ? took : longest;
    }
    printf("%ld\n", longest / (CLOCKS_PER_SEC / 1000));
    return 0;
}
