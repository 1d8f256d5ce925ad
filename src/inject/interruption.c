/* Has the call made again, or has the thread make the rest of it (inject/remainder.h). */
#include "inject/interruption.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "inject/remainder.h"
#include "inject/seccomp.h"

/* Job control would have ended the call without sonde too. */
static bool is_stopped_by_job_control(pid_t tid)
{
    siginfo_t stop;

    return ptrace(PTRACE_GETSIGINFO, tid, NULL, &stop) == 0 &&
           stop.si_code >> 8 == PTRACE_EVENT_STOP && stop.si_signo != SIGTRAP;
}

/* Where the filter can't be read, a call that the thread has just made is taken to be allowed. */
static bool may_call(const struct stopped_thread *thread, const struct system_call *call,
                     uint64_t pc, int64_t made_number)
{
    struct seccomp_data data = thread_describe_system_call(call->number, call->arguments, pc);
    enum seccomp_verdict verdict =
        thread->has_seccomp ? seccomp_judge(thread->tid, &data) : SECCOMP_VERDICT_ALLOWED;

    return verdict == SECCOMP_VERDICT_ALLOWED ||
           (verdict == SECCOMP_VERDICT_UNKNOWN && call->number == made_number);
}

static bool fit_to_filter(const struct stopped_thread *thread, struct continuation_plan *plan,
                          uint64_t stub)
{
    struct system_call wait = {SYS_poll, {plan->frame, 1, plan->state.timeout_ms}};

    if (plan->state.awaited.fd >= 0 && !may_call(thread, &wait, stub, plan->state.number))
        plan->state.awaited.fd = -1;
    for (size_t i = 0; i < plan->step_count; i++)
        if (!may_call(thread, &plan->steps[i].call, stub, plan->state.number))
            return false;
    return true;
}

/*
 * If it is a step of an earlier continuation that has been cut short, goes back to the program's
 * own call, so that frames do not pile up.
 */
static bool recover_first_call(pid_t tid, struct thread_registers *registers,
                               struct ended_call *ended)
{
    struct continuation_progress progress;

    if (!continuation_find(tid, registers, &progress) ||
        (progress.step.counter && progress.step.counter != progress.result_address))
        return false;
    if (progress.step.counter)
        ended->result = progress.state.result + MAX(ended->result, 0);
    *registers = progress.caller;
    thread_set_result(registers, ended->result);
    ended->deadline_ns = progress.state.deadline_ns;
    thread_get_ended_call(registers, &ended->call, &ended->result);
    return true;
}

void interruption_hide(struct stopped *stopped, const struct stopped_thread *thread,
                       uint64_t (*find_stub)(struct stopped *))
{
    pid_t tid = thread->tid;
    struct ended_call ended = {stopped->process, tid, .sleeper = &thread->sleeper};
    struct thread_registers registers;

    if (!thread_get_registers(tid, &registers) ||
        !thread_get_ended_call(&registers, &ended.call, &ended.result) ||
        is_stopped_by_job_control(tid))
        return;

    struct system_call restart = ended.call;

    /* close has had its effect by the time it reports EINTR. */
    restart.number = SYS_restart_syscall;
    if ((ended.result == -EINTR && ended.call.number != SYS_close) ||
        (thread_needs_restart_call(&registers) &&
         !may_call(thread, &restart, thread_pc(&registers), SYS_restart_syscall))) {
        struct thread_registers repeating = registers;

        thread_repeat_call(&repeating);
        thread_set_registers(tid, &repeating);
    }
    if (ended.result < 0 && ended.result != -EINTR)
        return;

    bool has_frame = recover_first_call(tid, &registers, &ended);
    struct continuation_plan plan = continuation_begin(&registers);

    remainder_plan(&ended, &plan);

    uint64_t stub = plan.step_count ? find_stub(stopped) : 0;

    if (!stub || !fit_to_filter(thread, &plan, stub))
        return;
    /* The thread must not depend on a frame that is half rewritten, in case sonde dies. */
    if (has_frame) {
        struct thread_registers without_frame = registers;

        if (ended.result == -EINTR)
            thread_repeat_call(&without_frame);
        thread_set_registers(tid, &without_frame);
    }
    continuation_start(tid, &registers, &plan, stub);
}
