/* The note of this probe reads a variable through the thread pointer. */
#include <sys/sdt.h>

__thread long before = 1;
__thread int own = 5;

__attribute__((noipa)) static void report(void)
{
    DTRACE_PROBE1(local, value, own);
}

int main(void)
{
    own = -7;
    report();
    return 0;
}
