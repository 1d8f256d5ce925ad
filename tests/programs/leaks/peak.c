/* Allocates and frees at random, and prints what each line held when the total was highest. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *volatile blocks[500];
static long sizes[500], now[2], at_peak[2];

static __attribute__((noinline)) void *take(int kind, void *old, long size)
{
    void *volatile block;

    if (kind)
        block = realloc(old, size); /* leak resized */
    else
        block = calloc(1, size); /* leak zeroed */
    return block;
}

int main(int count, char **arguments)
{
    srand(atoi(arguments[count - 1]));
    for (int turn = 0; turn < 5000; turn++) {
        int i = rand() % 500;

        now[i % 2] -= sizes[i];
        sizes[i] = turn < 4000 && rand() % 3 ? 1 + rand() % 9000 : 0;
        now[i % 2] += sizes[i];
        if (i % 2 == 0 || sizes[i] == 0) {
            free(blocks[i]);
            blocks[i] = NULL;
        }
        if (sizes[i])
            blocks[i] = take(i % 2, blocks[i], sizes[i]);
        if (now[0] + now[1] > at_peak[0] + at_peak[1])
            memcpy(at_peak, now, sizeof(now));
    }
    fprintf(stderr, "%ld %ld\n", at_peak[0], at_peak[1]);
}
