/* Has the call made again, or has the thread make the rest of it (inject/remainder.h). */
#include "inject/interruption.h"

#include <errno.h>
#include <inttypes.h>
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

static enum stop_effect continue_call(struct stopped *stopped, const struct stopped_thread *thread,
                                      struct thread_registers registers, struct ended_call ended,
                                      uint64_t (*find_stub)(struct stopped *))
{
    pid_t tid = thread->tid;
    struct system_call restart = ended.call;

    restart.number = SYS_restart_syscall;

    bool cannot_resume = thread_needs_restart_call(&registers) &&
                         !may_call(thread, &restart, thread_pc(&registers), SYS_restart_syscall);

    /* close has had its effect by the time it reports EINTR. */
    if ((ended.result == -EINTR && ended.call.number != SYS_close) || cannot_resume) {
        struct thread_registers repeating = registers;

        thread_repeat_call(&repeating);
        thread_set_registers(tid, &repeating);
    }
    if (cannot_resume)
        return STOP_RESTARTS_TIMEOUT;

    bool has_frame = (ended.result >= 0 || ended.result == -EINTR) &&
                     recover_first_call(tid, &registers, &ended);
    struct continuation_plan plan = continuation_begin(&registers);
    enum stop_effect effect = remainder_plan(&ended, &plan);

    if (plan.step_count == 0)
        return effect;

    bool times_out_in_poll = plan.state.deadline_ns && plan.state.awaited.fd >= 0;
    uint64_t stub = find_stub(stopped);

    if (!stub || !fit_to_filter(thread, &plan, stub)) {
        if (ended.result >= 0)
            return STOP_SHORTENS_CALL;
        return plan.state.deadline_ns ? STOP_RESTARTS_TIMEOUT : STOP_IS_HIDDEN;
    }
    /* The thread must not depend on a frame that is half rewritten, in case sonde dies. */
    if (has_frame) {
        struct thread_registers without_frame = registers;

        if (ended.result == -EINTR)
            thread_repeat_call(&without_frame);
        thread_set_registers(tid, &without_frame);
    }
    continuation_start(tid, &registers, &plan, stub);
    return times_out_in_poll && plan.state.awaited.fd < 0 ? STOP_RESTARTS_TIMEOUT : effect;
}

void interruption_hide(struct stopped *stopped, const struct stopped_thread *thread,
                       uint64_t (*find_stub)(struct stopped *))
{
    struct process *process = stopped->process;
    struct ended_call ended = {process, thread->tid, .sleeper = &thread->sleeper};
    struct thread_registers registers;

    if (!thread_get_registers(thread->tid, &registers) ||
        !thread_get_ended_call(&registers, &ended.call, &ended.result) ||
        is_stopped_by_job_control(thread->tid))
        return;

    enum stop_effect effect = continue_call(stopped, thread, registers, ended, find_stub);

    if (effect == STOP_IS_HIDDEN || (process->reported_stop_effects & 1U << effect))
        return;
    process->reported_stop_effects |= 1U << effect;
    stopped->unreported[effect] = (struct noticed_stop){thread->tid, ended.call.number};
}

void interruption_report(struct stopped *stopped)
{
    static const char *const effects[STOP_EFFECTS] = {
        [STOP_RESTARTS_TIMEOUT] = "started the timeout of its call again",
        [STOP_SHORTENS_CALL] = "may have made its call return early, with a short count",
    };
    const struct notifier *notifier = processes_notifier(stopped->process->registry);

    for (int i = 0; notifier && i < STOP_EFFECTS; i++)
        if (stopped->unreported[i].tid)
            notice(notifier, "stopping thread %d of process %d %s (system call %" PRId64 ")",
                   stopped->unreported[i].tid, stopped->process->pid, effects[i],
                   stopped->unreported[i].system_call);
}
