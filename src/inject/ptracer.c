/* The ptrace loop behind ptracer.h. */
#include "inject/ptracer.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "arch/thread_state.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "inject/job_control.h"
#include "inject/stopped.h"
#include "process/programs.h"

#define PATIENCE_NS (5 * NS_PER_SECOND)
#define NAP_NS (100 * NS_PER_US)

enum {
    OPTIONS = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
              PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT,
    MAX_STOPS_IN_A_TURN = 256,
    SYSTEM_CALL_STOP = SIGTRAP | 0x80,
    WATCHED_STOPS = 200, /* a debugger takes hold of its child within so many after a fork */
};

struct thread_group {
    pid_t pid;
    struct followed *followed;
    struct launch launch;
    struct last_threads last;
    uint64_t ending_since_ns;
    bool can_trace; /* its program calls ptrace, as gdb and strace do */
    bool is_wanted; /* by another tracer */
    bool is_let_go; /* each of its tasks is detached at its next stop */
};

struct task {
    pid_t tid;
    struct thread_group *group; /* NULL if it was met before its parent told of it */
    bool is_held;
    bool has_exited;
    bool is_listening; /* job control has stopped it */
    bool is_detached;
    unsigned watched_stops; /* for which its system calls are still looked at */
    pid_t wanted_tid;       /* which it is about to trace, once that has been detached */
};

struct ptracer {
    struct follower *follower;
    const struct notifier *notifier;
    int signal_fd;
    sigset_t earlier_mask;
    bool blocks_signals;
    uint64_t asked_to_end_ns;
    bool is_killing;
    bool is_leaving;
    bool has_left_zombie; /* a thread that has exited can't be detached, and is ours to reap */
    pid_t pid_to_hold;
    struct table tasks; /* by tid */
    VECTOR(struct thread_group *) groups;
};

static struct task *task_of(struct ptracer *ptracer, pid_t tid)
{
    void **slot = table_put(&ptracer->tasks, &tid, sizeof(tid));

    if (!*slot) {
        *slot = memory_alloc(sizeof(struct task));
        ((struct task *)*slot)->tid = tid;
    }
    return *slot;
}

static struct thread_group *add_group(struct ptracer *ptracer, struct followed *followed)
{
    struct thread_group *group = memory_alloc(sizeof(*group));

    *group = (struct thread_group){followed->pid, followed};
    vector_push(&ptracer->groups, group);
    if (ptracer->is_killing)
        kill(group->pid, SIGKILL);
    return group;
}

static void resume(struct task *task, int signal_number)
{
    enum __ptrace_request request = task->watched_stops ? PTRACE_SYSCALL : PTRACE_CONT;

    task->is_held = task->is_listening = false;
    task->is_detached = task->group && task->group->is_let_go;
    ptrace(task->is_detached ? PTRACE_DETACH : request, task->tid, NULL, (long)signal_number);
}

static void let_go(struct ptracer *ptracer, struct thread_group *group)
{
    if (group->is_let_go)
        return;
    group->is_let_go = true;
    table_for_each(entry, &ptracer->tasks) {
        const struct task *task = entry->value;

        if (task->group == group && !task->is_held)
            ptrace(PTRACE_INTERRUPT, task->tid, NULL, NULL);
    }
}

static void leave_to_tracer(struct ptracer *ptracer, struct thread_group *group)
{
    if (!group->is_let_go && group->followed->is_command &&
        group->followed->hold_until_ns == HOLD_FOREVER)
        notice(ptracer->notifier,
               "process %d is left to another tracer, so its children are not followed, and sonde "
               "can't tell which blocks were lost",
               group->pid);
    group->is_wanted = true;
    let_go(ptracer, group);
}

static void let_go_if_due(struct ptracer *ptracer, struct thread_group *group)
{
    if (!group->followed->is_held && !ptracer->is_killing &&
        (ptracer->is_leaving || clock_now_ns() >= group->followed->hold_until_ns))
        let_go(ptracer, group);
}

/* At the start of a program, where its one thread is held. */
static void start_program(struct ptracer *ptracer, struct task *task)
{
    struct thread_group *group = task->group;
    const struct process *process = group->followed->process;

    group->followed->is_held = group->followed->stays_held = false;
    let_go_if_due(ptracer, group);
    if (!group->is_let_go && process) {
        ptrace(PTRACE_SETOPTIONS, task->tid, NULL, (long)OPTIONS);
        group->can_trace = program_calls(process, "ptrace");
        /* LeakSanitizer traces its process at exit, from a task that no tracer is told of. */
        if (process_find_export(process, "__lsan_do_leak_check"))
            leave_to_tracer(ptracer, group);
    }
    resume(task, 0);
}

/* The task's process, if the task is at the end of a system call that a stop may have cut short. */
static struct process *process_in_call(const struct task *task)
{
    struct thread_registers registers;
    struct system_call call;
    int64_t result;

    if (!task->group || !thread_get_registers(task->tid, &registers) ||
        !thread_get_ended_call(&registers, &call, &result) ||
        (result <= 0 && result != -EINTR && call.number != SYS_io_uring_enter))
        return NULL;
    return task->group->followed->process;
}

static void hide_interruption(const struct task *task)
{
    struct process *process = process_in_call(task);

    if (process)
        stopped_hide_stop(process, task->tid);
}

/* For a thread stopped at a system call: the thread that the call would start tracing, or 0. */
static pid_t wanted_thread(pid_t tid)
{
    struct __ptrace_syscall_info call = {0};

    ptrace(PTRACE_GET_SYSCALL_INFO, tid, sizeof(call), &call);
    if (call.op != PTRACE_SYSCALL_INFO_ENTRY || call.entry.nr != SYS_ptrace)
        return 0;
    if (call.entry.args[0] == PTRACE_ATTACH || call.entry.args[0] == PTRACE_SEIZE)
        return (pid_t)call.entry.args[1];
    return call.entry.args[0] == PTRACE_TRACEME ? tid : 0;
}

static void on_system_call(struct ptracer *ptracer, struct task *task)
{
    pid_t tid = wanted_thread(task->tid);
    const struct task *wanted = table_get(&ptracer->tasks, &tid, sizeof(tid));

    /* This stop takes the place of an interruption. */
    if (task->group && (task->group->is_let_go || task->group->pid == ptracer->pid_to_hold))
        hide_interruption(task);
    task->watched_stops -= task->watched_stops > 0;
    if (wanted && wanted->group)
        leave_to_tracer(ptracer, wanted->group);
    if (wanted && wanted->group && wanted->group != task->group)
        task->wanted_tid = tid;
    else
        resume(task, 0);
}

/* Only a traced thread is woken by a signal that it ignores. */
static void pass_signal(struct task *task, int number)
{
    bool is_quiet =
        number == SIGCHLD || number == SIGWINCH || number == SIGURG || number == SIGCONT;
    struct process *process = process_in_call(task);

    if (process && (is_quiet ? !process_has_signal(process, "SigCgt", number)
                             : process_has_signal(process, "SigIgn", number)))
        stopped_hide_stop(process, task->tid);
    resume(task, number);
}

static unsigned long event_message(const struct task *task)
{
    unsigned long message = 0;

    ptrace(PTRACE_GETEVENTMSG, task->tid, NULL, &message);
    return message;
}

static void remove_group(struct ptracer *ptracer, struct thread_group *group)
{
    table_for_each(entry, &ptracer->tasks) {
        struct task *task = entry->value;

        if (task->group == group)
            task->group = NULL;
    }
    vector_remove(&ptracer->groups, group);
    vector_close(&group->last);
    free(group);
}

/* It may be of a command that has been let go, whose status would otherwise be lost. */
static void on_death(struct ptracer *ptracer, pid_t tid, int wait_status)
{
    struct task *task = table_remove(&ptracer->tasks, &tid, sizeof(tid));
    struct followed *followed = follower_find(ptracer->follower, tid);

    if (followed)
        followed->wait_status = wait_status;
    if (!task)
        return;
    if (task->group && task->group->pid == tid) {
        remove_group(ptracer, task->group);
        follower_note_exited(ptracer->follower, followed);
    }
    free(task);
}

/* The new task's own first stop may come before this one or after it. */
static void on_new_task(struct ptracer *ptracer, struct task *parent, int event)
{
    pid_t tid = event_message(parent);
    pid_t pid = parent->group->pid;

    if (tid <= 0)
        return;

    struct task *child = task_of(ptracer, tid);
    bool is_thread = event == PTRACE_EVENT_CLONE && syscall(SYS_tgkill, pid, tid, 0) == 0;
    struct thread_group *group = parent->group;

    if (!is_thread)
        group = add_group(ptracer, follower_note_fork(ptracer->follower, group->followed, tid,
                                                      event == PTRACE_EVENT_VFORK));
    child->group = group;
    child->group->can_trace = parent->group->can_trace;
    if (!is_thread && parent->group->can_trace)
        parent->watched_stops = child->watched_stops = WATCHED_STOPS;
    if (child->is_held && ptracer->pid_to_hold != child->group->pid)
        resume(child, 0);
}

/* Whichever thread called exec now has the process's id, and the others have gone. */
static void on_exec(struct ptracer *ptracer, struct task *task)
{
    struct thread_group *group = task->group;
    struct followed *followed = group->followed;
    pid_t former_tid = event_message(task);
    struct error error;

    if (former_tid != task->tid)
        free(table_remove(&ptracer->tasks, &former_tid, sizeof(former_tid)));
    followed->has_lost_first_thread = former_tid != task->tid;
    task->has_exited = task->is_detached = false;
    task->watched_stops = 0;
    group->last.count = 0;
    group->launch = (struct launch){.pid = task->tid};
    follower_note_replaced(ptracer->follower, followed);
    followed->is_held = launch_hold_after_exec(&group->launch, OPTIONS, &error);
    if (group->launch.pid == 0) {
        on_death(ptracer, task->tid, group->launch.wait_status);
        return;
    }
    task->is_held = true;
    follower_note_executed(ptracer->follower, followed, followed->is_held ? NULL : &error);
    if (!followed->stays_held || !followed->is_held)
        start_program(ptracer, task);
}

/* One thread of a process that is ending stays here. Others may be making way for an exec. */
static void on_exit_stop(struct task *task)
{
    struct thread_group *group = task->group;
    struct thread_registers registers;
    bool ends_process = WIFSIGNALED(event_message(task));

    task->has_exited = true;
    if (thread_get_registers(task->tid, &registers)) {
        long call = thread_system_call_number(&registers);

        ends_process |= call == SYS_exit_group;
        if (call != SYS_exit)
            vector_push(&group->last, registers);
    }
    if (ends_process && !group->last.held_tid && group->followed->hold_until_ns == HOLD_FOREVER) {
        group->last.held_tid = task->tid;
        group->ending_since_ns = clock_now_ns();
    } else {
        resume(task, 0);
    }
}

static void on_event(struct ptracer *ptracer, struct task *task, int event, int signal_number)
{
    if (event == PTRACE_EVENT_STOP && signal_number != SIGTRAP) {
        task->is_listening = true;
        if (task->group && task->group->is_let_go)
            resume(task, 0);
        else
            ptrace(PTRACE_LISTEN, task->tid, NULL, NULL);
    } else if (event == PTRACE_EVENT_STOP) {
        hide_interruption(task);
        task->is_held = true;
        if (task->group && task->group->pid != ptracer->pid_to_hold)
            resume(task, 0);
    } else if (!task->group) {
        resume(task, 0);
    } else if (event == PTRACE_EVENT_EXEC) {
        on_exec(ptracer, task);
    } else if (event == PTRACE_EVENT_EXIT) {
        on_exit_stop(task);
    } else {
        on_new_task(ptracer, task, event);
        resume(task, 0);
    }
}

static bool take_one_stop(struct ptracer *ptracer)
{
    siginfo_t report = {0};
    int status;

    if (waitid(P_ALL, 0, &report, WEXITED | WNOHANG | WNOWAIT | __WALL) != 0 || report.si_pid == 0)
        return false;

    if (report.si_code == CLD_TRAPPED &&
        (report.si_status == SIGINT || report.si_status == SIGTERM))
        ptracer->asked_to_end_ns = clock_now_ns();

    /* A signal whose stop is not collected is still delivered if sonde dies now. */
    if (report.si_code == CLD_TRAPPED && report.si_status >> 8 == 0 &&
        report.si_status != SYSTEM_CALL_STOP) {
        pass_signal(task_of(ptracer, report.si_pid), report.si_status);
        return true;
    }
    if (waitpid(report.si_pid, &status, WNOHANG | __WALL) <= 0)
        return false;
    if (!WIFSTOPPED(status))
        on_death(ptracer, report.si_pid, status);
    else if (WSTOPSIG(status) == SYSTEM_CALL_STOP)
        on_system_call(ptracer, task_of(ptracer, report.si_pid));
    else if (status >> 16)
        on_event(ptracer, task_of(ptracer, report.si_pid), status >> 16, WSTOPSIG(status));
    return true;
}

/* Listeners that count on a hold at the end must not take the process for one that will have it. */
static void forget_detached(struct ptracer *ptracer, struct thread_group *group)
{
    struct followed *followed = group->followed;
    bool is_disowned =
        group->is_wanted && !followed->is_command && followed->hold_until_ns == HOLD_FOREVER;
    VECTOR(pid_t) tids = {0};
    bool is_detached = true;
    struct error reason;

    table_for_each(entry, &ptracer->tasks) {
        const struct task *task = entry->value;

        if (task->group == group)
            vector_push(&tids, task->tid);
        ptracer->has_left_zombie |= task->group == group && task->has_exited;
        is_detached &= task->group != group || task->is_detached || task->has_exited;
    }
    for (size_t i = 0; is_detached && i < tids.count; i++)
        free(table_remove(&ptracer->tasks, &tids.items[i], sizeof(pid_t)));
    vector_close(&tids);
    if (!is_detached)
        return;
    remove_group(ptracer, group);
    followed->is_traced = false;
    if (!is_disowned)
        return;
    error_set(&reason, "it is left to another tracer");
    follower_note_replaced(ptracer->follower, followed);
    follower_note_executed(ptracer->follower, followed, &reason);
    follower_note_exited(ptracer->follower, followed);
}

/* SIGCHLD is read from a descriptor, and Ctrl-Z must wait, only while something is traced. */
static void set_signal_mask(struct ptracer *ptracer)
{
    bool is_tracing = ptracer->groups.count > 0;
    sigset_t child;

    if (is_tracing == ptracer->blocks_signals)
        return;
    ptracer->blocks_signals = is_tracing;
    if (!is_tracing) {
        job_control_restore(&ptracer->earlier_mask);
        return;
    }
    job_control_block(&ptracer->earlier_mask);
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    pthread_sigmask(SIG_BLOCK, &child, NULL);
    signalfd(ptracer->signal_fd, &child, 0);
}

static void settle_tasks(struct ptracer *ptracer)
{
    bool has_running_task = false;
    bool has_stopped_task = false;

    for (size_t i = ptracer->groups.count; i-- > 0;) {
        let_go_if_due(ptracer, ptracer->groups.items[i]);
        if (ptracer->groups.items[i]->is_let_go)
            forget_detached(ptracer, ptracer->groups.items[i]);
    }
    table_for_each(entry, &ptracer->tasks) {
        struct task *task = entry->value;

        if (task->wanted_tid) {
            const struct task *wanted =
                table_get(&ptracer->tasks, &task->wanted_tid, sizeof(pid_t));

            if (!wanted || wanted->is_detached) {
                task->wanted_tid = 0;
                resume(task, 0);
            }
        }
        has_running_task |= !task->is_listening && !task->is_detached && !task->has_exited;
        has_stopped_task |= task->is_listening || task->is_detached;
    }

    /* Ctrl-Z stops sonde only after the whole command, which would otherwise wait for it. */
    if (has_stopped_task && !has_running_task)
        job_control_obey();
    set_signal_mask(ptracer);
}

/* The death of a first thread is not told before all others', and it may skip its exit stop. */
static bool has_left_memory(pid_t tid)
{
    char byte;

    return process_vm_readv(tid, &(struct iovec){&byte, 1}, 1, &(struct iovec){NULL, 1}, 1, 0) <
               0 &&
           errno == ESRCH;
}

/* Until then, /proc may show the memory through a thread that is about to lose it. */
static bool have_others_gone(const struct ptracer *ptracer, const struct thread_group *group)
{
    table_for_each(entry, &ptracer->tasks) {
        const struct task *task = entry->value;

        if (task->group == group && task->tid != group->last.held_tid &&
            !has_left_memory(task->tid))
            return false;
    }
    return true;
}

void ptracer_turn(struct ptracer *ptracer)
{
    struct signalfd_siginfo signal;
    size_t stops = 0;

    if (ptracer->groups.count == 0 && !ptracer->has_left_zombie)
        return;
    while (read(ptracer->signal_fd, &signal, sizeof(signal)) > 0)
        continue;
    while (take_one_stop(ptracer)) {
        if (++stops == MAX_STOPS_IN_A_TURN) {
            raise(SIGCHLD);
            break;
        }
    }
    vector_for_each(item, &ptracer->groups) {
        struct thread_group *group = *item;

        if (!group->last.held_tid || (!have_others_gone(ptracer, group) &&
                                      clock_now_ns() - group->ending_since_ns < PATIENCE_NS))
            continue;
        follower_note_exiting(ptracer->follower, group->followed, &group->last);
        resume(task_of(ptracer, group->last.held_tid), 0);
        group->last.held_tid = 0;
    }
    settle_tasks(ptracer);
}

struct followed *ptracer_start(struct ptracer *ptracer, const struct launch_command *command,
                               struct error *error)
{
    struct launch launch = {0};
    struct followed *target = launch_start(&launch, command, error)
                                  ? follower_add_target(ptracer->follower, launch.pid, error)
                                  : NULL;

    if (!target) {
        launch_close(&launch);
        return NULL;
    }

    struct task *task = task_of(ptracer, launch.pid);

    target->is_command = target->is_traced = target->is_held = task->is_held = true;
    task->group = add_group(ptracer, target);
    task->group->launch = launch;
    set_signal_mask(ptracer);
    return target;
}

struct launch *ptracer_launch(struct ptracer *ptracer, pid_t pid)
{
    const struct task *task = table_get(&ptracer->tasks, &pid, sizeof(pid));

    return &task->group->launch;
}

static bool belongs_to(const struct task *task, pid_t pid)
{
    return task->group && task->group->pid == pid && !task->has_exited && !task->is_detached;
}

bool ptracer_hold(struct ptracer *ptracer, pid_t pid, struct error *error)
{
    ptracer->pid_to_hold = pid;
    for (uint64_t start_ns = clock_now_ns(); clock_now_ns() - start_ns < PATIENCE_NS;) {
        bool all_are_held = true;

        /* Any other stop cancels an interruption, so it is asked for again and again. */
        table_for_each(entry, &ptracer->tasks) {
            const struct task *task = entry->value;

            if (belongs_to(task, pid) && !task->is_held) {
                ptrace(PTRACE_INTERRUPT, task->tid, NULL, NULL);
                all_are_held = false;
            }
        }
        if (all_are_held)
            return true;
        clock_sleep_ns(NAP_NS);
        ptracer_turn(ptracer);
    }
    return error_set(error, "the threads of process %d did not stop", pid);
}

void ptracer_release(struct ptracer *ptracer, pid_t pid)
{
    ptracer->pid_to_hold = 0;
    table_for_each(entry, &ptracer->tasks) {
        struct task *task = entry->value;

        if (belongs_to(task, pid) && task->group->followed->is_held)
            start_program(ptracer, task);
        else if (belongs_to(task, pid) && task->is_held)
            resume(task, 0);
    }
    settle_tasks(ptracer);
}

static bool traces_running_process(const struct ptracer *ptracer)
{
    vector_for_each(group, &ptracer->groups)
        if (ptracer->is_killing || !(*group)->followed->is_held)
            return true;
    return false;
}

/* Counted in naps, as the listeners take as long as they take. */
static void turn_until_untraced(struct ptracer *ptracer)
{
    for (uint64_t naps = 0; traces_running_process(ptracer) && naps < 2 * PATIENCE_NS / NAP_NS;
         naps++) {
        ptracer_turn(ptracer);
        clock_sleep_ns(NAP_NS);
    }
}

void ptracer_kill_all(struct ptracer *ptracer)
{
    ptracer->is_killing = true;
    vector_for_each(group, &ptracer->groups)
        kill((*group)->pid, SIGKILL);
    turn_until_untraced(ptracer);
}

void ptracer_let_all_go(struct ptracer *ptracer)
{
    ptracer->is_leaving = true;
    turn_until_untraced(ptracer);
}

struct ptracer *ptracer_open(struct follower *follower, const struct notifier *notifier)
{
    struct ptracer *ptracer = memory_alloc(sizeof(*ptracer));
    sigset_t none;

    sigemptyset(&none);
    *ptracer =
        (struct ptracer){follower, notifier, signalfd(-1, &none, SFD_CLOEXEC | SFD_NONBLOCK)};
    return ptracer;
}

int ptracer_descriptor(const struct ptracer *ptracer)
{
    return ptracer->signal_fd;
}

uint64_t ptracer_asked_to_end_ns(const struct ptracer *ptracer)
{
    return ptracer->asked_to_end_ns;
}

void ptracer_close(struct ptracer *ptracer)
{
    ptracer_let_all_go(ptracer);
    while (ptracer->groups.count > 0) {
        struct thread_group *group = vector_last(&ptracer->groups);

        if (group->followed->is_held && group->followed->is_command) {
            launch_close(&group->launch);
            group->followed->has_exited = true;
        } else if (group->followed->is_held) {
            ptrace(PTRACE_DETACH, group->pid, NULL, NULL);
        }
        remove_group(ptracer, group);
    }
    set_signal_mask(ptracer);
    table_for_each(entry, &ptracer->tasks)
        free(entry->value);
    table_close(&ptracer->tasks);
    vector_close(&ptracer->groups);
    file_close(&ptracer->signal_fd);
    free(ptracer);
}
