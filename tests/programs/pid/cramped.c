/* A function with no room for a jump: it changes its argument at once, and has no padding near. */
#include <stdlib.h>

long cramped(long);

__asm__(".text; .fill 256, 1, 0xf8; .globl cramped; .type cramped, @function;"
        "cramped: .cfi_startproc; inc %rdi; mov %rdi, %rax; ret; .cfi_endproc;"
        ".size cramped, . - cramped; .fill 256, 1, 0xf8");

int main(void)
{
    void *volatile block = malloc(1);

    free(block);
    return cramped(41) != 42;
}
