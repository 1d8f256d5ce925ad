/* The tracker for user programs: starts or finds the first process, and runs its family. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "elf/debuginfod.h"
#include "engine/interrupts.h"
#include "heap/trackers/native/family.h"
#include "inject/launch.h"

#define GRACE_NS (5 * NS_PER_SECOND)
#define SIGNAL_TRAVEL_NS (10 * NS_PER_MS) /* to the rest of a process group */
#define GRACE_POLL_NS NS_PER_MS
#define SETTLE_INTERVAL_NS (50 * NS_PER_MS)

enum {
    STATUS_FOR_SIGNALS = 128,
};

static void *family_open(struct host *host, const struct leaks_options *options)
{
    struct family *family = memory_alloc(sizeof(*family));
    struct lineage_observer observer = family_observer(family);
    pthread_mutexattr_t attributes;
    sigset_t wakers;

    family->options = options;
    family->host = host;
    family->notifier = host->notifier;
    sigemptyset(&wakers);
    sigaddset(&wakers, SIGCHLD);
    sigprocmask(SIG_BLOCK, &wakers, NULL);
    host_watch(host, family->child_fd = signalfd(-1, &wakers, SFD_CLOEXEC | SFD_NONBLOCK));
    host_watch(host, family->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    family->follower = (struct follower){observer, family->host->processes, host->notifier};
    family->watcher = (struct watcher){observer, family->host->processes};

    /* This also hands the lock straight to a thread that waits for it. */
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
    pthread_mutex_init(&family->lock, &attributes);
    pthread_mutexattr_destroy(&attributes);
    return family;
}

static void close_sensor(struct family *family)
{
    family_stop_draining(family);
    if (family->sensing)
        family->sensor->close(family->sensing);
    family->sensing = NULL;
}

static bool try_sensor(struct family *family, const struct sensor *sensor, pid_t pid,
                       struct error *error)
{
    close_sensor(family);
    family->sensor = sensor;
    family->sensing = sensor->open(family, error);
    if (!family->sensing)
        return false;
    family_start_draining(family);
    return family_track(family, pid, error);
}

static bool choose_sensor(struct family *family, pid_t pid, struct error *error)
{
    if (!family->options->without_agent) {
        if (try_sensor(family, &agent_sensor, pid, error))
            return true;
        if (error->number == ESRCH || error->number == EBUSY)
            return false;
        if (family->options->sample_bytes)
            return error_prefix(error, "--sample needs the agent, which can't be loaded");
        notice(family->notifier, "using eBPF, which is slower, as the agent can't be loaded: %s",
               error->message);
    }
    return try_sensor(family, &uprobe_sensor, pid, error);
}

/* A report for a program to read must have standard output to itself. */
static bool start_command(struct family *family, struct error *error)
{
    int output = family->options->owns_output ? dup(STDOUT_FILENO) : -1;

    if (output >= 0) {
        fcntl(output, F_SETFD, FD_CLOEXEC);
        dup2(STDERR_FILENO, STDOUT_FILENO);
    }

    bool ok = follower_start(&family->follower, family->options->command, error);

    if (output >= 0) {
        dup2(output, STDOUT_FILENO);
        close(output);
    }
    return ok;
}

static bool family_start(void *self, struct error *error)
{
    struct family *family = self;
    const struct leaks_options *options = family->options;

    if (!allocators_open(&family->allocators, options, error) ||
        (options->command && !start_command(family, error)))
        return false;

    pid_t pid = options->command ? family->follower.first_pid : options->pid;
    struct process *process = processes_get(family->host->processes, pid, error);

    if (!process || !allocators_check(&family->allocators, process, error))
        return false;
    vector_for_each(module, &process->modules)
        elf_prefetch_debug_file((*module)->elf);
    debuginfod_forbid_waiting(family->host);
    if (!choose_sensor(family, pid, error))
        return false;
    if (!options->command)
        watcher_start(&family->watcher, process);
    allocators_warn(&family->allocators, family->notifier);
    return true;
}

static struct family_member *take_loaded(struct family *family)
{
    struct family_member *found = NULL;

    pthread_mutex_lock(&family->lock);
    vector_for_each(member, &family->members)
        if ((*member)->has_loaded && (*member)->is_attached)
            found = *member;
    if (found)
        found->has_loaded = false;
    pthread_mutex_unlock(&family->lock);
    return found;
}

static void refresh_loaded(struct family *family)
{
    struct family_member *member;
    struct error error;

    for (size_t turns = family->members.count; turns-- > 0 && (member = take_loaded(family));) {
        pid_t pid = member->process->pid;

        process_refresh(member->process, &error);
        if (!family->sensor->refresh(family->sensing, member, &error) && error.number != ESRCH)
            notice(family->notifier, "a new library of process %d is not tracked: %s", pid,
                   error.message);
    }
}

static bool family_turn(void *self)
{
    struct family *family = self;
    struct signalfd_siginfo child;

    if (family->options->command && !family->has_released_command)
        follower_release(&family->follower, family->follower.first_pid);
    family->has_released_command = true;
    eventfd_read(family->wake_fd, &(eventfd_t){0});
    while (read(family->child_fd, &child, sizeof(child)) > 0)
        continue;
    if (clock_now_ns() >= family->next_settle_ns) {
        family_settle(family);
        family->next_settle_ns = clock_now_ns() + SETTLE_INTERVAL_NS;
    }
    if (family->options->command)
        follower_pump(&family->follower);
    else
        watcher_pump(&family->watcher);
    refresh_loaded(family);
    family_sweep(family);
    return !follower_is_over(&family->follower) || !watcher_is_over(&family->watcher);
}

static bool has_yet_to_take_signal(const struct process *process)
{
    return process_has_signal(process, "ShdPnd", SIGINT) ||
           process_has_signal(process, "ShdPnd", SIGTERM);
}

/* The follower sees no signal that is still on its way, nor one that a signalfd has taken. */
static bool was_interrupted_too(const struct family *family)
{
    if (!interrupts_are_unattended() && tcgetpgrp(STDERR_FILENO) == getpgrp())
        return true;
    clock_sleep_ns(SIGNAL_TRAVEL_NS);
    vector_for_each(member, &family->members)
        if (has_yet_to_take_signal((*member)->process))
            return true;
    return false;
}

/* Ctrl-C at a terminal reaches the command too, which may have things to save. */
static void let_command_end(struct family *family)
{
    if (family->options->command && interrupts_count() && was_interrupted_too(family))
        family->follower.asked_to_end_ns = clock_now_ns();
    while (family_turn(family) && interrupts_count() == 1 &&
           clock_now_ns() - family->follower.asked_to_end_ns < GRACE_NS)
        clock_sleep_ns(GRACE_POLL_NS);
}

static void detach_all(struct family *family)
{
    follower_kill(&family->follower);
    vector_for_each(member, &family->members)
        family_detach(family, *member, MEMBER_STILL_RUNS);
}

static int family_finish(void *self)
{
    struct family *family = self;

    family->watcher.next_look_ns = 0; /* for the latest forks, which have patches to undo too */
    let_command_end(family);

    int status = family->follower.wait_status;
    bool has_ended = family->follower.first_has_ended;

    detach_all(family);
    if (!has_ended)
        return 0;
    if (!interrupts_explain(status))
        launch_report_death(family->notifier, family->follower.first_pid, status);
    return WIFSIGNALED(status) ? STATUS_FOR_SIGNALS + WTERMSIG(status) : WEXITSTATUS(status);
}

static void count_member(struct family *family, const struct family_member *member,
                         struct snapshot *snapshot)
{
    struct live_heap_owner owner = {member->process->pid, member->stack_base,
                                    family->options->sample_bytes};

    snapshot_name_process(snapshot, owner.pid, member->process->name);
    for (size_t part = 0; part < LIVE_HEAP_PARTS; part++) {
        pthread_mutex_lock(&family->lock);
        live_heap_count(member->live_heap, part, &owner, snapshot);
        pthread_mutex_unlock(&family->lock);
    }
}

static bool family_count(void *self, struct snapshot *snapshot, struct error *error)
{
    struct family *family = self;

    (void)error;
    family_settle(family);
    vector_for_each(member, &family->members)
        count_member(family, *member, snapshot);
    vector_for_each(member, &family->departed)
        count_member(family, *member, snapshot);
    snapshot->tracker_name = family->sensor->name;
    losses_note(&family->losses, snapshot);
    return true;
}

static void family_name_stack(void *self, uint64_t stack, struct stack_frames *out)
{
    struct family *family = self;

    family->sensor->name_stack(family->sensing, stack, out);
}

static void family_close(void *self)
{
    struct family *family = self;

    detach_all(family);
    close_sensor(family);
    family_free_members(&family->members);
    family_free_members(&family->departed);
    family_free_members(&family->discarded);
    follower_close(&family->follower);
    watcher_close(&family->watcher);
    allocators_close(&family->allocators);
    file_close(&family->wake_fd);
    file_close(&family->child_fd);
    pthread_mutex_destroy(&family->lock);
    free(family);
}

const struct tracker native_tracker = {
    .name = "native",
    .open = family_open,
    .start = family_start,
    .turn = family_turn,
    .stop = family_finish,
    .count = family_count,
    .name_stack = family_name_stack,
    .close = family_close,
};
