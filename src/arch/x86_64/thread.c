/* arch/thread.h for x86-64. */
#include "arch/thread.h"

#include <cpuid.h>
#include <elf.h>
#include <errno.h>
#include <linux/audit.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "arch/x86_64/stub.h"

enum {
    SYSCALL_INSTRUCTION_BYTES = 2,
    VECTOR_STATE_BYTES = 4096, /* holds x87, SSE, AVX and AVX-512 */
    TRAP_FLAG = 0x100,
    DIRECTION_FLAG = 0x400,
};

/*
 * %r12 is the callee and then its result, and %rbp is the frame. A function's stack grows down
 * from %rbx, and the vector registers are saved above it: with XSAVE if %r14 is set. Only `ret
 * $128` can leave the red zone and jump in one step, so that a signal never finds live words below
 * the stack pointer.
 *
 * A continuation (continuation.c) has its frame at %rbx, and its next step on the stack. Code is
 * only ever added at the end, since a thread may still be in the stub of an earlier release.
 */
extern const char stub_after_function[], stub_system_call[], stub_after_system_call[],
    stub_after_unblocking[], stub_clone[], stub_after_clone[], stub_end[];
__asm__(".pushsection .rodata\n"
        ".globl stub_start, stub_after_poll, stub_after_step\n"
        "stub_start:\n"
        "    mov %rdx, %r13\n"
        "    fxsave64 (%rbx)\n"
        "    test %r14, %r14\n"
        "    jz 1f\n"
        "    mov $0xe7, %eax\n"
        "    xor %edx, %edx\n"
        "    xsave64 (%rbx)\n"
        "1:  mov %r13, %rdx\n"
        "    xor %eax, %eax\n"
        "    call *%r12\n"
        "stub_after_function:\n"
        "    mov %rax, %r12\n"
        "    fxrstor64 (%rbx)\n"
        "    test %r14, %r14\n"
        "    jz stub_after_system_call\n"
        "    mov $0xe7, %eax\n"
        "    xor %edx, %edx\n"
        "    xrstor64 (%rbx)\n"
        "    jmp stub_after_system_call\n"
        "stub_system_call:\n"
        "    mov %r12, %rax\n"
        "    mov %rcx, %r10\n"
        "    syscall\n"
        "stub_after_system_call:\n"
        "    mov %rbp, %rsp\n"
        "    mov $14, %eax\n" /* rt_sigprocmask(SIG_SETMASK, frame, NULL, 8) */
        "    mov $2, %edi\n"
        "    mov %rsp, %rsi\n"
        "    xor %edx, %edx\n"
        "    mov $8, %r10d\n"
        "    syscall\n"
        "stub_after_unblocking:\n"
        "    pop %rax\n"
        "    .irp name, rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15\n"
        "    pop %\\name\n"
        "    .endr\n"
        "    popfq\n"
        "    ret $128\n"
        "2:  lea 16(%rbx), %rdi\n"
        "    cmpl $0, (%rdi)\n"
        "    js 3f\n"
        "    mov $1, %esi\n"
        "    mov 24(%rbx), %edx\n"
        "    mov $7, %eax\n" /* poll(awaited, 1, timeout_ms) */
        "    syscall\n"
        "stub_after_poll:\n"
        "    test %eax, %eax\n"
        "    js 6f\n"
        "    jz 4f\n"
        "    mov 22(%rbx), %eax\n" /* revents & final_events */
        "    test %ax, 28(%rbx)\n"
        "    jnz 6f\n"
        "3:  .irp name, rax, rdi, rsi, rdx, r10, r8, r9\n"
        "    pop %\\name\n"
        "    .endr\n"
        "    syscall\n"
        "stub_after_step:\n"
        "    pop %rdx\n" /* expected */
        "    pop %rcx\n" /* counter */
        "    jrcxz 5f\n"
        "    test %rax, %rax\n"
        "    jle 6f\n"
        "    add %eax, (%rcx)\n"
        "    cmp %rax, %rdx\n"
        "    je 2b\n"
        "    jmp 6f\n"
        "4:  mov 8(%rbx), %rax\n"
        "    add (%rbx), %rax\n"
        "5:  mov %rax, (%rbx)\n"
        "6:  mov (%rbx), %rax\n"
        "    lea 48(%rbx), %rsp\n"
        "    .irp name, rdi, rsi, rdx, r10, r8, r9, rbx, rcx\n"
        "    pop %\\name\n"
        "    .endr\n"
        "    mov (%rsp), %r11\n"
        "    popfq\n"
        "    pop %rsp\n"
        "    jmp *%rcx\n"
        "stub_clone:\n"
        "    mov %r12d, %eax\n"
        "    mov %rcx, %r10\n"
        "    syscall\n"
        "stub_after_clone:\n"
        "    test %eax, %eax\n"
        "    jnz stub_after_system_call\n"
        "    xor %edi, %edi\n" /* the child must never go on as the program: exit(0) */
        "    mov $60, %al\n"
        "    syscall\n"
        "stub_end:\n"
        ".popsection");

bool thread_get_registers(pid_t tid, struct thread_registers *out)
{
    struct iovec buffer = {&out->values, sizeof(out->values)};

    if (ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &buffer) != 0)
        return false;
    if (buffer.iov_len == sizeof(out->values))
        return true;
    errno = ENOEXEC;
    return false;
}

bool thread_set_registers(pid_t tid, const struct thread_registers *registers)
{
    return ptrace(PTRACE_SETREGS, tid, NULL, &registers->values) == 0;
}

uint64_t thread_pc(const struct thread_registers *registers)
{
    return registers->values.rip;
}

uint64_t thread_sp(const struct thread_registers *registers)
{
    return registers->values.rsp;
}

void thread_set_pc(struct thread_registers *registers, uint64_t pc)
{
    registers->values.rip = pc;
}

void thread_set_sp(struct thread_registers *registers, uint64_t sp)
{
    registers->values.rsp = sp;
}

bool thread_is_in_system_call(const struct thread_registers *registers)
{
    return (int64_t)registers->values.orig_rax >= 0;
}

/* `int $0x80` has numbers of its own, and does not leave the way back in %rcx. */
bool thread_get_ended_call(const struct thread_registers *registers, struct system_call *call,
                           int64_t *result)
{
    const struct user_regs_struct *r = &registers->values;

    *call =
        (struct system_call){(int64_t)r->orig_rax, {r->rdi, r->rsi, r->rdx, r->r10, r->r8, r->r9}};
    *result = (int64_t)r->rax;
    return thread_is_in_system_call(registers) && r->rcx == r->rip;
}

void thread_set_result(struct thread_registers *registers, int64_t result)
{
    registers->values.rax = result;
}

void thread_repeat_call(struct thread_registers *registers)
{
    thread_set_result(registers, -RESTART_WITHOUT_HANDLER);
}

bool thread_needs_restart_call(const struct thread_registers *registers)
{
    return thread_is_in_system_call(registers) && -registers->values.rax == RESTART_FROM_BLOCK;
}

bool system_call_was_interrupted(int64_t number)
{
    return number == EINTR || number == RESTART_IF_ASKED;
}

struct blob thread_stub(void)
{
    return (struct blob){stub_start, stub_offset(stub_end)};
}

static uint64_t stub_address(const struct thread_call *call, const char *label)
{
    return call->stub + stub_offset(label);
}

/* The registers as the kernel would hand them back if no signal handler ran. */
static struct user_regs_struct as_resumed(const struct thread_registers *saved)
{
    struct user_regs_struct values = saved->values;

    if (!thread_is_in_system_call(saved))
        return values;
    switch (-values.rax) {
    case RESTART_IF_ASKED:
    case RESTART_ALWAYS:
    case RESTART_WITHOUT_HANDLER:
        values.rax = values.orig_rax;
        break;
    case RESTART_FROM_BLOCK:
        values.rax = SYS_restart_syscall;
        break;
    default:
        return values;
    }
    values.rip -= SYSCALL_INSTRUCTION_BYTES;
    return values;
}

void thread_fill_stub_frame(const struct thread_registers *saved, uint64_t signal_mask,
                            uint64_t frame[THREAD_STUB_FRAME_WORDS])
{
    struct user_regs_struct r = as_resumed(saved);
    const uint64_t words[THREAD_STUB_FRAME_WORDS] = {
        signal_mask, r.rax, r.rbx, r.rcx, r.rdx, r.rsi, r.rdi, r.rbp,    r.r8,
        r.r9,        r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.eflags, r.rip,
    };

    memcpy(frame, words, sizeof(words));
}

/* The default processor of many virtual machines lacks it. */
static bool has_xsave(void)
{
    unsigned eax, ebx, ecx, edx;

    return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_OSXSAVE);
}

static void enter_stub(struct user_regs_struct *values, const struct thread_call *call,
                       const char *label)
{
    values->rip = stub_address(call, label);
    values->orig_rax = -1; /* or the kernel would restart the interrupted system call here */
    values->eflags &= ~(uint64_t)(TRAP_FLAG | DIRECTION_FLAG);
    values->rbp = call->frame;
    values->r14 = call->stack_end && has_xsave();
    values->rbx = call->stack_end - VECTOR_STATE_BYTES;
    /* The scratch just below the frame lies in the red zone, so no signal overwrites it. */
    values->rsp = call->stack_end ? values->rbx : call->frame;
}

void thread_start_call(struct thread_registers *registers, const struct thread_call *call)
{
    struct user_regs_struct *values = &registers->values;
    const char *system_call = call->callee == SYS_clone ? stub_clone : stub_system_call;

    enter_stub(values, call, call->stack_end ? stub_start : system_call);
    values->r12 = call->callee;
    values->rdi = call->arguments[0];
    values->rsi = call->arguments[1];
    values->rdx = call->arguments[2];
    values->rcx = call->arguments[3];
    values->r8 = call->arguments[4];
    values->r9 = call->arguments[5];
}

void thread_abandon_call(struct thread_registers *registers, const struct thread_call *call)
{
    enter_stub(&registers->values, call, stub_after_function);
}

bool thread_call_is_done(const struct thread_registers *registers, const struct thread_call *call,
                         uint64_t *result)
{
    const char *after_call = call->callee == SYS_clone ? stub_after_clone : stub_after_system_call;
    const char *label = call->stack_end ? stub_after_unblocking : after_call;

    *result = call->stack_end ? registers->values.r12 : registers->values.rax;
    return registers->values.rip == stub_address(call, label);
}

struct seccomp_data thread_describe_system_call(long number, const uint64_t *arguments, uint64_t pc)
{
    struct seccomp_data data = {(int)number, AUDIT_ARCH_X86_64, pc};

    memcpy(data.args, arguments, sizeof(data.args));
    return data;
}
