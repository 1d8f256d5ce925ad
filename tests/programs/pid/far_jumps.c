/* Functions that are also entered in the middle, from megabytes away. */
#define FUNCTION(name, code)                                                      \
    ".globl " name "; .type " name ", @function; " name ": .cfi_startproc; " code \
    "; .cfi_endproc; .size " name ", . - " name "\n"

/* An entry probe would rather be on the push, which the kernel emulates. */
#define HOST(n) FUNCTION("host" n, "mov $1, %eax; .Linside" n ": push %rbx; pop %rbx; ret")
#define GUEST(n) ".skip 3 << 19, 0xcc\n" FUNCTION("guest" n, "mov $2, %eax; jmp .Linside" n)

/* A return probe would rather be on the push, and a patch of the entry would reach past it. */
#define LATE_HOST FUNCTION("late_host", "push %rbx; .Llate: mov $1, %eax; pop %rbx; ret")
#define LATE_GUEST FUNCTION("late_guest", "push %rbx; jmp .Llate")

__asm__(".text\n" HOST("1") HOST("2") HOST("3") LATE_HOST GUEST("1") GUEST("2") GUEST("3")
            LATE_GUEST);

int host1(void), host2(void), host3(void), guest1(void), guest2(void), guest3(void);
int late_host(void), late_guest(void);

int main(void)
{
    int sum = host1() + host2() + host3() + guest1() + guest2() + guest3();

    return sum + late_host() + late_guest() != 11;
}
