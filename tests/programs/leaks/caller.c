/* A library whose unwind tables start on the page after `filler`. */
#include <stddef.h>

__attribute__((aligned(4096))) const char filler[4 * 4096] = {1};

void *call(void *(*allocate)(size_t), size_t size)
{
    void *volatile block = allocate(size);

    return block;
}
