/* A function with no room for a jump: it changes its argument at once, and has no padding near. */
#include <stdlib.h>

long cramped(long), beside(long), roomy(long);

__asm__(".text; .fill 256, 1, 0xf8; .globl cramped; .type cramped, @function;"
        "cramped: .cfi_startproc; inc %rdi; mov %rdi, %rax; ret; .cfi_endproc;"
        ".size cramped, . - cramped; .fill 256, 1, 0xf8");

/* The only padding near this one is inside its neighbour. */
__asm__(".text; .globl roomy; .type roomy, @function; roomy: .cfi_startproc;"
        "test %rdi, %rdi; jz 1f; mov $1, %eax; ret; .nops 7; 1: mov $2, %eax; ret; .cfi_endproc;"
        ".size roomy, . - roomy; .globl beside; .type beside, @function;"
        "beside: .cfi_startproc; inc %rdi; mov %rdi, %rax; ret; .cfi_endproc;"
        ".size beside, . - beside; .fill 256, 1, 0xf8");

int main(void)
{
    void *volatile block = malloc(1);

    free(block);
    return cramped(41) != 42 || beside(roomy(0) + roomy(1)) != 4;
}
