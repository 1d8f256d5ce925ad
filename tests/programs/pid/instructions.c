/*
 * One function for each class of x86-64 instruction. Each returns 1 if all was as it is without a
 * probe, and runs each of its instructions once, except in case_loop. Prints "NAME PASSES" for
 * each that this processor can run.
 */
#include <cpuid.h>
#include <signal.h>
#include <stdio.h>
#include <sys/sdt.h>
#include <ucontext.h>

enum {
    CALLS = 3,
    TRAP_FLAG = 0x100,
    KEPT_IN_RSI = 77,
};

#define FUNCTION(name, condition, code)                                                   \
    long case_##name(void);                                                               \
    __asm__(".text\n.p2align 4\n.globl case_" #name "\n.type case_" #name ", @function\n" \
            "case_" #name ":\n" code "\n.size case_" #name ", . - case_" #name);          \
    static void run_##name(void)                                                          \
    {                                                                                     \
        if (condition)                                                                    \
            run(#name, case_##name);                                                      \
    }                                                                                     \
    static void (*const row_##name)(void) __attribute__((used, section("cases"))) = run_##name

#define CASE(name, condition, code) \
    FUNCTION(name, condition, ".cfi_startproc\n" code "\n.cfi_endproc")
#define IF_EQUAL "; sete %al; movzbl %al, %eax; ret"
#define PASS "; mov $1, %eax; ret"

/*
 * on_fault expects the signal to come from %r8, and goes on at %r9. Without unwind information
 * fastprobes leaves the code where it is: in a trampoline the fault would have another address.
 */
#define FAULT(name, place, code)                                                       \
    FUNCTION(name, 1,                                                                  \
             "lea " place                                                              \
             "(%rip), %r8; lea 2f(%rip), %r9; mov $77, %esi; xor %eax, %eax; jnz 2f; " \
             "1: " code "; 2: ret")

static void run(const char *name, long (*function)(void))
{
    long passes = 0;

    for (int i = 0; i < CALLS; i++)
        passes += function() == 1;
    printf("%s %ld\n", name, passes);
}

static void on_fault(int number, siginfo_t *information, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;

    registers[REG_RAX] = registers[REG_RIP] == registers[REG_R8] &&
                         registers[REG_RSI] == KEPT_IN_RSI && !(registers[REG_EFL] & TRAP_FLAG) &&
                         (number != SIGFPE || (greg_t)information->si_addr == registers[REG_R8]);
    registers[REG_RIP] = registers[REG_R9];
}

static int has_transactions(void)
{
    unsigned a, b, c, d;

    return __get_cpuid_count(7, 0, &a, &b, &c, &d) && (b & bit_RTM);
}

__asm__(".data\n.p2align 4\n"
        "seven: .quad 7, 0\n"
        "word: .quad 0, 0\n"
        "helper_pointer: .quad helper\n"
        "buffer: .zero 64\n"
        ".section .rodata\n"
        "letters: .ascii \"abcdefgh\"\n"
        ".text\n"
        ".type helper, @function\n"
        "helper: mov (%rsp), %rax; ret\n" /* its return address */
        ".size helper, . - helper\n"
        ".type one, @function\n"
        "one: mov $1, %eax; ret\n"
        ".size one, . - one\n"
        ".type drop_word, @function\n"
        "drop_word: ret $8\n"
        ".size drop_word, . - drop_word");

/* Those that can be probed. */
CASE(arithmetic, 1, "mov $6, %eax; imul $7, %eax, %eax; stc; adc $0, %eax; cmp $43, %eax" IF_EQUAL);
CASE(push_pop, 1,
     "mov $5, %r9d; push %r9; push %rsp; push $9; push seven(%rip); pop word(%rip); pop %rax;"
     "pop %rcx; sub %rsp, %rcx; pop %rdx; add %rcx, %rax; add %rdx, %rax; add word(%rip), %rax;"
     "cmp $21, %rax" IF_EQUAL);
CASE(enter_leave, 1, "mov %rsp, %rcx; enter $32, $0; leave; cmp %rsp, %rcx" IF_EQUAL);
CASE(popf, 1, "xor %eax, %eax; push $0x203; popf; setc %al; ret");
CASE(direction, 1, "lea letters+1(%rip), %rsi; std; lodsb; cld; lodsb; cmp $'a', %al" IF_EQUAL);
CASE(branches, 1,
     "xor %eax, %eax; jnz 9f; {disp32} jnz 9f; jz 1f; ud2; 1: {disp32} jz 2f; ud2; 2: jmp 3f; int3;"
     "3: {disp32} jmp 4f; int3; 4: .byte 0xe9, 0, 0, 0, 0; inc %eax; 9: ret");
CASE(bound_branches, 1,
     "xor %eax, %eax; bnd jz 1f; ud2; 1: bnd jmp 2f; int3; 2: inc %eax; bnd ret");
CASE(loop, 1, "xor %eax, %eax; mov $4, %ecx; 1: inc %eax; loop 1b; cmp $4, %eax" IF_EQUAL);
CASE(jrcxz, 1,
     "xor %eax, %eax; xor %ecx, %ecx; jrcxz 1f; ud2; 1: inc %ecx; jrcxz 2f; inc %eax; 2: ret");
CASE(call, 1, "call helper; 1: lea 1b(%rip), %rcx; cmp %rax, %rcx" IF_EQUAL);
CASE(call_register, 1,
     "lea helper(%rip), %rdx; call *%rdx; 1: lea 1b(%rip), %rcx; cmp %rax, %rcx" IF_EQUAL);
CASE(call_memory, 1, "call *helper_pointer(%rip); 1: lea 1b(%rip), %rcx; cmp %rax, %rcx" IF_EQUAL);
CASE(call_last, 1, "call one; ret");
CASE(jump_register, 1, "lea one(%rip), %rdx; jmp *%rdx");
CASE(jump_memory, 1, "lea one(%rip), %rdx; mov %rdx, word(%rip); jmp *word(%rip)");
CASE(returns, 1,
     "mov %rsp, %rcx; push %rax; call drop_word; cmp %rsp, %rcx; sete %al; movzbl %al, %eax; rep "
     "ret");
/* The kernel borrows %rsi, or else %rdi, to reach these. */
CASE(relative, 1,
     "mov $1, %edi; mov seven(%rip), %rsi; add seven(%rip), %rdi; movq $2, word(%rip);"
     "add word(%rip), %rsi; mov $0x300, %edx; mov %dh, word(%rip); imul $2, word(%rip), %r8;"
     "lea (%rsi,%rdi), %rax; add %r8, %rax; cmp $23, %rax" IF_EQUAL);
CASE(relative_implied, 1,
     "push %rbx; mov $7, %eax; xor %edx, %edx; mov %rax, %rbx; xor %ecx, %ecx;"
     "cmpxchg16b seven(%rip); pop %rbx" IF_EQUAL);
CASE(thread_local, 1, "mov %fs:0, %rax; cmp %fs:0x10, %rax" IF_EQUAL);
CASE(sse, 1,
     "movdqa seven(%rip), %xmm0; paddq %xmm0, %xmm0; movq %xmm0, %rax; cmp $14, %rax" IF_EQUAL);
CASE(three_byte_opcode, __builtin_cpu_supports("sse4.1"),
     "pmovzxbq seven(%rip), %xmm0; pextrq $0, %xmm0, %rax; cmp $7, %rax" IF_EQUAL);
CASE(x87, 1,
     "fildq seven(%rip); fld1; faddp; fistpq word(%rip); fwait; cmpq $8, word(%rip)" IF_EQUAL);
CASE(system_reads, 1,
     "rdtsc; lfence; mfence; stmxcsr word(%rip); mov %ss, %eax; prefetcht0 seven(%rip)" PASS);
CASE(endbr64, 1, "endbr64" PASS);
CASE(nops, 1,
     "nop; xchg %ax, %ax; pause; nopl (%rax); .byte 0x0f, 0x1f, 0x40, 0;"
     ".byte 0x66, 0x0f, 0x1f, 0x44, 0, 0; .byte 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0" PASS);
FAULT(bad_store, "1f", "movb $0, letters(%rip)");
FAULT(bad_division, "1f", "div %eax");

/* It depends on the kernel. */
CASE(five_byte_nop, 1, "movq $1, -8(%rsp); .byte 0x0f, 0x1f, 0x44, 0, 0; mov -8(%rsp), %rax; ret");
CASE(ten_byte_nop, 1,
     "movq $1, -8(%rsp); .byte 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0; mov -8(%rsp), %rax; "
     "ret");

/* Each of these has one instruction that can't be probed. */
CASE(syscall, 1, "mov $110, %eax; syscall; test $0x100, %r11d" IF_EQUAL);
FAULT(int3, "2f", "int3");
FAULT(int_n, "1f", "int $0x41");
FAULT(ud2, "1f", "ud2");
FAULT(hlt, "1f", "hlt");
FAULT(cli, "1f", "cli");
FAULT(port, "1f", "in $0x80, %al");
FAULT(rdmsr, "1f", "rdmsr");
CASE(smsw, 1, "smsw %eax" PASS);
CASE(cpuid, 1, "push %rbx; xor %eax, %eax; cpuid; pop %rbx" PASS);
CASE(rep_movs, 1,
     "lea letters(%rip), %rsi; lea buffer(%rip), %rdi; mov $8, %ecx; rep movsb;"
     "cmpb $'h', buffer+7(%rip)" IF_EQUAL);
CASE(repne_scas, 1,
     "lea letters(%rip), %rdi; mov $'e', %al; mov $8, %ecx; repne scasb; cmp $3, %ecx" IF_EQUAL);
CASE(pushf, 1, "xor %eax, %eax; pushf; pop %rax; test $0x100, %eax" IF_EQUAL);
CASE(pushf_short, 1, "xor %eax, %eax; pushfw; pop %ax; test $0x100, %ax" IF_EQUAL);
CASE(mov_ss, 1, "mov %ss, %eax; mov %eax, %ss" PASS);
CASE(far_return, 1, "pop %rcx; mov %cs, %edx; push %rdx; push %rcx; mov $1, %eax; lretq");
CASE(lock, 1, "movq $1, word(%rip); lock decq word(%rip)" IF_EQUAL);
CASE(segment, 1, "lea seven(%rip), %rax; .byte 0x3e; cmpq $7, (%rax)" IF_EQUAL);
CASE(hinted_branch, 1, "xor %eax, %eax; .byte 0x2e; jnz 1f; inc %eax; 1: ret");
CASE(padded_call, 1, "xor %eax, %eax; .byte 0x66, 0x66, 0x48; call one; ret");
CASE(exchange, 1, "mov $1, %r8d; xor %eax, %eax; xchg %r8, %rax; ret");
CASE(vex, __builtin_cpu_supports("avx"), "xor %eax, %eax; inc %eax; vzeroupper; ret");
CASE(vex_relative, __builtin_cpu_supports("avx"),
     "vmovq seven(%rip), %xmm0; movq %xmm0, %rax; cmp $7, %rax" IF_EQUAL);
CASE(evex, __builtin_cpu_supports("avx512bw"), "vpbroadcastb %esi, %zmm16" PASS);
CASE(xop, __builtin_cpu_supports("xop"), "vprotq $1, seven(%rip), %xmm0" PASS);
CASE(xbegin, has_transactions(), "xor %eax, %eax; xbegin 1f; xabort $0; 1:" PASS);
CASE(
    rseq, 1,
    ".pushsection __rseq_cs, \"aw\"; .balign 32; 3: .long 0, 0; .quad 1f, 2f - 1f, 4f; .popsection;"
    ".pushsection __rseq_failure, \"ax\"; .long 0x53053053; 4: jmp 2f; .popsection;"
    "mov __rseq_offset@GOTPCREL(%rip), %rax; mov (%rax), %rax; lea 3b(%rip), %rcx;"
    "mov %rcx, %fs:8(%rax); 1: movq $1, word(%rip); 2:" PASS);

void *pool_get(void);
__asm__(".text\n.globl pool_get\n.type pool_get, @function\n"
        "pool_get: .cfi_startproc; pushf; popf; lea buffer(%rip), %rax; ret; .cfi_endproc\n"
        ".size pool_get, . - pool_get");

extern void (*const __start_cases[])(void), (*const __stop_cases[])(void);

int main(void)
{
    static const int signals[] = {SIGILL, SIGTRAP, SIGSEGV, SIGFPE};

    for (size_t i = 0; i < sizeof(signals) / sizeof(*signals); i++)
        sigaction(signals[i], &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO},
                  NULL);
    pool_get();
    DTRACE_PROBE(classes, on_nop);
#undef _SDT_NOP
#define _SDT_NOP \
    pushf;       \
    popf
    DTRACE_PROBE(classes, on_pushf);
    for (void (*const *row)(void) = __start_cases; row < __stop_cases; row++)
        (*row)();
    return 0;
}
