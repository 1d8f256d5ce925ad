// A program whose operator new never calls malloc.
#include "planted.h"

alignas(16) static char arena[4096];
static size_t used;

// NOLINTNEXTLINE(misc-new-delete-overloads): the program only calls the sized delete
__attribute__((noipa)) void *operator new(size_t size)
{
    return &arena[(used += size) - size];
}

__attribute__((noipa)) void operator delete(void *block, size_t) noexcept
{
    *static_cast<volatile char *>(block) = arena[used];
}

int main()
{
    long *volatile freed = new long;

    delete freed;
    LOSE(new long); // leak own
    return 0;
}
