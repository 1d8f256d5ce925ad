/* Targets are known by pidfd. A child is reaped only at the close, so its pid stays its own. */
#include "engine/targets.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "engine/interrupts.h"
#include "inject/launch.h"
#include "process/process.h"

enum {
    TERMINATION_GRACE_MS = 2000,
};

static bool add(struct targets *targets, pid_t pid, struct launch *launch, struct error *error)
{
    struct host *host = targets->host;
    int fd = (int)syscall(SYS_pidfd_open, pid, 0);

    if (fd < 0) {
        bool is_thread = errno == EINVAL || errno == ENOENT;

        error_set_errno(error, "failed to grab pid %d", pid);
        if (is_thread)
            error_fix(error, "If it is a thread, give its process: Tgid in /proc/%d/status.", pid);
        return false;
    }
    vector_push(&targets->descriptors, fd);
    vector_push(&host->targets, (struct host_target){pid, launch, .is_held = launch != NULL});
    return processes_get(host->processes, pid, error) != NULL;
}

static bool start(struct targets *targets, const struct session_settings *settings,
                  const char *line, struct error *error)
{
    struct launch *launch = ARENA_NEW(targets->host->arena, struct launch);
    struct launch_command command = {0};
    bool started = launch_command_parse(&command, line, error) &&
                   (!settings->prepare_command ||
                    settings->prepare_command(settings->context, &command, error)) &&
                   launch_start(launch, &command, error) &&
                   add(targets, launch->pid, launch, error);

    launch_command_close(&command);
    if (!started && !host_find_target(targets->host, launch->pid))
        launch_close(launch);
    return started;
}

bool targets_open(struct targets *targets, struct host *host,
                  const struct session_settings *settings, struct error *error)
{
    targets->host = host;
    vector_for_each(pid, &settings->pids)
        if (!host_find_target(host, *pid) && !add(targets, *pid, NULL, error))
            return false;
    vector_for_each(line, &settings->commands)
        if (!start(targets, settings, *line, error))
            return false;
    return true;
}

void targets_release(struct targets *targets)
{
    vector_for_each(target, &targets->host->targets) {
        if (target->is_held)
            launch_release(target->launch);
        target->is_held = false;
    }
}

static bool wait_for_exit(int fd, int timeout_ms)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms) > 0;
}

static int wait_status_of(pid_t child)
{
    siginfo_t info = {0};

    waitid(P_PID, child, &info, WEXITED | WNOWAIT | WNOHANG);
    if (info.si_code == CLD_EXITED)
        return W_EXITCODE(info.si_status, 0);
    return info.si_status | (info.si_code == CLD_DUMPED ? WCOREFLAG : 0);
}

const struct host_target *targets_next_exit(struct targets *targets)
{
    for (size_t i = 0; i < targets->descriptors.count; i++) {
        struct host_target *target = &targets->host->targets.items[i];

        if (target->has_exited || !wait_for_exit(targets->descriptors.items[i], 0))
            continue;
        target->has_exited = true;
        if (target->launch)
            target->wait_status = wait_status_of(target->pid);
        if (!interrupts_explain(target->wait_status))
            launch_report_death(targets->host->notifier, target->pid, target->wait_status);
        return target;
    }
    return NULL;
}

bool targets_have_all_exited(const struct targets *targets)
{
    vector_for_each(target, &targets->host->targets)
        if (!target->has_exited)
            return false;
    return targets->host->targets.count > 0;
}

static void send_signal(int fd, int number)
{
    syscall(SYS_pidfd_send_signal, fd, number, NULL, 0);
}

/* A child that a script has stopped is left for the debugger that the script wanted. */
static void end_child(const struct host_target *target, int fd)
{
    siginfo_t stop = {0};

    if (target->is_held) {
        launch_close(target->launch);
        return;
    }
    if (waitid(P_PID, target->pid, &stop, WSTOPPED | WNOWAIT | WNOHANG) == 0 && stop.si_pid)
        return;
    send_signal(fd, SIGTERM);
    if (!wait_for_exit(fd, TERMINATION_GRACE_MS))
        send_signal(fd, SIGKILL);
    waitpid(target->pid, NULL, 0);
}

void targets_close(struct targets *targets)
{
    for (size_t i = 0; i < targets->descriptors.count; i++) {
        if (targets->host->targets.items[i].launch)
            end_child(&targets->host->targets.items[i], targets->descriptors.items[i]);
        file_close(&targets->descriptors.items[i]);
    }
    vector_close(&targets->descriptors);
    if (targets->host)
        vector_close(&targets->host->targets);
}
