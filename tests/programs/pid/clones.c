/* At -O3 gcc clones `blend` for its constant argument, and splits `guarded`. */
#include <stdio.h>

volatile long sink;

__attribute__((noinline)) long blend(int kind, long value)
{
    for (int i = 0; kind == 1 && i < value; i++)
        sink += i;
    for (int i = 0; kind == 2 && i < value; i++)
        sink -= 5 * i;
    return kind > 2 ? sink * kind : sink;
}

static inline long vanished(long value)
{
    return sink + value;
}

void guarded(long value)
{
    if (__builtin_expect(value < 1000, 1))
        return;
    for (int i = 0; i < value; i++)
        printf("%ld %ld %d\n", sink, value, i), puts("a"), puts("b"), fflush(stdout), puts("c");
}

__attribute__((noinline)) static long twin_a(long value)
{
    return sink * value + 77;
}
__attribute__((noinline)) static long twin_b(long value)
{
    return sink * value + 77;
}

long (*volatile blender)(int, long) = blend;
void (*volatile guard)(long) = guarded;

int main(int count, char **words)
{
    (void)words;
    for (int i = 0; i < 30; i++)
        blend(1, i);
    for (int i = 0; i < 12; i++)
        blender(count + 2, 7);
    guarded(count);
    if (count == 1)
        guard(count);
    sink = vanished(count) + twin_a(count) + twin_b(count + 1);
    return 0;
}
