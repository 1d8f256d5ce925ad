/* See targets.h. */
#include "engine/engine.h"

#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "engine/interrupts.h"
#include "inject/ptracer.h"

#define INTERRUPT_GRACE_NS (5 * NS_PER_SECOND)
#define SIGNAL_TRAVEL_NS (10 * NS_PER_MS) /* to the rest of a process group */

enum {
    TERMINATION_GRACE_MS = 2000,
};

static void on_exited(void *context, struct followed *followed)
{
    struct session *session = context;

    if (!followed->is_target)
        return;
    host_find_target(&session->host, followed->pid)->has_exited = true;
    if (followed->is_command && !session->is_stopping && !interrupts_explain(followed->wait_status))
        launch_report_death(&session->notifier, followed->pid, followed->wait_status);
}

static struct followed *start(struct session *session, const char *line, struct error *error)
{
    struct launch_command command = {.writes_to_stderr = session->settings.owns_output};
    struct followed *target = launch_command_parse(&command, line, error)
                                  ? ptracer_start(session->host.ptracer, &command, error)
                                  : NULL;

    launch_command_close(&command);
    if (target && session->settings.following == FOLLOWING_HELD)
        target->hold_until_ns = HOLD_FOREVER;
    return target;
}

bool targets_open(struct session *session, struct error *error)
{
    struct host *host = &session->host;

    follower_listen(host->follower, &(struct follower_listener){session, .exited = on_exited});
    vector_for_each(pid, &session->settings.pids)
        if (!follower_add_target(host->follower, *pid, error))
            return false;
    vector_for_each(line, &session->settings.commands)
        if (!start(session, *line, error))
            return false;
    vector_for_each(target, &host->follower->targets)
        vector_push_in(host->arena, &host->targets, {(*target)->pid, (*target)->is_command});
    return true;
}

void targets_release(struct session *session)
{
    const struct followed_list *all = &session->host.follower->all;

    for (size_t i = all->count; i-- > 0;)
        if (i < all->count && all->items[i]->is_held)
            ptracer_release(session->host.ptracer, all->items[i]->pid);
}

static bool have_all_exited(const struct session *session)
{
    const struct follower *follower = session->host.follower;

    vector_for_each(target, &follower->targets)
        if (!(*target)->has_exited)
            return false;
    return follower->targets.count > 0 && (session->settings.following == FOLLOWING_TARGETS ||
                                           follower_count_related(follower) == 0);
}

void targets_turn(struct session *session)
{
    ptracer_turn(session->host.ptracer);
    follower_turn(session->host.follower);
    session->is_stopping |= have_all_exited(session);
}

/* The ptracer sees no signal that is still on its way, nor one that a signalfd has taken. */
static bool were_interrupted_too(const struct follower *follower)
{
    if (!interrupts_are_unattended() && tcgetpgrp(STDERR_FILENO) == getpgrp())
        return true;
    clock_sleep_ns(SIGNAL_TRAVEL_NS);
    vector_for_each(followed, &follower->all)
        if ((*followed)->is_related && (*followed)->process &&
            (process_has_signal((*followed)->process, "ShdPnd", SIGINT) ||
             process_has_signal((*followed)->process, "ShdPnd", SIGTERM)))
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
}
