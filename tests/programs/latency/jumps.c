/* Three calls that end in a longjmp. */
#include <setjmp.h>

static jmp_buf back;
static volatile int calls;

__attribute__((noipa)) void bail_out(void)
{
    if (++calls <= 3)
        longjmp(back, 1);
}

int main(void)
{
    setjmp(back);
    if (calls < 3)
        bail_out();
    return 0;
}
