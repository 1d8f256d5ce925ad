/* The ptrace loop behind follower.h. */
#include "heap/follower.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "arch/thread_state.h"
#include "base/clock.h"
#include "base/memory.h"
#include "heap/tracers.h"
#include "inject/job_control.h"
#include "inject/launch.h"
#include "inject/stopped.h"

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
    size_t live_tasks;
    struct last_threads last;
    uint64_t ending_since_ns;
    bool can_trace;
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

static struct task *task_of(struct follower *follower, pid_t tid)
{
    void **slot = table_put(&follower->tasks, &tid, sizeof(tid));

    if (!*slot) {
        *slot = memory_alloc(sizeof(struct task));
        ((struct task *)*slot)->tid = tid;
    }
    return *slot;
}

static void join(struct follower *follower, struct task *task, struct thread_group *group)
{
    if (!group) {
        group = memory_alloc(sizeof(*group));
        group->pid = task->tid;
        vector_push(&follower->groups, group);
    }
    task->group = group;
    group->live_tasks++;
    if (follower->is_killing)
        kill(group->pid, SIGKILL);
}

static void resume(struct task *task, int signal_number)
{
    enum __ptrace_request request = task->watched_stops ? PTRACE_SYSCALL : PTRACE_CONT;

    task->is_held = task->is_listening = false;
    task->is_detached = task->group && task->group->is_let_go;
    ptrace(task->is_detached ? PTRACE_DETACH : request, task->tid, NULL, (long)signal_number);
}

static void let_go(struct follower *follower, struct thread_group *group)
{
    if (group->is_let_go)
        return;
    group->is_let_go = true;
    if (group->pid == follower->first_pid)
        notice(follower->notifier,
               "process %d is left to another tracer, so its children are not followed, and sonde "
               "can't tell which blocks were lost",
               group->pid);
    table_for_each(entry, &follower->tasks) {
        const struct task *task = entry->value;

        if (task->group == group && !task->is_held)
            ptrace(PTRACE_INTERRUPT, task->tid, NULL, NULL);
    }
}

/* At the start of a program, where its one thread is held. */
static void examine_program(struct follower *follower, struct thread_group *group)
{
    struct error ignored;
    struct process *process = processes_get(follower->processes, group->pid, &ignored);

    if (!process || !process_refresh(process, &ignored))
        return;
    group->can_trace = tracers_can_trace(process);
    if (tracers_will_trace_itself(process))
        let_go(follower, group);
}

/* The task's process, if the task is at the end of a system call that a stop may have cut short. */
static struct process *process_in_call(struct follower *follower, const struct task *task)
{
    struct thread_registers registers;
    struct system_call call;
    int64_t result;
    struct error ignored;

    if (!task->group || !thread_get_registers(task->tid, &registers) ||
        !thread_get_ended_call(&registers, &call, &result) ||
        (result <= 0 && result != -EINTR && call.number != SYS_io_uring_enter))
        return NULL;
    return processes_get(follower->processes, task->group->pid, &ignored);
}

static void hide_interruption(struct follower *follower, const struct task *task)
{
    struct process *process = process_in_call(follower, task);

    if (process)
        stopped_hide_stop(process, task->tid);
}

static void on_system_call(struct follower *follower, struct task *task)
{
    pid_t tid = tracers_wanted_thread(task->tid);
    const struct task *wanted = table_get(&follower->tasks, &tid, sizeof(tid));

    /* This stop takes the place of an interruption. */
    if (task->group && (task->group->is_let_go || task->group->pid == follower->pid_to_hold))
        hide_interruption(follower, task);
    task->watched_stops -= task->watched_stops > 0;
    if (wanted && wanted->group)
        let_go(follower, wanted->group);
    if (wanted && wanted->group && wanted->group != task->group)
        task->wanted_tid = tid;
    else
        resume(task, 0);
}

/* Only a traced thread is woken by a signal that it ignores. */
static void pass_signal(struct follower *follower, struct task *task, int number)
{
    bool is_quiet =
        number == SIGCHLD || number == SIGWINCH || number == SIGURG || number == SIGCONT;
    struct process *process = process_in_call(follower, task);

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

static void mark_exited(struct task *task)
{
    if (task->group && !task->has_exited)
        task->group->live_tasks--;
    task->has_exited = true;
}

static void end_group(struct follower *follower, struct thread_group *group)
{
    follower->observer.ended(follower->observer.context, group->pid);
    table_for_each(entry, &follower->tasks) {
        struct task *task = entry->value;

        if (task->group == group)
            task->group = NULL;
    }
    vector_remove(&follower->groups, group);
    vector_close(&group->last);
    free(group);
}

static void on_death(struct follower *follower, pid_t tid, int wait_status)
{
    struct task *task = table_remove(&follower->tasks, &tid, sizeof(tid));

    if (tid == follower->first_pid && !follower->first_has_ended) {
        follower->first_has_ended = true;
        follower->wait_status = wait_status;
    }
    if (!task)
        return;
    mark_exited(task);
    if (task->group && task->group->pid == tid)
        end_group(follower, task->group);
    free(task);
}

/* The new task's own first stop may come before this one or after it. */
static void on_new_task(struct follower *follower, struct task *parent, int event)
{
    pid_t tid = event_message(parent);
    pid_t pid = parent->group->pid;

    if (tid <= 0)
        return;

    struct task *child = task_of(follower, tid);
    bool is_thread = event == PTRACE_EVENT_CLONE && syscall(SYS_tgkill, pid, tid, 0) == 0;

    join(follower, child, is_thread ? parent->group : NULL);
    child->group->can_trace = parent->group->can_trace;
    if (!is_thread && parent->group->can_trace)
        parent->watched_stops = child->watched_stops = WATCHED_STOPS;
    if (!is_thread && event != PTRACE_EVENT_VFORK)
        follower->observer.forked(follower->observer.context, pid, tid);
    if (child->is_held && follower->pid_to_hold != child->group->pid)
        resume(child, 0);
}

/* Whichever thread called exec now has the process's id, and the others have gone. */
static void on_exec(struct follower *follower, struct task *task)
{
    pid_t former_tid = event_message(task);
    struct launch launch = {.pid = task->tid};
    struct error error;

    if (former_tid != task->tid)
        free(table_remove(&follower->tasks, &former_tid, sizeof(former_tid)));
    task->has_exited = false;
    task->watched_stops = 0;
    task->group->live_tasks = 1;
    task->group->last.count = 0;

    pid_t pid = task->tid;

    follower->observer.replaced(follower->observer.context, pid);

    bool is_held = launch_hold_after_exec(&launch, OPTIONS, &error);

    if (launch.pid != 0)
        follower->observer.executed(follower->observer.context, pid, is_held ? NULL : &error);
    if (launch.pid == 0) {
        on_death(follower, pid, launch.wait_status);
        return;
    }
    task->is_held = true;
    examine_program(follower, task->group);
    resume(task, 0);
}

/* One thread of a process that is ending stays here. Others may be making way for an exec. */
static void on_exit_stop(struct task *task)
{
    struct thread_group *group = task->group;
    struct thread_registers registers;
    bool ends_process = WIFSIGNALED(event_message(task));

    mark_exited(task);
    if (thread_get_registers(task->tid, &registers)) {
        long call = thread_system_call_number(&registers);

        ends_process |= call == SYS_exit_group;
        if (call != SYS_exit)
            vector_push(&group->last, registers);
    }
    if (ends_process && !group->last.held_tid) {
        group->last.held_tid = task->tid;
        group->ending_since_ns = clock_now_ns();
    } else {
        resume(task, 0);
    }
}

static void on_event(struct follower *follower, struct task *task, int event, int signal_number)
{
    if (event == PTRACE_EVENT_STOP && signal_number != SIGTRAP) {
        task->is_listening = true;
        if (task->group && task->group->is_let_go)
            resume(task, 0);
        else
            ptrace(PTRACE_LISTEN, task->tid, NULL, NULL);
    } else if (event == PTRACE_EVENT_STOP) {
        hide_interruption(follower, task);
        task->is_held = true;
        if (task->group && task->group->pid != follower->pid_to_hold)
            resume(task, 0);
    } else if (!task->group) {
        resume(task, 0);
    } else if (event == PTRACE_EVENT_EXEC) {
        on_exec(follower, task);
    } else if (event == PTRACE_EVENT_EXIT) {
        on_exit_stop(task);
    } else {
        on_new_task(follower, task, event);
        resume(task, 0);
    }
}

static bool take_one_stop(struct follower *follower)
{
    siginfo_t report = {0};
    int status;

    if (waitid(P_ALL, 0, &report, WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL) != 0 ||
        report.si_pid == 0)
        return false;

    if (report.si_code == CLD_TRAPPED &&
        (report.si_status == SIGINT || report.si_status == SIGTERM))
        follower->asked_to_end_ns = clock_now_ns();

    /* A signal whose stop is not collected is still delivered if sonde dies now. */
    if (report.si_code == CLD_TRAPPED && report.si_status >> 8 == 0 &&
        report.si_status != SYSTEM_CALL_STOP) {
        pass_signal(follower, task_of(follower, report.si_pid), report.si_status);
        return true;
    }
    if (waitpid(report.si_pid, &status, WNOHANG | WUNTRACED | __WALL) <= 0)
        return false;
    if (!WIFSTOPPED(status))
        on_death(follower, report.si_pid, status);
    else if (WSTOPSIG(status) == SYSTEM_CALL_STOP)
        on_system_call(follower, task_of(follower, report.si_pid));
    else if (status >> 16)
        on_event(follower, task_of(follower, report.si_pid), status >> 16, WSTOPSIG(status));
    return true;
}

/* No more is heard of a process that has been let go, but for the end of sonde's own child. */
static void forget_detached(struct follower *follower, struct thread_group *group)
{
    VECTOR(pid_t) tids = {0};
    bool is_detached = true;
    pid_t pid = group->pid;
    struct error reason;

    table_for_each(entry, &follower->tasks) {
        const struct task *task = entry->value;

        if (task->group == group && task->tid != follower->first_pid)
            vector_push(&tids, task->tid);
        is_detached &= task->group != group || task->is_detached || task->has_exited;
    }
    for (size_t i = 0; is_detached && i < tids.count; i++)
        free(table_remove(&follower->tasks, &tids.items[i], sizeof(pid_t)));
    vector_close(&tids);
    if (!is_detached || pid == follower->first_pid)
        return;
    error_set(&reason, "it is left to another tracer");
    follower->observer.replaced(follower->observer.context, pid);
    follower->observer.executed(follower->observer.context, pid, &reason);
    end_group(follower, group);
}

static void settle_tasks(struct follower *follower)
{
    bool has_running_task = false;
    bool has_stopped_task = false;

    for (size_t i = follower->groups.count; i-- > 0;)
        if (follower->groups.items[i]->is_let_go)
            forget_detached(follower, follower->groups.items[i]);
    table_for_each(entry, &follower->tasks) {
        struct task *task = entry->value;

        if (task->wanted_tid) {
            const struct task *wanted =
                table_get(&follower->tasks, &task->wanted_tid, sizeof(pid_t));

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
}

void follower_pump(struct follower *follower)
{
    size_t stops = 0;

    while (take_one_stop(follower)) {
        if (++stops == MAX_STOPS_IN_A_TURN) {
            raise(SIGCHLD);
            break;
        }
    }
    vector_for_each(item, &follower->groups) {
        struct thread_group *group = *item;

        if (!group->last.held_tid ||
            (group->live_tasks > 0 && clock_now_ns() - group->ending_since_ns < PATIENCE_NS))
            continue;
        follower->observer.ending(follower->observer.context, group->pid, &group->last);
        resume(task_of(follower, group->last.held_tid), 0);
        group->last.held_tid = 0;
    }
    settle_tasks(follower);
}

bool follower_start(struct follower *follower, const char *command, struct error *error)
{
    struct launch_command words = {0};
    struct launch launch = {0};
    sigset_t earlier;

    job_control_block(&earlier);

    bool ok = launch_command_parse(&words, command, error) && launch_start(&launch, &words, error);

    launch_command_close(&words);
    if (ok && ptrace(PTRACE_SETOPTIONS, launch.pid, NULL, (long)OPTIONS) != 0)
        ok = error_set_errno(error, "can't follow the command's children");
    if (!ok) {
        launch_close(&launch);
        return false;
    }

    struct task *task = task_of(follower, launch.pid);

    follower->first_pid = launch.pid;
    task->is_held = true;
    join(follower, task, NULL);
    examine_program(follower, task->group);
    return true;
}

static bool belongs_to(const struct task *task, pid_t pid)
{
    return task->group && task->group->pid == pid && !task->has_exited && !task->is_detached;
}

bool follower_hold(struct follower *follower, pid_t pid, struct error *error)
{
    follower->pid_to_hold = pid;
    for (uint64_t start_ns = clock_now_ns(); clock_now_ns() - start_ns < PATIENCE_NS;) {
        bool all_are_held = true;

        /* Any other stop cancels an interruption, so it is asked for again and again. */
        table_for_each(entry, &follower->tasks) {
            const struct task *task = entry->value;

            if (belongs_to(task, pid) && !task->is_held) {
                ptrace(PTRACE_INTERRUPT, task->tid, NULL, NULL);
                all_are_held = false;
            }
        }
        if (all_are_held)
            return true;
        clock_sleep_ns(NAP_NS);
        follower_pump(follower);
    }
    return error_set(error, "the threads of process %d did not stop", pid);
}

void follower_release(struct follower *follower, pid_t pid)
{
    follower->pid_to_hold = 0;
    table_for_each(entry, &follower->tasks) {
        struct task *task = entry->value;

        if (belongs_to(task, pid) && task->is_held)
            resume(task, 0);
    }
}

void follower_kill(struct follower *follower)
{
    follower->is_killing = true;
    vector_for_each(group, &follower->groups)
        kill((*group)->pid, SIGKILL);

    /* Counted in naps, as the scans in between take as long as they take. */
    for (uint64_t naps = 0; !follower_is_over(follower) && naps < 2 * PATIENCE_NS / NAP_NS;
         naps++) {
        follower_pump(follower);
        clock_sleep_ns(NAP_NS);
    }
}

void follower_close(struct follower *follower)
{
    table_for_each(entry, &follower->tasks)
        free(entry->value);
    vector_for_each(group, &follower->groups) {
        vector_close(&(*group)->last);
        free(*group);
    }
    table_close(&follower->tasks);
    vector_close(&follower->groups);
}
