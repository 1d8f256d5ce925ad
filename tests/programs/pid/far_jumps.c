/* Functions that are also entered in the middle, from megabytes away. */
#define FUNCTION(name, code)                                                      \
    ".globl " name "; .type " name ", @function; " name ": .cfi_startproc; " code \
    "; .cfi_endproc; .size " name ", . - " name "\n"

/* An entry probe would rather be on the push, which the kernel emulates. */
#define HOST(n) FUNCTION("host" n, "mov $1, %eax; .Linside" n ": push %rbx; pop %rbx; ret")
#define GUEST(n) ".skip 3 << 19, 0xcc\n" FUNCTION("guest" n, "mov $2, %eax; jmp .Linside" n)

__asm__(".text\n" HOST("1") HOST("2") HOST("3") GUEST("1") GUEST("2") GUEST("3"));

int host1(void), host2(void), host3(void), guest1(void), guest2(void), guest3(void);

int main(void)
{
    return host1() + host2() + host3() + guest1() + guest2() + guest3() != 9;
}
