/*
 * Sends one thread on remote calls (arch/thread.h). Each step leaves it able to finish alone:
 *
 *     write the stub and its frame -> set registers -> block signals -> run
 *         -> unblock signals -> restore registers
 *
 * The stub lives in the padding after the vDSO or another piece of code, and stays there.
 */
#include "inject/remote.h"

#include <assert.h>
#include <errno.h>
#include <linux/rseq.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "arch/thread.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "inject/seccomp.h"
#include "inject/waiting.h"

#define CALL_TIMEOUT_NS (20 * NS_PER_SECOND)

enum {
    CALL_STACK_BYTES = 256 << 10,
    STUB_ROOM_BYTES = 256,
    STUB_CLEARANCE_BYTES =
        256, /* of zeroes before the stub, lest it follow data that ends in some */
    HIGHEST_ERRNO = 4095,
};

struct remote {
    struct stopped_thread *thread;
    uint64_t stub;
    uint64_t frame;
    uint64_t call_stack; /* 0 until a function is called */
    bool is_lost;        /* the thread was left to finish a remote call alone */
};

/* A coroutine's stack may have no room to spare, so prefer one that has. */
static int rate_thread(const struct process *process, const struct stopped_thread *thread)
{
    const struct mapping *stack = process_mapping_at(process, thread->sp);

    if (!stack || thread->has_shadow_stack)
        return 0;

    const struct mapping *below = process_mapping_at(process, stack->start - 1);
    bool is_guarded = below && below->protection == PROT_NONE;
    bool is_native = is_guarded || string_equals(stack->path, "[stack]");

    return 1 + 4 * is_native + 2 * !thread->has_seccomp + thread->in_system_call;
}

static struct stopped_thread *choose_thread(struct stopped *stopped)
{
    struct stopped_thread *best = NULL;
    int best_rating = 0;

    vector_for_each(thread, &stopped->threads) {
        int rating = rate_thread(stopped->process, thread);

        if (rating > best_rating) {
            best = thread;
            best_rating = rating;
        }
    }
    return best;
}

/* The kernel aborts a restartable sequence only if the thread resumes in it, and ours won't. */
static bool leave_restartable_sequence(struct stopped *stopped, struct stopped_thread *thread,
                                       struct error *error)
{
    struct __ptrace_rseq_configuration area = {0};
    struct rseq_cs sequence;
    uint64_t address;

    ptrace(PTRACE_GET_RSEQ_CONFIGURATION, thread->tid, sizeof(area), &area);
    if (area.rseq_abi_pointer == 0 ||
        !process_read(stopped->process, area.rseq_abi_pointer + offsetof(struct rseq, rseq_cs),
                      &address, sizeof(address)) ||
        address == 0 || !process_read(stopped->process, address, &sequence, sizeof(sequence)))
        return true;
    return thread->pc - sequence.start_ip >= sequence.post_commit_offset ||
           stopped_move_thread(thread, sequence.abort_ip, error);
}

/* Whether the end of the mapping is padding, or already holds the stub of some release. */
static bool has_room_for_stub(const struct stopped *stopped, const struct mapping *mapping)
{
    char expected[STUB_CLEARANCE_BYTES + STUB_ROOM_BYTES] = {0};
    char tail[sizeof(expected)];
    struct blob stub = thread_stub();
    size_t available;
    struct error ignored;

    if (!(mapping->protection & PROT_EXEC) || mapping->is_shared || !mapping->module ||
        elf_bytes_at(mapping->module->elf, mapping->end - STUB_ROOM_BYTES - mapping->module->bias,
                     &available) ||
        !stopped_read(stopped, mapping->end - sizeof(tail), tail, sizeof(tail), &ignored))
        return false;
    memcpy(expected + STUB_CLEARANCE_BYTES, stub.data, stub.size);
    for (size_t i = 0; i < sizeof(tail); i++)
        if (tail[i] != 0 && tail[i] != expected[i])
            return false;
    return true;
}

uint64_t remote_place_stub(struct stopped *stopped, struct error *error)
{
    struct blob stub = thread_stub();

    assert(stub.size <= STUB_ROOM_BYTES);
    if (stopped->stub)
        return stopped->stub;
    /* The vDSO first, since nothing unloads it. */
    for (int round = 0; round < 2; round++) {
        vector_for_each(mapping, &stopped->process->mappings) {
            uint64_t address = mapping->end - STUB_ROOM_BYTES;

            if (string_equals(mapping->path, "[vdso]") == (round == 0) &&
                has_room_for_stub(stopped, mapping) &&
                stopped_write(stopped, address, stub.data, stub.size, error))
                return stopped->stub = address;
        }
    }
    error_set(error, "process %d has no spare bytes of code that sonde can write",
              stopped->process->pid);
    return 0;
}

static struct remote *prepare(struct stopped *stopped, struct error *error)
{
    if (stopped->remote)
        return stopped->remote;

    struct remote remote = {.thread = choose_thread(stopped)};

    if (!remote.thread) {
        error_set(error, "process %d uses shadow stacks, which forbid calls from outside",
                  stopped->process->pid);
        return NULL;
    }
    remote.frame =
        remote.thread->sp - THREAD_RED_ZONE_BYTES - THREAD_STUB_FRAME_WORDS * sizeof(uint64_t);
    remote.stub = remote_place_stub(stopped, error);
    if (remote.stub == 0 || !leave_restartable_sequence(stopped, remote.thread, error))
        return NULL;
    stopped->remote = memory_alloc(sizeof(remote));
    *stopped->remote = remote;
    return stopped->remote;
}

static bool check_seccomp(const struct stopped *stopped, const struct stopped_thread *thread,
                          const char *name, long number, const struct remote_arguments *arguments,
                          struct error *error)
{
    if (!thread->has_seccomp)
        return true;

    uint64_t pc = stopped->remote ? stopped->remote->stub : 0;
    struct seccomp_data call = thread_describe_system_call(number, arguments->values, pc);
    enum seccomp_verdict verdict = seccomp_judge(thread->tid, &call);
    pid_t pid = stopped->process->pid;

    if (verdict == SECCOMP_VERDICT_ALLOWED)
        return true;
    if (verdict == SECCOMP_VERDICT_FORBIDDEN) {
        error_set(error, "the seccomp filter of process %d forbids %s", pid, name);
        error_fix(error, "Allow that system call, for example in systemd's SystemCallFilter=.");
    } else {
        error_set(error, "process %d runs under seccomp, and sonde can't tell what that allows",
                  pid);
        error_fix(error, "To read a filter, sonde needs CAP_SYS_ADMIN and no filter of its own.");
    }
    error->number = EPERM;
    return false;
}

bool remote_check_system_call(struct stopped *stopped, const char *name, long number,
                              const struct remote_arguments *arguments, struct error *error)
{
    vector_for_each(thread, &stopped->threads)
        if (!check_seccomp(stopped, thread, name, number, arguments, error))
            return false;
    return true;
}

static uint64_t signal_bit(int signal_number)
{
    return UINT64_C(1) << (signal_number - 1);
}

/* Blocking one of these would make a crash reset the program's own handler. */
static uint64_t crash_signals(void)
{
    return signal_bit(SIGSEGV) | signal_bit(SIGBUS) | signal_bit(SIGILL) | signal_bit(SIGFPE) |
           signal_bit(SIGTRAP) | signal_bit(SIGSYS);
}

static bool is_crash(pid_t tid, int signal_number)
{
    siginfo_t details;

    return (signal_bit(signal_number) & crash_signals()) &&
           ptrace(PTRACE_GETSIGINFO, tid, NULL, &details) == 0 && details.si_code > 0;
}

static bool is_after_system_call(pid_t tid)
{
    struct __ptrace_syscall_info call = {0};

    ptrace(PTRACE_GET_SYSCALL_INFO, tid, sizeof(call), &call);
    return call.op == PTRACE_SYSCALL_INFO_EXIT;
}

/* Runs the thread to the remote call's end. False, with errno set, if it does not get there. */
static bool follow_call(pid_t tid, const struct thread_call *call, uint64_t *result,
                        int *crash_signal)
{
    uint64_t deadline_ns = clock_now_ns() + CALL_TIMEOUT_NS;
    int signal_number = 0;

    while (ptrace(PTRACE_SYSCALL, tid, NULL, signal_number) == 0) {
        struct thread_registers registers;
        enum wait_outcome outcome = waiting_for_stop(tid, deadline_ns, &signal_number);

        if (outcome == WAIT_TIMED_OUT) {
            ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
            errno = ETIMEDOUT;
            return false;
        }
        if (!thread_get_registers(tid, &registers))
            return false;
        if (outcome == WAIT_SYSTEM_CALL && is_after_system_call(tid) &&
            thread_call_is_done(&registers, call, result))
            return true;
        if (outcome == WAIT_SIGNAL && is_crash(tid, signal_number)) {
            bool can_finish = call->stack_end && !*crash_signal;

            *crash_signal = signal_number;
            if (!can_finish)
                return true; /* the stub itself crashed; resuming the thread drops the signal */
            signal_number = 0;
            thread_abandon_call(&registers, call);
            thread_set_registers(tid, &registers);
        }
    }
    return false;
}

static bool set_signal_mask(pid_t tid, uint64_t mask)
{
    return ptrace(PTRACE_SETSIGMASK, tid, sizeof(mask), &mask) == 0;
}

static bool fail_call(const struct stopped *stopped, struct error *error)
{
    stopped->remote->is_lost = true;
    return error_set_errno(error, "can't make a call in process %d", stopped->process->pid);
}

static bool run_call(struct stopped *stopped, struct thread_call call, uint64_t *result,
                     struct error *error)
{
    const struct remote *remote = stopped->remote;
    pid_t tid = remote->thread->tid;
    struct thread_registers saved;
    uint64_t frame[THREAD_STUB_FRAME_WORDS];
    uint64_t mask;
    int crash_signal = 0;

    call.stub = remote->stub;
    call.frame = remote->frame;
    errno = ESRCH;
    if (remote->is_lost || !thread_get_registers(tid, &saved) ||
        ptrace(PTRACE_GETSIGMASK, tid, sizeof(mask), &mask) != 0)
        return fail_call(stopped, error);
    thread_fill_stub_frame(&saved, mask, frame);
    if (!check_seccomp(stopped, remote->thread, "rt_sigprocmask", SYS_rt_sigprocmask,
                       REMOTE_ARGUMENTS(SIG_SETMASK, call.frame, 0, sizeof(mask)), error) ||
        !stopped_write(stopped, call.frame, frame, sizeof(frame), error))
        return false;

    struct thread_registers registers = saved;

    thread_start_call(&registers, &call);
    if (!thread_set_registers(tid, &registers) || !set_signal_mask(tid, ~crash_signals()) ||
        !follow_call(tid, &call, result, &crash_signal) || !set_signal_mask(tid, mask) ||
        !thread_set_registers(tid, &saved))
        return fail_call(stopped, error);
    return !crash_signal || error_set(error, "a call in process %d was abandoned: %s",
                                      stopped->process->pid, strsignal(crash_signal));
}

bool remote_system_call(struct stopped *stopped, const char *name, long number,
                        const struct remote_arguments *arguments, uint64_t *result,
                        struct error *error)
{
    const struct remote *remote = prepare(stopped, error);
    struct thread_call call = {.callee = number, .arguments = arguments->values};
    uint64_t value = 0;

    if (!remote || !check_seccomp(stopped, remote->thread, name, number, arguments, error) ||
        !run_call(stopped, call, &value, error))
        return false;
    if (value >= (uint64_t)-HIGHEST_ERRNO) {
        errno = (int)-value;
        return error_set_errno(error, "%s failed in process %d", name, stopped->process->pid);
    }
    if (result)
        *result = value;
    return true;
}

bool remote_call(struct stopped *stopped, uint64_t function,
                 const struct remote_arguments *arguments, uint64_t *result, struct error *error)
{
    struct remote *remote = prepare(stopped, error);
    uint64_t ignored;

    if (!remote ||
        (remote->call_stack == 0 &&
         !REMOTE_SYSTEM_CALL(stopped, mmap, &remote->call_stack, error, 0, CALL_STACK_BYTES,
                             PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, (uint64_t)-1, 0)))
        return false;

    struct thread_call call = {
        .callee = function,
        .stack_end = remote->call_stack + CALL_STACK_BYTES,
        .arguments = arguments->values,
    };

    return run_call(stopped, call, result ? result : &ignored, error);
}

uint64_t remote_scratch(struct stopped *stopped, struct error *error)
{
    const struct remote *remote = prepare(stopped, error);

    return remote ? remote->frame - REMOTE_SCRATCH_BYTES : 0;
}

/* Resumed from there, the thread would be handed the kernel's request to restart as its result. */
static void leave_system_call_stop(pid_t tid)
{
    int signal_number;

    if (is_after_system_call(tid) && ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) == 0 &&
        ptrace(PTRACE_CONT, tid, NULL, NULL) == 0)
        waiting_for_stop(tid, clock_now_ns() + CALL_TIMEOUT_NS, &signal_number);
}

void remote_close(struct stopped *stopped)
{
    const struct remote *remote = stopped->remote;
    struct error ignored;

    if (remote && remote->call_stack)
        REMOTE_SYSTEM_CALL(stopped, munmap, NULL, &ignored, remote->call_stack, CALL_STACK_BYTES);
    if (remote && remote->thread->is_borrowed && !remote->is_lost)
        leave_system_call_stop(remote->thread->tid);
    free(stopped->remote);
    stopped->remote = NULL;
}
