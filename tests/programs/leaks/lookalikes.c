/*
 * Two stacks with the same inner frames, at the same stack pointer. Where the padding moves a
 * caller's frame, the return address of the other caller is left behind in its old place.
 */
#include <alloca.h>

#include "planted.h"

enum {
    ROUNDS = 300,
    PADDING_BYTES = 256,
};

static SEPARATE void allocate(size_t size)
{
    LOSE(malloc(size));
}

static SEPARATE void pass_on(size_t size)
{
    allocate(size);
    LOSE(NULL);
}

static SEPARATE void pad(size_t bytes, size_t size)
{
    LOSE(alloca(bytes));
    pass_on(size);
    LOSE(NULL);
}

static SEPARATE void left(size_t shift)
{
    LOSE(alloca(PADDING_BYTES - shift));
    pad(shift, 11);
    LOSE(NULL);
}

static SEPARATE void right(size_t shift)
{
    LOSE(alloca(PADDING_BYTES - shift));
    pad(shift, 22);
    LOSE(NULL);
}

int main(void)
{
    for (volatile size_t round = 0; round < ROUNDS; round++) {
        size_t shift = round < 10 ? 0 : round % 2 * PADDING_BYTES / 2;

        left(round < 10 ? 0 : PADDING_BYTES / 2 - shift);
        for (volatile int twice = 0; twice < 2; twice++)
            right(shift);
    }
    return 0;
}
