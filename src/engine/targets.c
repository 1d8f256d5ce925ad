/* See targets.h. */
#include "engine/engine.h"

#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/interrupts.h"
#include "inject/ptracer.h"
#include "languages/language.h"
#include "process/programs.h"

#define START_UP_NS NS_PER_SECOND /* in which a program daemonizes, and forks its first workers */
/* Attaching a uprobe can stall forks, and hits elsewhere, so a worker must prove to be lasting. */
#define PROBATION_NS (100 * NS_PER_MS)
#define REMINDER_NS (5 * NS_PER_SECOND)
#define HOLD_WHILE_IT_RUNS (HOLD_FOREVER - 1) /* and not at its exit */

#define INTERRUPT_GRACE_NS (5 * NS_PER_SECOND)
#define SIGNAL_TRAVEL_NS (10 * NS_PER_MS) /* to the rest of a process group */

enum {
    TERMINATION_GRACE_MS = 2000,
    AWAIT_NAP_MS = 10,
};

static bool means_workers(const struct session *session)
{
    return session->settings.following == FOLLOWING_WORKERS;
}

static bool is_fast(const struct session *session)
{
    return options_given(&session->options, "fastprobes") != NULL;
}

static bool is_machine_wide(const struct session *session)
{
    return session->host.follower->scope & FOLLOW_MACHINE;
}

/* A runtime with a provider takes care of its own forks, and an agent must be able to stop it. */
static bool may_start_workers(const struct process *process)
{
    for_each_language(language)
        if (language != &native_language && language->provider && language->recognize(process))
            return false;
    return program_calls(process, "fork") || program_calls(process, "daemon") ||
           program_calls(process, "exec[lv]*");
}

static uint64_t hold_for_workers(const struct session *session, const struct followed *followed)
{
    if (followed->is_worker && followed->is_launcher)
        return HOLD_WHILE_IT_RUNS;
    if (followed->is_worker && !is_fast(session) && may_start_workers(followed->process))
        return clock_now_ns() + START_UP_NS;
    return 0;
}

/* An exec by the first thread keeps its probes, and needs no hold. */
static uint64_t hold_for_script(const struct session *session, const struct followed *followed)
{
    if (!followed->is_target || !followed->is_launcher)
        return 0;
    if (session->awaited.count > 0)
        return HOLD_WHILE_IT_RUNS;
    if (followed->watches_modules && !is_fast(session) &&
        program_calls(followed->process, "pthread_create"))
        return clock_now_ns() + START_UP_NS;
    return 0;
}

/* Tracing changes a program, so only what is likely to start another that gets probes is traced. */
static void plan_hold(const struct session *session, struct followed *followed)
{
    if (session->settings.following == FOLLOWING_HELD)
        followed->hold_until_ns = HOLD_FOREVER;
    else if (followed->is_traced)
        followed->hold_until_ns =
            (means_workers(session) ? hold_for_workers : hold_for_script)(session, followed);
}

static struct stand_in *find_stand_in(struct session *session, const struct followed *followed)
{
    vector_for_each(stand_in, &session->targets.stand_ins)
        if (stand_in->followed == followed)
            return stand_in;
    return NULL;
}

static void add_stand_in(struct session *session, struct followed *followed)
{
    bool is_late = (session->has_started || session->selected.has_waited) &&
                   (!followed->is_traced || followed->is_heir);
    uint64_t due_ns = is_late && !followed->is_heir ? clock_now_ns() + PROBATION_NS : 0;
    bool may_take_agent = !followed->is_fork && !is_late && !session->host.selection;

    vector_push(&session->targets.stand_ins,
                {followed, due_ns, true, is_late, may_take_agent, .runtime_check_ns = 1});
    session->targets.has_new_code |= due_ns == 0;
}

static void admit_stand_ins(struct session *session)
{
    vector_for_each(stand_in, &session->targets.stand_ins) {
        if (stand_in->due_ns &&
            (stand_in->followed->is_heir || clock_now_ns() >= stand_in->due_ns)) {
            stand_in->due_ns = 0;
            stand_in->has_new_code = session->targets.has_new_code = true;
        }
    }
}

/* Those of other providers cover its forks. */
static bool has_had_probes_of_one_process(const struct session *session)
{
    vector_for_each(probe, &session->enabled)
        if ((*probe)->pid && (*probe)->provider->forget)
            return true;
    return false;
}

static bool has_probes_of_one_process(const struct session *session)
{
    return has_had_probes_of_one_process(session) || session->awaited.count > 0;
}

static void remove_stand_in(struct session *session, struct stand_in *stand_in)
{
    *stand_in = session->targets.stand_ins.items[--session->targets.stand_ins.count];
}

static void on_new_worker(struct session *session, struct followed *followed)
{
    session->targets.worker_count++;
    if (!means_workers(session) && !(followed->is_heir && !session->host.selection))
        return;
    if (!means_workers(session) || !is_fast(session) || !session->has_started)
        add_stand_in(session, followed);
    else if (session->host.selection)
        selected_note_refusal(session, followed->pid,
                              "fast probes are made only at the start; without --fast or "
                              "fastprobes it would be traced");
    else
        session->targets.unpatched_count++;
}

/* A process that is traced goes on when the listeners return. */
static void attach_if_held(struct session *session, const struct followed *followed)
{
    if (followed->is_traced && session->targets.has_new_code && !session->is_stopping)
        session_refresh(session);
}

static void on_forked(void *context, const struct followed *parent, struct followed *child)
{
    (void)parent;
    if (child->is_worker)
        on_new_worker(context, child);
    attach_if_held(context, child);
}

/*
 * Uprobes outlast an exec, unless the thread that they were attached through has gone. But the
 * ptracer needs the loader and the entry point for breakpoints of its own.
 */
static void on_replaced(void *context, struct followed *followed)
{
    struct session *session = context;
    struct stand_in *stand_in = find_stand_in(session, followed);

    if (stand_in)
        remove_stand_in(session, stand_in);
    if (!stand_in && !followed->is_traced && !followed->has_lost_first_thread)
        return;
    session->targets.late_count += !stand_in && !followed->is_traced && followed->watches_modules;
    attach_forget(session, followed->process, true);
}

static void on_remapped(void *context, struct followed *followed)
{
    attach_drop_overwritten(context, followed->process);
    struct session *session = context;
    struct stand_in *stand_in = find_stand_in(session, followed);

    if (stand_in) {
        stand_in->has_new_code = true;
        stand_in->runtime_check_ns = 1;
    }
    if (followed->watches_modules && (followed->is_related || !is_machine_wide(session)))
        stacks_follow(session->host.stacks, followed->process);
    session->targets.has_new_code |=
        followed->watches_modules || followed->is_target || (stand_in && !stand_in->due_ns);
}

static void on_executed(void *context, struct followed *followed, const struct error *failure)
{
    struct session *session = context;
    struct targets *targets = &session->targets;

    followed->watches_modules |= session->host.selection && followed->is_worker;
    if (followed->is_worker && !followed->is_target)
        on_new_worker(session, followed);
    targets->late_count += failure && followed->is_target && session->has_started;
    targets->has_new_code |= is_machine_wide(session);
    on_remapped(session, followed);
    attach_if_held(session, followed);
    plan_hold(session, followed);
    if (targets->is_awaiting && followed->is_held && followed->is_worker) {
        followed->stays_held = true;
        vector_push(&targets->arrivals, followed->pid);
    }
}

static void follow_daemon(struct session *session, const struct followed *former)
{
    notice(&session->notifier,
           "pid %d has become a daemon, pid %d, which gets its probes; $target is still %d",
           former->pid, former->heir->pid, session->host.targets.items[0].pid);
    session->targets.worker_count = 0;
    add_stand_in(session, former->heir);
}

static void on_exited(void *context, struct followed *followed)
{
    struct session *session = context;
    struct stand_in *stand_in = find_stand_in(session, followed);
    bool was_first_target = followed->is_target && followed->pid == session->decoder.target;
    struct stand_in *heir = find_stand_in(session, followed->heir);

    if (stand_in && heir && session->host.selection) {
        heir->agent_pid = stand_in->agent_pid;
        heir->may_take_agent = stand_in->may_take_agent;
        followed->heir->watches_modules = true;
    }
    if (stand_in) {
        bool was_missed = stand_in->due_ns && has_probes_of_one_process(session);

        session->targets.late_count += was_missed;
        if (was_missed && session->host.selection)
            selected_note_untraced(session, stand_in);
        remove_stand_in(session, stand_in);
        attach_forget(session, followed->process, false);
    }
    if (followed->is_target)
        host_find_target(&session->host, followed->pid)->has_exited = true;
    if (session->is_stopping)
        return;
    if (followed->is_command && !interrupts_explain(followed->wait_status))
        launch_report_death(&session->notifier, followed->pid, followed->wait_status);
    if (session->settings.following == FOLLOWING_TARGETS && followed->heir &&
        (stand_in || was_first_target))
        follow_daemon(session, followed);
}

static struct followed *start(struct session *session, const char *line, struct error *error)
{
    struct launch_command command = {.writes_to_stderr = session->settings.owns_output};
    struct followed *target = launch_command_parse(&command, line, error)
                                  ? ptracer_start(session->host.ptracer, &command, error)
                                  : NULL;

    launch_command_close(&command);
    if (target)
        plan_hold(session, target);
    return target;
}

bool targets_open(struct session *session, struct error *error)
{
    struct host *host = &session->host;

    follower_listen(host->follower,
                    &(struct follower_listener){session, true, on_forked, on_replaced, on_executed,
                                                on_remapped, .exited = on_exited});
    vector_for_each(pid, &session->settings.pids)
        if (!follower_add_target(host->follower, *pid, error))
            return false;
    vector_for_each(line, &session->settings.commands)
        if (!start(session, *line, error))
            return false;
    vector_for_each(target, &host->follower->targets)
        vector_push_in(host->arena, &host->targets, {(*target)->pid, (*target)->is_command});
    if (host->selection && !selected_open(session, error))
        return false;
    if (means_workers(session))
        follower_widen(host->follower, FOLLOW_WORKERS);
    return true;
}

/* Whether some probe is, or may come to be, in a target alone. */
static bool probes_target(struct session *session)
{
    vector_for_each(probe, &session->enabled)
        if (host_find_target(&session->host, (*probe)->pid))
            return true;
    return session->awaited.count > 0 && session->host.targets.count > 0;
}

void targets_start(struct session *session)
{
    if (session->settings.following == FOLLOWING_TARGETS && probes_target(session))
        follower_widen(session->host.follower, FOLLOW_WORKERS);
    session->targets.has_new_code = false;
}

static void release(struct session *session, struct followed *followed)
{
    plan_hold(session, followed);
    ptracer_release(session->host.ptracer, followed->pid);
}

void targets_release(struct session *session)
{
    const struct followed_list *all = &session->host.follower->all;

    for (size_t i = all->count; i-- > 0;)
        if (i < all->count && all->items[i]->is_held)
            release(session, all->items[i]);
}

static bool is_waited_for(struct session *session, const struct followed *followed)
{
    if (session->settings.following == FOLLOWING_TARGETS)
        return find_stand_in(session, followed) != NULL;
    return means_workers(session) ? followed->is_worker : followed->is_related;
}

static bool have_all_exited(struct session *session)
{
    const struct follower *follower = session->host.follower;

    vector_for_each(target, &follower->targets)
        if (!(*target)->has_exited)
            return false;
    vector_for_each(followed, &follower->all)
        if (is_waited_for(session, *followed))
            return false;
    return follower->targets.count > 0;
}

/* Somebody may be wondering why the run goes on. */
static void tell_of_orphans(struct session *session)
{
    const struct followed_list *targets = &session->host.follower->targets;
    enum session_following following = session->settings.following;

    if (session->targets.has_told_of_orphans || session->is_stopping || targets->count != 1 ||
        !targets->items[0]->has_exited || following == FOLLOWING_TARGETS ||
        following == FOLLOWING_HELD)
        return;
    /* A child's exit may be heard of after that of a parent which has waited for it. */
    vector_for_each(followed, &session->host.follower->all)
        session->targets.has_told_of_orphans |= is_waited_for(session, *followed) &&
                                                (*followed)->process &&
                                                process_is_alive((*followed)->process);
    if (session->targets.has_told_of_orphans)
        notice(&session->notifier, "pid %d has exited; following what it left running. Ctrl-C ends",
               targets->items[0]->pid);
}

void targets_turn(struct session *session)
{
    ptracer_turn(session->host.ptracer);
    follower_turn(session->host.follower);
    admit_stand_ins(session);
    if (session->host.selection)
        selected_turn(session);
    session->is_stopping |= have_all_exited(session);
    tell_of_orphans(session);
}

static struct followed *next_arrival(struct session *session)
{
    struct followed *followed = NULL;

    while (!followed && session->targets.arrivals.count > 0)
        followed =
            follower_find(session->host.follower,
                          session->targets.arrivals.items[--session->targets.arrivals.count]);
    return followed;
}

struct process *session_await_program(struct session *session, const char *reminder)
{
    struct targets *targets = &session->targets;
    struct followed *arrival = follower_find(session->host.follower, targets->last_arrival);
    struct pollfd traced = {ptracer_descriptor(session->host.ptracer), POLLIN};

    if (!targets->await_began_ns) {
        targets->await_began_ns = clock_now_ns();
        targets_release(session);
    } else if (arrival) {
        release(session, arrival);
    }
    targets->is_awaiting = true;
    while (!(arrival = next_arrival(session)) && !session->is_stopping && !interrupts_count()) {
        uint64_t waited_ns = clock_now_ns() - targets->await_began_ns;

        if (waited_ns > REMINDER_NS && !targets->has_reminded)
            notice(&session->notifier, "%s", reminder);
        targets->has_reminded = waited_ns > REMINDER_NS;
        poll(&traced, 1, AWAIT_NAP_MS);
        targets_turn(session);
        session->is_stopping |= waited_ns > (session->settings.duration_ns ?: UINT64_MAX);
    }
    targets->is_awaiting = false;
    targets->last_arrival = arrival ? arrival->pid : 0;
    return arrival ? arrival->process : NULL;
}

size_t targets_late_count(const struct session *session)
{
    bool counts_untold = means_workers(session) && has_had_probes_of_one_process(session);

    return session->targets.late_count + (counts_untold ? session->host.follower->untold_count : 0);
}

void targets_report(struct session *session)
{
    const struct targets *targets = &session->targets;
    size_t untold = has_probes_of_one_process(session) ? session->host.follower->untold_count : 0;
    size_t late = targets->late_count + (means_workers(session) ? untold : 0);

    if (late > 0)
        notice(&session->notifier,
               "%zu process%s ran before %s probes were ready, so the first calls may have been "
               "missed",
               late, late == 1 ? "" : "es", late == 1 ? "its" : "their");
    if (session->selected.refused_count > 0)
        notice(&session->notifier, "%zu of the selected processes could not be traced",
               session->selected.refused_count);
    if (targets->unpatched_count > 0)
        notice(&session->notifier,
               "workers that began during the run were not timed; without --fast they would be");
    if (session->settings.following == FOLLOWING_TARGETS && targets->worker_count + untold > 0 &&
        !session->consumer.has_heard_process && session->aggregator.entry_count == 0 &&
        has_probes_of_one_process(session))
        notice(&session->notifier,
               "nothing was recorded in pid %d, which had workers or children. $target means that "
               "one process: give -p a worker's pid, or use sonde latency, which takes them in",
               session->host.targets.items[0].pid);
}

/* In this order, as a signal is blocked again by the time that sigwait has taken it. */
static bool may_have_taken_unseen(const struct process *process, int number)
{
    return process_has_signal(process, "ShdPnd", number) ||
           process_has_signal(process, "SigBlk", number);
}

/* The ptracer sees no signal that is on its way, nor one that sigwait or a signalfd has taken. */
static bool were_interrupted_too(const struct follower *follower)
{
    if (!interrupts_are_unattended() && tcgetpgrp(STDERR_FILENO) == getpgrp())
        return true;
    clock_sleep_ns(SIGNAL_TRAVEL_NS);
    vector_for_each(followed, &follower->all)
        if ((*followed)->is_related && (*followed)->process &&
            (may_have_taken_unseen((*followed)->process, SIGINT) ||
             may_have_taken_unseen((*followed)->process, SIGTERM)))
            return true;
    return false;
}

bool targets_need_time(struct session *session)
{
    if (session->settings.following != FOLLOWING_HELD || session->settings.commands.count == 0 ||
        interrupts_count() != 1 || have_all_exited(session))
        return false;
    if (!session->has_seen_interrupt) {
        session->has_seen_interrupt = true;
        if (were_interrupted_too(session->host.follower))
            session->grace_start_ns = clock_now_ns();
        return true; /* for the ptracer to see the signals that have come */
    }

    uint64_t asked_ns =
        MAX(session->grace_start_ns, ptracer_asked_to_end_ns(session->host.ptracer));

    return asked_ns && clock_now_ns() - asked_ns < INTERRUPT_GRACE_NS;
}

static void send_signal(const struct followed *command, int number)
{
    syscall(SYS_pidfd_send_signal, command->pidfd, number, NULL, 0);
}

/* One that a script has stopped is left for the debugger that the script wanted. */
static void end_command(const struct followed *command)
{
    siginfo_t info = {0};

    if (waitid(P_PIDFD, command->pidfd, &info, WSTOPPED | WNOWAIT | WNOHANG) == 0 && info.si_pid)
        return;
    send_signal(command, SIGTERM);
    if (poll(&(struct pollfd){command->pidfd, POLLIN}, 1, TERMINATION_GRACE_MS) <= 0)
        send_signal(command, SIGKILL);
    waitid(P_PIDFD, command->pidfd, &info, WEXITED);
}

void targets_close(struct session *session)
{
    struct follower *follower = session->host.follower;

    follower->listeners.count = 0; /* they may have been freed */
    ptracer_close(session->host.ptracer);
    vector_for_each(target, &follower->targets)
        if ((*target)->is_command)
            end_command(*target);
    follower_close(follower);
    selector_close(&session->selected.selector);
    vector_close(&session->targets.stand_ins);
    vector_close(&session->targets.arrivals);
}
