/*
 * A task event says where to look, and /proc says what is there. A process is looked at often just
 * after a change, when more are likely, and ever less often from then on.
 */
#include "process/follower.h"

#include <errno.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/procfs.h"
#include "process/children.h"
#include "process/programs.h"

#define SHORTEST_REST_NS NS_PER_MS
#define POLLING_REST_NS (50 * NS_PER_MS) /* where nothing tells of a fork or an exec */
#define USUAL_REST_NS (500 * NS_PER_MS)
#define SECOND_LOOK_NS (20 * NS_PER_MS) /* after an exec, which is told before it has arguments */
#define LONGEST_REST_NS (5 * NS_PER_SECOND)

enum {
    REST_PER_LOOK = 200, /* times what looking took, which grows with processes and threads */
    SETSID_PATIENCE_MS = 100,
    NEW_IMAGE = 1, /* an exec is under way */
};

#define TELL(follower, about, event, ...)                                                        \
    for (size_t told = 0, count = (follower)->listeners.count; (about)->process && told < count; \
         told++) {                                                                               \
        const struct follower_listener listener = (follower)->listeners.items[told];             \
        if (listener.event && ((about)->is_related || listener.hears_unrelated))                 \
            listener.event(listener.context, __VA_ARGS__);                                       \
    }

struct follower *follower_open(struct processes *processes)
{
    struct follower *follower = memory_alloc(sizeof(*follower));

    follower->processes = processes;
    follower->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    return follower;
}

void follower_close(struct follower *follower)
{
    vector_for_each(followed, &follower->all)
        if (!(*followed)->is_target)
            free(*followed);
    vector_for_each(target, &follower->targets) {
        file_close(&(*target)->pidfd);
        free(*target);
    }
    task_events_close(&follower->events);
    file_close(&follower->epoll_fd);
    vector_close(&follower->targets);
    vector_close(&follower->all);
    vector_close(&follower->listeners);
    vector_close(&follower->doubtful);
    table_close(&follower->by_pid);
    free(follower);
}

void follower_listen(struct follower *follower, const struct follower_listener *listener)
{
    vector_push(&follower->listeners, *listener);
}

void follower_unlisten(struct follower *follower, const void *context)
{
    vector_for_each(listener, &follower->listeners)
        if (listener->context == context)
            *listener = (struct follower_listener){0};
}

struct followed *follower_find(const struct follower *follower, pid_t pid)
{
    return table_get(&follower->by_pid, &pid, sizeof(pid));
}

static void look_soon(struct followed *followed)
{
    followed->next_look_ns = 0;
    followed->rest_ns = SHORTEST_REST_NS;
}

void follower_hurry(struct follower *follower)
{
    vector_for_each(followed, &follower->all)
        (*followed)->next_look_ns = 0;
    follower->next_search_ns = 0;
}

static void note_program(struct followed *followed)
{
    followed->since_ns = clock_now_ns();
    followed->image = program_image(followed->process);
    followed->program = program_path_hash(followed->process);
    followed->is_launcher = followed->is_related && program_is_launcher(followed->process);
    followed->generation = followed->process->generation;
}

static struct followed *enter(struct follower *follower, struct followed model)
{
    struct followed *followed = memory_alloc(sizeof(*followed));

    *followed = model;
    followed->pidfd = -1;
    if (followed->process)
        followed->process->is_followed = true;
    vector_push(&follower->all, followed);
    *table_put(&follower->by_pid, &model.pid, sizeof(model.pid)) = followed;
    return followed;
}

struct followed *follower_add(struct follower *follower, struct process *process)
{
    struct followed *followed = follower_find(follower, process->pid);

    if (followed)
        return followed;
    followed = enter(follower, (struct followed){process->pid, process, .rest_ns = USUAL_REST_NS});
    note_program(followed);
    return followed;
}

struct followed *follower_add_target(struct follower *follower, pid_t pid, struct error *error)
{
    struct followed *target = follower_find(follower, pid);

    if (target && target->is_target)
        return target;

    int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);

    if (pidfd < 0) {
        bool is_thread = errno == EINVAL || errno == ENOENT;

        error_set_errno(error, "failed to grab pid %d", pid);
        if (is_thread)
            error_fix(error, "If it is a thread, give its process: Tgid in /proc/%d/status.", pid);
        return NULL;
    }

    struct process *process = processes_get(follower->processes, pid, error);

    if (!process) {
        close(pidfd);
        return NULL;
    }
    target = follower_add(follower, process);
    process_release(process);
    target->is_target = target->is_related = target->is_worker = true;
    target->is_launcher = program_is_launcher(process);
    target->pidfd = pidfd;
    target->session_id = getsid(pid);
    epoll_ctl(follower->epoll_fd, EPOLL_CTL_ADD, pidfd,
              &(struct epoll_event){EPOLLIN | EPOLLONESHOT, {.u32 = (uint32_t)pid}});
    vector_push(&follower->targets, target);
    return target;
}

static struct followed *enter_child(struct follower *follower, const struct followed *parent,
                                    pid_t pid)
{
    struct error ignored;
    struct process *process = processes_get(follower->processes, pid, &ignored);

    process_release(process);
    return enter(follower, (struct followed){
                               pid,
                               process && process_is_alive(process) ? process : NULL,
                               parent->process ? parent->pid : parent->parent,
                               .is_related = true,
                               .is_worker = parent->is_worker,
                               .is_fork = true,
                               .is_launcher = parent->is_launcher,
                               .hold_until_ns = parent->hold_until_ns,
                               .image = parent->image,
                               .program = parent->program,
                               .since_ns = clock_now_ns(),
                               .rest_ns = POLLING_REST_NS,
                               .generation = process ? process->generation : 0,
                           });
}

struct followed *follower_note_fork(struct follower *follower, struct followed *parent, pid_t pid,
                                    bool shares_memory)
{
    struct followed *child = follower_find(follower, pid);

    if (child)
        follower_note_exited(follower, child); /* the pid has been used again */
    child = enter_child(follower, parent, pid);
    child->is_traced = true;
    if (!shares_memory)
        TELL(follower, child, forked, parent, child);
    return child;
}

void follower_note_replaced(struct follower *follower, struct followed *followed)
{
    TELL(follower, followed, replaced, followed);
}

static void take_up_program(const struct follower *follower, struct followed *followed)
{
    uint64_t former_program = followed->program;
    bool was_launcher = followed->is_launcher;
    struct error ignored;

    process_refresh(followed->process, &ignored);
    note_program(followed);
    followed->is_worker &=
        followed->is_target || was_launcher || followed->program == former_program;
    if (follower->selector && followed->is_related) {
        followed->is_worker |= selector_matches(follower->selector, followed->pid);
        followed->session_id = getsid(followed->pid);
    }
    followed->is_fork = false;
    followed->rest_ns = SHORTEST_REST_NS;
    followed->next_look_ns = followed->since_ns + SHORTEST_REST_NS;
}

void follower_note_executed(struct follower *follower, struct followed *followed,
                            const struct error *failure)
{
    if (followed->process)
        take_up_program(follower, followed);
    TELL(follower, followed, executed, followed, failure);
    followed->has_lost_first_thread = false;
}

void follower_note_exiting(struct follower *follower, struct followed *followed,
                           const struct last_threads *threads)
{
    TELL(follower, followed, exiting, followed, threads);
}

/* The child is not reaped, so its pid stays its own. */
static void read_wait_status(struct followed *command)
{
    siginfo_t info = {0};

    if (waitid(P_PID, command->pid, &info, WEXITED | WNOWAIT | WNOHANG) != 0 || !info.si_pid)
        return;
    if (info.si_code == CLD_EXITED)
        command->wait_status = W_EXITCODE(info.si_status, 0);
    else
        command->wait_status = info.si_status | (info.si_code == CLD_DUMPED ? WCOREFLAG : 0);
}

/* A daemon is the one fork that a process leaves behind, and starts a session of its own. */
static struct followed *find_heir(const struct follower *follower, const struct followed *dead)
{
    struct followed *orphan = NULL;
    size_t count = 0;

    vector_for_each(item, &follower->all) {
        if ((*item)->is_worker && (*item)->program == dead->program && (*item)->process &&
            (*item)->parent && !(*item)->is_heir && !follower_find(follower, (*item)->parent) &&
            process_is_alive((*item)->process)) {
            orphan = *item;
            count++;
        }
    }
    for (int naps = 0; count == 1 && naps < SETSID_PATIENCE_MS; naps++) {
        pid_t session_id = getsid(orphan->pid);

        /* One that is traced may be waiting for sonde, and not get that far meanwhile. */
        if (orphan->is_traced && session_id == dead->session_id &&
            !program_calls(orphan->process, "daemon") && !program_calls(orphan->process, "setsid"))
            return NULL;
        if (session_id != dead->session_id || orphan->is_traced) {
            orphan->session_id = dead->session_id;
            orphan->is_heir = session_id > 0;
            return orphan->is_heir ? orphan : NULL;
        }
        clock_sleep_ns(NS_PER_MS);
    }
    return NULL;
}

void follower_note_exited(struct follower *follower, struct followed *followed)
{
    if (followed->is_command)
        read_wait_status(followed);
    follower->untold_count += followed->is_worker && followed->is_fork &&
                              (!followed->process || followed->image == NEW_IMAGE);
    followed->has_exited = true;
    followed->is_held = followed->is_traced = false;
    vector_remove(&follower->all, followed);
    table_remove(&follower->by_pid, &followed->pid, sizeof(followed->pid));
    if (followed->is_target || followed->is_heir ||
        (follower->selector && followed->is_worker && !followed->is_fork && !followed->is_launcher))
        followed->heir = find_heir(follower, followed);
    TELL(follower, followed, exited, followed);
    followed->heir = NULL;
    if (!followed->is_target) {
        if (followed->process)
            followed->process->is_followed = false;
        free(followed);
    }
}

/* A child that is seen after the event, and so may have run another program by now. */
static void find_child(struct follower *follower, struct followed *parent, pid_t pid)
{
    struct followed *child = enter_child(follower, parent, pid);

    parent = follower_find(follower, child->parent);
    if (child->process && parent && program_image(child->process) == child->image) {
        TELL(follower, child, forked, parent, child);
    } else if (child->process) {
        child->image = NEW_IMAGE;
        look_soon(child);
    }
}

/* One from before sonde came. If it is out of scope it is kept as unrelated, to be known as old. */
static void find_old_child(struct follower *follower, struct followed *parent, pid_t pid)
{
    struct followed *child = enter_child(follower, parent, pid);

    if (child->process && program_image(child->process) != child->image)
        take_up_program(follower, child);
    child->is_related = child->is_worker || (follower->scope & FOLLOW_DESCENDANTS);
    if (child->is_related)
        TELL(follower, child, executed, child, NULL);
}

/* One without a program is a kernel thread, unless it is in the middle of an exec. */
static void find_stranger(struct follower *follower, pid_t pid, bool is_starting)
{
    struct error ignored;
    struct process *process = processes_get(follower->processes, pid, &ignored);

    process_release(process);
    if (process && (process->executable || is_starting)) {
        struct followed *stranger = follower_add(follower, process);

        stranger->image = stranger->image ?: NEW_IMAGE;
        look_soon(stranger);
        TELL(follower, stranger, executed, stranger, NULL);
    }
}

/* Whether it is related by now. */
static bool offer(struct follower *follower, pid_t pid)
{
    struct followed *followed = follower_find(follower, pid);
    char directory[32];
    struct error ignored;

    if (followed && (followed->is_related || !followed->process))
        return true;
    if (pid <= 0 || !selector_matches(follower->selector, pid))
        return false;
    snprintf(directory, sizeof(directory), "/proc/%d", pid);

    pid_t parent_pid = (pid_t)procfs_stat(directory).columns[STAT_PARENT];
    const struct followed *parent =
        offer(follower, parent_pid) ? follower_find(follower, parent_pid) : NULL;
    struct process *process = processes_get(follower->processes, pid, &ignored);

    process_release(process);
    if (!process || !process_refresh(process, &ignored))
        return false;
    followed = follower_add(follower, process);
    followed->is_related = followed->is_worker = true;
    note_program(followed);
    followed->parent = parent ? parent_pid : 0;
    followed->is_fork = parent && parent->is_worker && parent->image == followed->image;
    followed->session_id = getsid(pid);
    look_soon(followed);
    if (!followed->image || !process->executable)
        followed->image = NEW_IMAGE; /* so it is told of when its exec is done */
    else
        TELL(follower, followed, executed, followed, NULL);
    return true;
}

static void survey(struct follower *follower)
{
    uint64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    size_t known = follower->all.count;
    struct process_ids pids = {0};

    process_list_all(&pids);
    vector_for_each(pid, &pids)
        offer(follower, *pid);
    vector_close(&pids);

    uint64_t cost_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
    uint64_t rest_ns = known == follower->all.count ? cost_ns * REST_PER_LOOK : 0;

    follower->next_survey_ns = clock_now_ns() + MIN(MAX(USUAL_REST_NS, rest_ns), LONGEST_REST_NS);
}

static void find_selected(struct follower *follower, uint64_t now_ns)
{
    size_t kept = 0;

    vector_for_each(exec, &follower->doubtful) {
        if (now_ns < exec->time_ns + SECOND_LOOK_NS)
            follower->doubtful.items[kept++] = *exec;
        else
            offer(follower, exec->pid);
    }
    follower->doubtful.count = kept;
    if (now_ns >= follower->next_survey_ns)
        survey(follower);
}

static bool is_unknown(const struct follower *follower, pid_t pid)
{
    return pid != getpid() && !follower_find(follower, pid);
}

static bool wants_children(const struct follower *follower, const struct followed *parent)
{
    return parent && parent->is_related && !parent->is_traced &&
           (follower->scope & (FOLLOW_WORKERS | FOLLOW_DESCENDANTS));
}

static void search_proc(struct follower *follower, bool is_first)
{
    uint64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    size_t known = follower->all.count;
    struct process_ids pids = {0};

    for (size_t i = 0; i < follower->all.count; i++) {
        struct followed *parent = follower->all.items[i];

        pids.count = 0;
        if (wants_children(follower, parent) && parent->process && !parent->is_gone)
            process_list_children(parent->process, &pids);
        vector_for_each(pid, &pids) {
            if (is_unknown(follower, *pid) && is_first)
                find_old_child(follower, parent, *pid);
            else if (is_unknown(follower, *pid))
                find_child(follower, parent, *pid);
        }
    }
    pids.count = 0;
    if (follower->scope & FOLLOW_MACHINE)
        process_list_all(&pids);
    vector_for_each(pid, &pids)
        if (is_unknown(follower, *pid))
            find_stranger(follower, *pid, false);
    vector_close(&pids);

    uint64_t cost_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
    uint64_t rest_ns = known == follower->all.count ? cost_ns * REST_PER_LOOK : 0;

    follower->next_search_ns = clock_now_ns() + MIN(MAX(POLLING_REST_NS, rest_ns), NS_PER_SECOND);
}

void follower_widen(struct follower *follower, enum follower_scope scope)
{
    if (follower->scope & scope)
        return;
    if (!follower->scope)
        task_events_open(&follower->events, follower->epoll_fd);
    follower->scope |= scope;
    search_proc(follower, true);
}

void follower_select(struct follower *follower, struct selector *selector)
{
    follower->selector = selector;
    follower_widen(follower, FOLLOW_SELECTED);
    survey(follower);
}

static void on_task_event(struct follower *follower, const struct task_event *event)
{
    struct followed *followed = follower_find(follower, event->pid);
    struct followed *parent = follower_find(follower, event->parent);

    if (followed && (followed->is_traced || event->time_ns < followed->since_ns))
        return;
    if (event->kind == TASK_FORKED) {
        if (followed)
            follower_note_exited(follower, followed); /* the pid has been used again */
        if (wants_children(follower, parent))
            find_child(follower, parent, event->pid);
    } else if (followed) {
        followed->has_lost_first_thread |= event->kind == TASK_FIRST_THREAD_EXITED;
        if (event->kind == TASK_EXECUTED)
            followed->image = NEW_IMAGE;
        look_soon(followed);
    } else if (event->kind == TASK_EXECUTED && (follower->scope & FOLLOW_MACHINE)) {
        find_stranger(follower, event->pid, true);
    }
    if (event->kind == TASK_EXECUTED && follower->selector && !offer(follower, event->pid))
        vector_push(&follower->doubtful, *event);
}

static void find_news(struct follower *follower, uint64_t now_ns)
{
    struct task_event_list events = {0};
    bool is_complete = task_events_take(&follower->events, &events);

    vector_for_each(event, &events)
        on_task_event(follower, event);
    vector_close(&events);
    if (follower->scope && !is_complete &&
        (follower->events.rings.count > 0 || now_ns >= follower->next_search_ns))
        search_proc(follower, false);
    if (follower->selector)
        find_selected(follower, now_ns);
}

static void look_at(struct follower *follower, struct followed *followed, uint64_t now_ns)
{
    uint64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    uint64_t image = followed->is_traced ? 0 : program_image(followed->process);
    bool is_polling = follower->events.rings.count == 0 && follower->scope;
    struct error ignored;

    if (image && image != followed->image) {
        follower_note_replaced(follower, followed);
        follower_note_executed(follower, followed, NULL);
        return;
    }
    if (followed->watches_modules && followed->image != NEW_IMAGE)
        process_refresh(followed->process, &ignored);

    uint64_t cost_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
    uint64_t thrifty_ns = MIN(cost_ns * REST_PER_LOOK * follower->all.count, LONGEST_REST_NS);

    followed->rest_ns =
        MIN(2 * followed->rest_ns, MAX(is_polling ? POLLING_REST_NS : USUAL_REST_NS, thrifty_ns));
    followed->next_look_ns = now_ns + followed->rest_ns;
}

static void tell_if_remapped(struct follower *follower, struct followed *followed)
{
    if (followed->generation == followed->process->generation)
        return;
    followed->generation = followed->process->generation;
    TELL(follower, followed, remapped, followed);
}

void follower_look(struct follower *follower, pid_t pid)
{
    struct followed *followed = follower_find(follower, pid);

    if (followed && followed->process) {
        look_at(follower, followed, clock_now_ns());
        tell_if_remapped(follower, followed);
    }
}

static void mark_gone(struct follower *follower, uint64_t now_ns)
{
    struct epoll_event ready[64];
    bool has_descriptors = follower->targets.count > 0 || follower->scope;

    for (int i = has_descriptors ? epoll_wait(follower->epoll_fd, ready, COUNT_OF(ready), 0) : 0;
         i-- > 0;) {
        struct followed *target = follower_find(follower, (pid_t)ready[i].data.u32);

        if (target)
            target->is_gone = true;
    }
    vector_for_each(item, &follower->all) {
        struct followed *followed = *item;

        if (!followed->is_target && !followed->is_traced && now_ns >= followed->next_look_ns)
            followed->is_gone = !followed->process || !process_is_alive(followed->process);
    }
}

/* An exit is told only after the forks that came before it, or a daemon would be lost. */
void follower_turn(struct follower *follower)
{
    uint64_t now_ns = clock_now_ns();

    mark_gone(follower, now_ns);
    find_news(follower, now_ns);
    for (size_t i = follower->all.count; i-- > 0;) {
        struct followed *followed = follower->all.items[i];

        if (followed->is_gone && !followed->is_traced) {
            follower_note_exited(follower, followed);
            continue;
        }
        if (followed->process && now_ns >= followed->next_look_ns)
            look_at(follower, followed, now_ns);
        if (followed->process)
            tell_if_remapped(follower, followed);
    }
}
