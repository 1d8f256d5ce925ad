/*
 * Stops a process by seizing and interrupting each thread, until a pass over its threads finds no
 * new one. No signal is sent, and the kernel lets seized threads go when sonde dies.
 *
 * A thread that is blocked in a system call is stopped too: the kernel offers no way to catch it as
 * it wakes, and it might then run code that is being changed. inject/interruption.h hides the stop.
 */
#include "inject/stopped.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <unistd.h>

#include "arch/shadow_stack.h"
#include "arch/thread_state.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/procfs.h"
#include "base/table.h"
#include "elf/debuginfod.h"
#include "inject/interruption.h"
#include "inject/job_control.h"
#include "inject/remote.h"
#include "inject/waiting.h"

#define STOP_TIMEOUT_NS (5 * NS_PER_SECOND)
/* Another sonde holds a process for milliseconds. A debugger holds it for longer than this. */
#define OTHER_TRACER_TIMEOUT_NS (2 * NS_PER_SECOND)

struct stopping {
    struct stopped *stopped;
    struct table seen;        /* by name in /proc */
    unsigned namespace_depth; /* of sonde's namespace below that of /proc */
    uint64_t tracer_deadline_ns;
    struct text status; /* of the thread at hand */
    struct error *error;
};

static bool read_status(struct stopping *stopping, const char *thread)
{
    return procfs_read(&stopping->status, "%s/task/%s/status",
                       stopping->stopped->process->directory, thread);
}

/* The kernel escapes newlines in the thread's name, so none passes for a label. */
static long status_number(const struct stopping *stopping, const char *label, unsigned column)
{
    char *rest;
    long number = strtol(procfs_field(&stopping->status, label), &rest, 10);

    while (column-- > 0)
        number = strtol(rest, &rest, 10);
    return number;
}

static bool status_is_dead(const struct stopping *stopping)
{
    char state = *procfs_field(&stopping->status, "\nState:\t");

    return state == 'Z' || state == 'X';
}

static pid_t status_tid(struct stopping *stopping)
{
    enum {
        NAMESPACE_DEPTH_LIMIT = 32
    };
    unsigned *depth = &stopping->namespace_depth;

    while (*depth < NAMESPACE_DEPTH_LIMIT &&
           status_number(stopping, "\nNStgid:", *depth) != stopping->stopped->process->pid)
        ++*depth;
    return (pid_t)status_number(stopping, "\nNSpid:", *depth);
}

static bool fail_gone(const struct stopped *stopped, struct error *error)
{
    error_set(error, "process %d has exited", stopped->process->pid);
    error->number = ESRCH;
    return false;
}

static bool fail_to_seize(struct stopping *stopping, long tracer)
{
    pid_t pid = stopping->stopped->process->pid;

    if (tracer != 0) {
        error_set(stopping->error, "can't stop process %d: process %ld is already tracing it", pid,
                  tracer);
        return error_fix(stopping->error, "Detach that debugger or strace first.");
    }
    errno = EPERM;
    error_set_errno(stopping->error, "can't stop process %d with ptrace", pid);
    return error_fix(stopping->error, "Run sonde as root with CAP_SYS_PTRACE, and with "
                                      "kernel.yama.ptrace_scope below 3.");
}

/* A thread that has ended is left out, which is no failure. */
static bool seize_thread(struct stopping *stopping, const char *name)
{
    bool was_refused = false;

    while (read_status(stopping, name) && !status_is_dead(stopping)) {
        struct thread_registers registers;
        long tracer = status_number(stopping, "\nTracerPid:", 0);
        struct stopped_thread thread = {
            .tid = status_tid(stopping),
            .has_seccomp = status_number(stopping, "\nSeccomp:", 0) != 0,
            .has_shadow_stack = *procfs_field(&stopping->status, shadow_stack_status) != '\0',
        };

        if (!sleeper_observe(&thread.sleeper, stopping->stopped->process, name,
                             text_string(&stopping->status)))
            break;
        thread.is_borrowed = tracer != 0 && thread_get_registers(thread.tid, &registers);
        if (thread.is_borrowed ||
            ptrace(PTRACE_SEIZE, thread.tid, NULL, PTRACE_O_TRACESYSGOOD) == 0) {
            vector_push(&stopping->stopped->threads, thread);
            break;
        }
        if (errno == ESRCH)
            break;
        if (tracer != 0 ? clock_now_ns() > stopping->tracer_deadline_ns : was_refused)
            return fail_to_seize(stopping, tracer);
        was_refused = tracer == 0; /* it may have begun to exit, or been seized, just now */
        clock_sleep_ns(NS_PER_MS);
    }
    return true;
}

static bool seize_if_new(struct stopping *stopping, const char *name, bool *found_new)
{
    if (name[0] == '.' || table_get_string(&stopping->seen, name))
        return true;
    *table_put_string(&stopping->seen, name) = stopping;
    *found_new = true;
    return seize_thread(stopping, name);
}

/*
 * A signal that the process ignores is not dropped while its leader is traced, and may wake any
 * thread. So the leader is seized last, and let go first.
 */
static bool seize_new_threads(struct stopping *stopping, bool *found_new)
{
    const char *leader = string_basename(stopping->stopped->process->directory);
    size_t first = stopping->stopped->threads.count;
    char path[PATH_MAX];
    bool ok = true;

    snprintf(path, sizeof(path), "%s/task", stopping->stopped->process->directory);
    DIR *threads = opendir(path);

    if (!threads)
        return fail_gone(stopping->stopped, stopping->error);
    *found_new = false;
    for (struct dirent *entry; ok && (entry = readdir(threads));)
        ok = string_equals(entry->d_name, leader) ||
             seize_if_new(stopping, entry->d_name, found_new);
    closedir(threads);
    ok = ok && seize_if_new(stopping, leader, found_new);
    if (first == 0 && stopping->stopped->threads.count > 0) {
        struct stopped_thread last = vector_last(&stopping->stopped->threads);

        vector_last(&stopping->stopped->threads) = stopping->stopped->threads.items[0];
        stopping->stopped->threads.items[0] = last;
    }
    return ok;
}

/* Lets signals through on the way. */
static enum wait_outcome await_interruption(pid_t tid, uint64_t deadline_ns)
{
    for (;;) {
        int signal_number;
        enum wait_outcome outcome = waiting_for_stop(tid, deadline_ns, &signal_number);

        if (outcome != WAIT_SIGNAL)
            return outcome;
        ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
        ptrace(PTRACE_CONT, tid, NULL, signal_number);
    }
}

static bool open_memory(struct stopped *stopped, struct error *error)
{
    char path[PATH_MAX];

    file_close(&stopped->memory_fd);
    stopped->stub = 0;
    if (!process_refresh(stopped->process, error))
        return false;
    snprintf(path, sizeof(path), "%s/mem", stopped->process->memory_directory);
    stopped->memory_fd = open(path, O_RDWR | O_CLOEXEC);
    return stopped->memory_fd >= 0 ||
           error_set_errno(error, "can't open the memory of process %d", stopped->process->pid);
}

/* It can't wait for the other threads to stop: until then, sonde's death would show. */
static uint64_t find_stub(struct stopped *stopped)
{
    struct error ignored;

    return stopped->memory_fd >= 0 || open_memory(stopped, &ignored)
               ? remote_place_stub(stopped, &ignored)
               : 0;
}

void stopped_hide_stop(struct process *process, pid_t tid)
{
    struct stopped stopped = {.process = process, .memory_fd = -1};
    struct stopping stopping = {&stopped};
    char name[16];

    snprintf(name, sizeof(name), "%d", tid);

    struct stopped_thread thread = {
        tid,
        .has_seccomp =
            !read_status(&stopping, name) || status_number(&stopping, "\nSeccomp:", 0) != 0,
    };

    interruption_hide(&stopped, &thread, find_stub);
    text_close(&stopping.status);
    file_close(&stopped.memory_fd);
    interruption_report(&stopped);
}

static bool note_registers(struct stopped *stopped, struct stopped_thread *thread)
{
    struct thread_registers registers;

    if (!thread->is_borrowed)
        interruption_hide(stopped, thread, find_stub);
    if (!thread_get_registers(thread->tid, &registers))
        return false;
    thread->pc = thread_pc(&registers);
    thread->sp = thread_sp(&registers);
    thread->storage_pointer = thread_storage_pointer(&registers);
    thread->in_system_call = thread_is_in_system_call(&registers);
    return true;
}

/* Waits for the threads from `first` on. The leader goes last: its exit is reported last. */
static bool await_threads(struct stopped *stopped, size_t first, struct error *error)
{
    uint64_t deadline_ns = clock_now_ns() + STOP_TIMEOUT_NS;

    for (size_t i = stopped->threads.count; i-- > first;) {
        struct stopped_thread *thread = &stopped->threads.items[i];
        enum wait_outcome outcome =
            thread->is_borrowed ? WAIT_INTERRUPTED : await_interruption(thread->tid, deadline_ns);

        if (outcome == WAIT_TIMED_OUT) {
            error_set(error, "thread %d of process %d does not stop", thread->tid,
                      stopped->process->pid);
            return error_fix(error, "It is in an uninterruptible wait. Try again when it is over.");
        }
        if (outcome != WAIT_GONE && note_registers(stopped, thread))
            continue;
        if (outcome != WAIT_GONE && errno == ENOEXEC)
            return error_set(error, "process %d is not a 64-bit program", stopped->process->pid);
        *thread = stopped->threads.items[--stopped->threads.count];
    }
    return true;
}

static bool stop_threads(struct stopped *stopped, struct error *error)
{
    struct stopping stopping = {
        .stopped = stopped,
        .tracer_deadline_ns = clock_now_ns() + OTHER_TRACER_TIMEOUT_NS,
        .error = error,
    };
    bool ok = true;

    for (bool found_new = true; ok && found_new;) {
        size_t first = stopped->threads.count;

        /* Seizing is the slow part, and does not disturb a thread. */
        ok = seize_new_threads(&stopping, &found_new);
        for (size_t i = first; i < stopped->threads.count; i++)
            if (!stopped->threads.items[i].is_borrowed)
                ptrace(PTRACE_INTERRUPT, stopped->threads.items[i].tid, NULL, NULL);
        ok = ok && await_threads(stopped, first, error);
    }
    table_close(&stopping.seen);
    text_close(&stopping.status);
    return ok && (stopped->threads.count > 0 || fail_gone(stopped, error));
}

bool stopped_open(struct stopped *stopped, struct process *process, struct error *error)
{
    *stopped = (struct stopped){.process = process, .memory_fd = -1};
    job_control_block(&stopped->caller_mask);
    debuginfod_forbid_waiting(process);
    if ((process_is_alive(process) || fail_gone(stopped, error)) && stop_threads(stopped, error) &&
        open_memory(stopped, error))
        return true;
    stopped_close(stopped);
    return false;
}

static bool detach(const struct stopped_thread *thread)
{
    return thread->is_borrowed || ptrace(PTRACE_DETACH, thread->tid, NULL, NULL) == 0;
}

void stopped_close(struct stopped *stopped)
{
    size_t running = 0;

    if (!stopped->process)
        return;
    remote_close(stopped);
    vector_for_each(thread, &stopped->threads)
        if (!detach(thread))
            stopped->threads.items[running++] = *thread;

    /* Only a stopped thread can be let go, and one that was left seized would stop for good. */
    while (running-- > 0) {
        struct stopped_thread *thread = &stopped->threads.items[running];

        if (await_interruption(thread->tid, WAITING_FOREVER) != WAIT_GONE) {
            note_registers(stopped, thread);
            detach(thread);
        }
    }
    vector_close(&stopped->threads);
    file_close(&stopped->memory_fd);
    debuginfod_allow_waiting(stopped->process);
    job_control_restore(&stopped->caller_mask);
    interruption_report(stopped);
    stopped->process = NULL;
}

static bool check_transfer(const struct stopped *stopped, ssize_t count, size_t size,
                           const char *verb, uint64_t address, struct error *error)
{
    if (count == (ssize_t)size)
        return true;
    if (count >= 0)
        errno = count == 0 ? ESRCH : EFAULT;
    return error_set_errno(error, "can't %s %zu bytes at 0x%" PRIx64 " in process %d", verb, size,
                           address, stopped->process->pid);
}

bool stopped_read(const struct stopped *stopped, uint64_t address, void *bytes, size_t size,
                  struct error *error)
{
    ssize_t count = pread(stopped->memory_fd, bytes, size, (off_t)address);

    return check_transfer(stopped, count, size, "read", address, error);
}

bool stopped_write(const struct stopped *stopped, uint64_t address, const void *bytes, size_t size,
                   struct error *error)
{
    ssize_t count = pwrite(stopped->memory_fd, bytes, size, (off_t)address);

    return check_transfer(stopped, count, size, "write", address, error);
}

bool stopped_move_thread(struct stopped_thread *thread, uint64_t pc, struct error *error)
{
    struct thread_registers registers;

    if (thread_get_registers(thread->tid, &registers)) {
        thread_set_pc(&registers, pc);
        thread->pc = pc;
        if (thread_set_registers(thread->tid, &registers))
            return true;
    }
    return error_set_errno(error, "can't move thread %d", thread->tid);
}
