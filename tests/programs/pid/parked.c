/*
 * Parks a fiber after each instruction of some calls, by single-stepping them with the trap flag.
 * "park" does that and "resume" lets them all finish. Each answers with how many there were.
 */
#define _GNU_SOURCE
#include <execinfo.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

enum {
    TRAP_FLAG = 0x100,
    STACK_BYTES = 64 << 10,
    MAX_FIBERS = 4096,
    MOST_STEPS = 400,
    ALLOCATOR_STEPS = 14, /* before any of them has changed its heap */
};

long shape_pushes(long), shape_copies(long), shape_forks(long), shape_spills(long),
    shape_hops(long);

#define FUNCTION(name, code)                                                         \
    __asm__(".text; .balign 32; .globl " #name "; .type " #name ", @function;" #name \
            ": .cfi_startproc;" code "; .cfi_endproc; .size " #name ", . - " #name "; .balign 32")
#define PUSH(reg) "push %" #reg "; .cfi_adjust_cfa_offset 8; .cfi_rel_offset " #reg ", 0;"
#define POP(reg) "pop %" #reg "; .cfi_adjust_cfa_offset -8; .cfi_restore " #reg ";"

/* Each returns its argument plus 1000, and starts with instructions too short for a jump. */
FUNCTION(shape_pushes,
         "endbr64;" PUSH(rbx) PUSH(r12) "mov %rdi, %rbx; mov %rbx, %r12;"
                                        "lea 1000(%r12), %rax;" POP(r12) POP(rbx) "ret");
FUNCTION(shape_copies, "mov %rdi, %rax; xor %edi, %edi; add $1000, %rax; add %rdi, %rax; ret");
FUNCTION(shape_forks, "test $1, %dil; jz 1f; lea 1000(%rdi), %rax; ret; 1: mov $1000, %eax;"
                      "add %rdi, %rax; ret");
FUNCTION(shape_spills,
         "mov %rdi, -8(%rsp); xor %edi, %edi; mov $1000, %eax; add -8(%rsp), %rax; ret");
FUNCTION(shape_hops, "inc %rdi; lea 999(%rdi), %rax; ret");

static void *(*volatile allocate)(size_t) = malloc;
static void *(*volatile allocate_zeroes)(size_t, size_t) = calloc;
static void *(*volatile resize)(void *, size_t) = realloc;
static void (*volatile release)(void *) = free;
static long (*const shapes[])(long) = {shape_pushes, shape_copies, shape_forks, shape_spills,
                                       shape_hops};

static ucontext_t home, fibers[MAX_FIBERS];
static char *stacks;
static int fiber_count;
static volatile int steps_left;

static inline __attribute__((always_inline)) void set_stepping(int is_on)
{
    __asm__ volatile("lea -128(%%rsp), %%rsp; .cfi_adjust_cfa_offset 128;"
                     "pushf; .cfi_adjust_cfa_offset 8; andq %0, (%%rsp); orq %1, (%%rsp);"
                     "popf; .cfi_adjust_cfa_offset -8;"
                     "lea 128(%%rsp), %%rsp; .cfi_adjust_cfa_offset -128" ::"i"(~TRAP_FLAG),
                     "r"(is_on ? (long)TRAP_FLAG : 0L)
                     : "memory", "cc");
}

static void on_step(int signal, siginfo_t *info, void *context)
{
    void *frames[16];

    (void)signal, (void)info;
    if (--steps_left > 0)
        return;
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
    backtrace(frames, 16); /* as a profiler's handler would */
    swapcontext(&fibers[fiber_count++], &home);
}

static void check(int is_right)
{
    if (!is_right)
        abort();
}

static void call_shape(int shape, int argument)
{
    set_stepping(1);
    long result = shapes[shape](argument);
    set_stepping(0);
    check(result == argument + 1000);
}

static void call_allocator(int which, int size)
{
    char *block = which < 2 ? NULL : strdup("kept");

    set_stepping(1);
    if (which == 0)
        block = allocate(size);
    else if (which == 1)
        block = allocate_zeroes(size, 3);
    else if (which == 2)
        block = resize(block, size + 8);
    else
        release(block), block = NULL;
    set_stepping(0);
    check(which == 3 || block);
    check(which != 1 || block[3 * size - 1] == 0);
    check(which != 2 || strcmp(block, "kept") == 0);
    free(block);
}

/* False if the call ended before that step. */
static int park(void (*call)(int, int), int which, int step)
{
    ucontext_t start;
    int before = fiber_count;

    getcontext(&start);
    start.uc_stack = (stack_t){stacks + (size_t)fiber_count * STACK_BYTES, 0, STACK_BYTES};
    start.uc_link = &home;
    makecontext(&start, (void (*)(void))call, 2, which, step);
    steps_left = step;
    swapcontext(&home, &start);
    return fiber_count > before;
}

int main(void)
{
    char line[16];
    void *frame;

    stacks = mmap(NULL, (size_t)MAX_FIBERS * STACK_BYTES, PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, NULL);
    backtrace(&frame, 1); /* loads the unwinder */
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("ready");
    while (fgets(line, sizeof(line), stdin)) {
        int count = fiber_count;

        if (strcmp(line, "park\n") == 0) {
            for (int shape = 0; shape < 5; shape++)
                for (int step = 1; step < MOST_STEPS && park(call_shape, shape, step); step++)
                    continue;
            for (int which = 0; which < 4; which++)
                for (int step = 1; step <= ALLOCATOR_STEPS; step++)
                    park(call_allocator, which, step);
            count = fiber_count;
        } else if (strcmp(line, "resume\n") == 0) {
            while (fiber_count > 0)
                swapcontext(&home, &fibers[--fiber_count]);
        } else {
            for (count = 0; count < 5; count++)
                check(shapes[count](7) == 1007 && shapes[count](8) == 1008);
        }
        printf("%d\n", count);
    }
    return 0;
}
