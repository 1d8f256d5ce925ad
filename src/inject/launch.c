/*
 * Holds a new child. The dynamic loader calls _dl_debug_state for debuggers when the libraries are
 * ready, so a breakpoint there finds the moment. A breakpoint is fatal without its tracer: while
 * one is in place, the kernel is told to kill the child, which has run no code of its own, with us.
 */
#include "inject/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "arch/breakpoint.h"
#include "base/file.h"
#include "inject/inherited.h"
#include "process/process.h"

enum {
    OPTIONS_HELD = PTRACE_O_TRACESYSGOOD,
    OPTIONS_STARTING = OPTIONS_HELD | PTRACE_O_TRACEEXEC | PTRACE_O_EXITKILL,
    STOP_AT_INTERRUPT = SIGTRAP | PTRACE_EVENT_STOP << 8,
    STOP_AT_EXEC = SIGTRAP | PTRACE_EVENT_EXEC << 8,
};

struct breakpoint {
    uint64_t address;
    long original;
};

/* Addresses in the child. Those of the loader are 0 if it has none, or an unknown one. */
struct landmarks {
    uint64_t entry; /* 0 while the loader is all that there is */
    uint64_t loader_hook;
    uint64_t loader_state;
    struct trap_setting trap; /* which a breakpoint undoes */
};

static bool fail_ended(struct launch *launch, int status, struct error *error)
{
    *launch = (struct launch){.wait_status = status};
    if (WIFSIGNALED(status))
        return error_set(error, "it was ended by SIG%s before it started",
                         sigabbrev_np(WTERMSIG(status)) ?: "RT");
    error_set(error, "it exited with status %d before it started", WEXITSTATUS(status));
    return error_fix(error, "check that the command runs without sonde");
}

/* Waits for a stop of the given kind, and passes on any signal that comes first. */
static bool await_stop(struct launch *launch, enum __ptrace_request resume, int kind,
                       struct error *error)
{
    for (;;) {
        int status;

        if (waitpid(launch->pid, &status, __WALL) < 0) {
            if (errno == EINTR)
                continue;
            return error_set_errno(error, "can't wait for it");
        }
        if (!WIFSTOPPED(status))
            return fail_ended(launch, status, error);
        if (status >> 8 == kind)
            return true;
        ptrace(resume, launch->pid, NULL, (long)(status >> 16 ? 0 : WSTOPSIG(status)));
    }
}

static bool resume_until(struct launch *launch, enum __ptrace_request resume, int kind,
                         struct error *error)
{
    ptrace(resume, launch->pid, NULL, NULL);
    return await_stop(launch, resume, kind, error);
}

/* Only resuming ends single-stepping. Left on, it would kill the child after sonde's death. */
static bool step(struct launch *launch, struct error *error)
{
    if (!resume_until(launch, PTRACE_SINGLESTEP, SIGTRAP, error))
        return false;
    ptrace(PTRACE_INTERRUPT, launch->pid, NULL, NULL);
    return resume_until(launch, PTRACE_CONT, STOP_AT_INTERRUPT, error);
}

static bool peek(pid_t pid, uint64_t address, long *word)
{
    errno = 0;
    *word = ptrace(PTRACE_PEEKTEXT, pid, address, NULL);
    return errno == 0;
}

static bool insert_breakpoint(pid_t pid, struct breakpoint *breakpoint)
{
    long word;

    if (!peek(pid, breakpoint->address, &breakpoint->original))
        return false;
    word = breakpoint->original;
    memcpy(&word, breakpoint_instruction.bytes, breakpoint_instruction.size);
    errno = EBUSY; /* a uprobe there would swallow the trap */
    return word != breakpoint->original &&
           ptrace(PTRACE_POKETEXT, pid, breakpoint->address, word) == 0;
}

/* Runs to the first of the addresses, either of which may be 0. */
static bool run_to(struct launch *launch, uint64_t first, uint64_t second, uint64_t *reached,
                   struct error *error)
{
    struct breakpoint breakpoints[] = {{first}, {second}};

    for (size_t i = 0; i < COUNT_OF(breakpoints); i++)
        if (breakpoints[i].address && !insert_breakpoint(launch->pid, &breakpoints[i]))
            return error_set_errno(error, "can't set a breakpoint in it");
    do {
        if (!resume_until(launch, PTRACE_CONT, SIGTRAP, error))
            return false;
        *reached = breakpoint_address(launch->pid);
    } while (*reached != first && *reached != second);
    for (size_t i = COUNT_OF(breakpoints); i-- > 0;)
        if (breakpoints[i].address)
            ptrace(PTRACE_POKETEXT, launch->pid, breakpoints[i].address, breakpoints[i].original);
    return breakpoint_rewind(launch->pid, *reached) || error_set_errno(error, "can't rewind it");
}

static bool find_landmarks(pid_t pid, struct landmarks *out, struct error *error)
{
    struct processes *processes = processes_open();
    struct process *process = processes_get(processes, pid, error);
    const struct module *program = process ? process->executable : NULL;
    bool is_known = program && elf_is_native(program->elf);

    if (is_known) {
        *out = (struct landmarks){
            module_is_loader(program) ? 0 : program->bias + elf_entry_point(program->elf)};
        out->loader_hook = process_find_export(process, "_dl_debug_state");
        out->loader_state = process_find_export(process, "_r_debug");
        out->trap = inherited_trap_setting(process);
        is_known = inherited_check_privilege(process, error);
    } else if (process) {
        error_set(error, "it is not a 64-bit program for this machine");
    }
    processes_close(processes);
    return is_known;
}

/* glibc calls the hook before it loads libraries too. musl has no _r_debug, and calls it once. */
static bool loader_is_done(pid_t pid, const struct landmarks *landmarks, bool *has_begun)
{
    long word;
    int state;

    if (!landmarks->loader_state ||
        !peek(pid, landmarks->loader_state + offsetof(struct r_debug, r_state), &word))
        return true;
    memcpy(&state, &word, sizeof(state));
    *has_begun |= state == RT_ADD;
    return *has_begun && state == RT_CONSISTENT;
}

static bool run_until_loaded(struct launch *launch, const struct landmarks *landmarks,
                             struct error *error)
{
    bool has_begun = false;

    for (;;) {
        uint64_t reached = 0;

        if (!run_to(launch, landmarks->entry, landmarks->loader_hook, &reached, error))
            return false;
        launch->is_at_entry = reached == landmarks->entry;
        if (launch->is_at_entry)
            return true;
        /* Also at the last call, or a uprobe on the hook would take it for a new one. */
        if (!step(launch, error))
            return false;
        if (loader_is_done(launch->pid, landmarks, &has_begun))
            return true;
    }
}

/* Nobody who runs a script that starts with `#!/usr/bin/env php` means to trace env. */
static bool is_script_for_env(const char *path)
{
    char line[256] = "";
    char interpreter[sizeof(line)];
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    bool is_read = fd >= 0 && read(fd, line, sizeof(line) - 1) > 0;

    file_close(&fd);
    return is_read && sscanf(line, "#!%255s", interpreter) == 1 &&
           string_equals(string_basename(interpreter), "env");
}

/* Waits for a byte that says that it is being traced, and answers with errno if exec fails. */
static _Noreturn void become_command(int channel, const struct launch_command *command)
{
    char go;
    int number;

    inherited_signals_restore();
    if (command->writes_to_stderr)
        dup2(STDERR_FILENO, STDOUT_FILENO);
    if (read(channel, &go, 1) == 1) {
        execvp(command->path, (char *const *)command->words.items);
        number = errno;
        file_write_all(channel, &number, sizeof(number));
    }
    _exit(127);
}

static bool run_until_exec(struct launch *launch, int channel, struct error *error)
{
    int number;

    if (ptrace(PTRACE_SEIZE, launch->pid, NULL, (long)OPTIONS_STARTING) != 0) {
        error_set_errno(error, "can't hold it with ptrace");
        return error_fix(error, "start the command yourself and use -p, or allow ptrace: see "
                                "kernel.yama.ptrace_scope and the container's seccomp profile");
    }
    if (send(channel, "", 1, MSG_NOSIGNAL) != 1)
        return error_set_errno(error, "can't start it");
    if (await_stop(launch, PTRACE_CONT, STOP_AT_EXEC, error))
        return true;
    if (recv(channel, &number, sizeof(number), MSG_DONTWAIT) == sizeof(number)) {
        error_set(error, "%s", strerror(number));
        if (number == ENOENT)
            error_fix(error, "the file exists, so its #! interpreter or its loader is missing");
    }
    return false;
}

static bool spawn(struct launch *launch, const struct launch_command *command, struct error *error)
{
    int channel[2];
    bool ok;

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel) != 0)
        return error_set_errno(error, "socketpair");
    launch->pid = fork();
    if (launch->pid == 0) {
        close(channel[0]);
        become_command(channel[1], command);
    }
    launch->is_held = launch->pid > 0;
    ok = launch->is_held ? run_until_exec(launch, channel[0], error)
                         : error_set_errno(error, "fork");
    close(channel[0]);
    close(channel[1]);
    return ok;
}

bool launch_hold_after_exec(struct launch *launch, long ptrace_options, struct error *error)
{
    struct landmarks landmarks;
    bool ok;

    launch->is_held = true;
    launch->is_at_entry = false;
    ptrace(PTRACE_SETOPTIONS, launch->pid, NULL, ptrace_options | PTRACE_O_EXITKILL);
    ok = find_landmarks(launch->pid, &landmarks, error) &&
         run_until_loaded(launch, &landmarks, error);
    if (ok)
        inherited_trap_restore(launch->pid, landmarks.trap);
    ptrace(PTRACE_SETOPTIONS, launch->pid, NULL, ptrace_options);
    return ok;
}

bool launch_start(struct launch *launch, const struct launch_command *command, struct error *error)
{
    if (spawn(launch, command, error) &&
        (!is_script_for_env(command->path) ||
         resume_until(launch, PTRACE_CONT, STOP_AT_EXEC, error)) &&
        launch_hold_after_exec(launch, OPTIONS_HELD, error))
        return true;
    launch_close(launch);
    return error_prefix(error, "failed to execute %s: ", command->words.items[0]);
}

bool launch_run_to_entry(struct launch *launch, struct error *error)
{
    struct landmarks landmarks;
    uint64_t reached;

    if (launch->is_at_entry)
        return true;
    ptrace(PTRACE_SETOPTIONS, launch->pid, NULL, (long)OPTIONS_STARTING);
    if (!find_landmarks(launch->pid, &landmarks, error) ||
        !run_to(launch, landmarks.entry, 0, &reached, error))
        return error_prefix(error, "can't run the command up to its entry point: ");
    ptrace(PTRACE_SETOPTIONS, launch->pid, NULL, (long)OPTIONS_HELD);
    inherited_trap_restore(launch->pid, landmarks.trap);
    launch->is_at_entry = true;
    return true;
}

void launch_close(struct launch *launch)
{
    int status = 0;
    pid_t waited;

    if (launch->is_held) {
        ptrace(PTRACE_SETOPTIONS, launch->pid, NULL, NULL); /* or it might stop at its exit */
        kill(launch->pid, SIGKILL);
        do
            waited = waitpid(launch->pid, &status, __WALL);
        while (waited < 0 ? errno == EINTR : WIFSTOPPED(status));
    }
    *launch = (struct launch){0};
}
