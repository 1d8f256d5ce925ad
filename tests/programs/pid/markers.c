/* USDT probes with a semaphore, and with arguments in every form that a note can have. */
#define _SDT_HAS_SEMAPHORES 1
#include <stdio.h>
#include <sys/sdt.h>
#include <unistd.h>

#include "probed.h"

#define SEMAPHORE(name) \
    volatile unsigned short shop2_##name##_semaphore __attribute__((section(".probes")))

SEMAPHORE(order__placed);
SEMAPHORE(forms);
SEMAPHORE(twelve);
SEMAPHORE(floating);

long table[4] = {10, -20, 30, 40};

PROBED void order(const char *name, int count)
{
    if (shop2_order__placed_semaphore)
        DTRACE_PROBE2(shop2, order__placed, name, count);
    if (count < 0)
        DTRACE_PROBE2(shop2, order__placed, "refund", -count);
}

/* clang-format off */
PROBED void forms(void)
{
    __asm__ volatile(STAP_PROBE_ASM(shop2, forms,
                                    -4@$-7 -1@%%al 1@%%ah 2@%%ax -8@8(%%rdx) 8@(%%rdx,%%rcx,8)
                                    8@table(%%rip) 8@24+table(%%rip) -4@-8(%%rdx,%%rcx,8) 8@%%rcx)
                     :
                     : "a"(0x12fe), "d"(table), "c"(2L)
                     : "memory");
    __asm__ volatile(STAP_PROBE_ASM(shop2, floating, 8f@%%xmm0 4@$9)::);
}
/* clang-format on */

PROBED void twelve(long n)
{
    DTRACE_PROBE12(shop2, twelve, n, n + 1, n + 2, n + 3, n + 4, n + 5, n + 6, n + 7, n + 8, n + 9,
                   n + 10, n + 11);
}

int main(void)
{
    int command;

    setlinebuf(stdout);
    do {
        order("tea", 3);
        order("pot", -1);
        forms();
        twelve(100);
        printf("semaphore %d\n", shop2_order__placed_semaphore != 0);
        if ((command = getchar()) == 'x')
            execl("/proc/self/exe", "markers", NULL);
    } while (command != EOF);
    return 0;
}
