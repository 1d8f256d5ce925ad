/* See targets.h. */
#include "engine/engine.h"

#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "engine/interrupts.h"
#include "inject/ptracer.h"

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
    struct launch_command command = {0};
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
