/*
 * A JVM takes commands on the socket /tmp/.java_pidN, where N is its pid as it sees it. It opens
 * that socket when it gets SIGQUIT while /tmp/.attach_pidN exists; without the file, it prints its
 * threads instead. A command is a version, a name and three arguments, each ending in a NUL.
 */
#include "languages/java/attach/attach.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "arch/thread.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "inject/stopped.h"
#include "languages/java/attach/folder.h"

#define SOCKET ".java_pid"
#define TRIGGER ".attach_pid"

enum {
    ANSWER_LIMIT_S = 20,
    LONGEST_ANSWER = 512,
    MOST_START_WORDS = 1 << 20,
    STACK_ALIGNMENT = 16,
    LISTENER_STARTING = 1,
    LISTENER_STARTED = 2,
};

/* What a SIGQUIT would do. It is read beforehand, as the JVM's user may not read the JVM. */
struct signal_state {
    bool is_handled;    /* or else it would end the JVM */
    bool is_unanswered; /* one is on its way, so a second would print the threads */
    bool has_listened;  /* so any would print them, unless the socket's file has gone */
};

struct file_name {
    char text[32];
};

static struct file_name name_file(const char *prefix, const struct process *process)
{
    struct file_name name;

    snprintf(name.text, sizeof(name.text), "%s%d", prefix, process->namespace_pid);
    return name;
}

bool jvm_attach_is_allowed(const struct hotspot *vm, struct error *error)
{
    const char *option = NULL;

    if (hotspot_flag(vm, "DisableAttachMechanism", false))
        option = "-XX:+DisableAttachMechanism";
    else if (!hotspot_flag(vm, "EnableDynamicAgentLoading", true))
        option = "-XX:-EnableDynamicAgentLoading";
    if (!option)
        return true;
    error_set(error, "process %d does not let an agent attach: it runs with %s", vm->process->pid,
              option);
    return error_fix(error, "Restart it without that option, or start it with sonde -c.");
}

/* As the JVM's user. -1 unless it is the process that listens. */
static int connect_in(const struct process *process, int temporary_fd)
{
    struct timeval limit = {.tv_sec = ANSWER_LIMIT_S};
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int file =
        openat(temporary_fd, name_file(SOCKET, process).text, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    int fd = file < 0 ? -1 : socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d", file);
    if (fd >= 0 && (setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit)) != 0 ||
                    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit)) != 0 ||
                    connect(fd, (struct sockaddr *)&address, sizeof(address)) != 0 ||
                    !jvm_is_peer(process, fd)))
        file_close(&fd);
    file_close(&file);
    return fd;
}

static int wait_for_listener(const struct process *process, int temporary_fd, struct error *error)
{
    uint64_t deadline_ns = clock_now_ns() + ANSWER_LIMIT_S * NS_PER_SECOND;
    int fd;

    while ((fd = connect_in(process, temporary_fd)) < 0) {
        if (clock_now_ns() > deadline_ns || !process_is_alive(process)) {
            error_set(error, "the JVM of process %d did not open its attach socket", process->pid);
            error_fix(error, "Check that it is running, and that it can write to its /tmp.");
            break;
        }
        clock_sleep_ns(NS_PER_MS);
    }
    return fd;
}

/* In the kernel, or counted by the JVM's handler for a thread that has not run since. */
static bool has_unanswered_signal(const struct hotspot *vm)
{
    uint64_t counts = hotspot_symbol(vm, "_ZL15pending_signals");

    return process_has_signal(vm->process, "ShdPnd", SIGQUIT) ||
           hotspot_number(vm, counts + SIGQUIT * sizeof(int), sizeof(int)) != 0;
}

/* As the JVM's user. */
static bool make_trigger(const struct process *process, int temporary_fd, const char *trigger,
                         struct error *error)
{
    struct stat status;

    if ((mknodat(temporary_fd, trigger, S_IFREG | S_IRUSR | S_IWUSR, 0) != 0 && errno != EEXIST) ||
        fstatat(temporary_fd, trigger, &status, AT_SYMLINK_NOFOLLOW) != 0) {
        error_set_errno(error, "cannot make /tmp/%s for process %d", trigger, process->pid);
        return error_fix(error, "A JVM can only be attached to if it can write to its /tmp.");
    }
    if (status.st_uid == process->uid && S_ISREG(status.st_mode))
        return true;
    error_set(error, "/tmp/%s of process %d belongs to another user", trigger, process->pid);
    return error_fix(error, "Remove it.");
}

/* As the JVM's user. A signal can't be taken back, so its file stays until the JVM has seen it. */
static int start_listener(const struct process *process, int temporary_fd, bool is_signalled,
                          struct error *error)
{
    struct file_name trigger = name_file(TRIGGER, process);
    int fd = -1;

    if (!make_trigger(process, temporary_fd, trigger.text, error))
        return -1;
    is_signalled = is_signalled || kill(process->pid, SIGQUIT) == 0;
    if (is_signalled)
        fd = wait_for_listener(process, temporary_fd, error);
    else
        error_set_errno(error, "cannot signal process %d", process->pid);
    if (!is_signalled || !process_is_alive(process))
        unlinkat(temporary_fd, trigger.text, 0);
    return fd;
}

/* As the JVM's user. */
static int connect_or_signal(const struct process *process, int temporary_fd,
                             struct signal_state state, struct error *error)
{
    int fd = connect_in(process, temporary_fd);

    if (fd >= 0)
        return fd;
    if (state.has_listened &&
        faccessat(temporary_fd, name_file(SOCKET, process).text, F_OK, 0) == 0) {
        error_set(error, "/tmp/%s of process %d does not lead to its JVM",
                  name_file(SOCKET, process).text, process->pid);
        error_fix(error, "Remove it, and the JVM will make another.");
    } else if (state.is_handled) {
        fd = start_listener(process, temporary_fd, state.is_unanswered, error);
    } else {
        error_set(error, "process %d has no attach socket in /tmp, and does not handle SIGQUIT",
                  process->pid);
    }
    return fd;
}

static int connect_to_jvm(const struct hotspot *vm, struct error *error)
{
    const struct process *process = vm->process;
    uint64_t listener = hotspot_symbol(vm, "_ZN14AttachListener6_stateE");
    struct signal_state state = {
        .is_handled = !hotspot_flag(vm, "ReduceSignalUsage", false) &&
                      process_has_signal(process, "SigCgt", SIGQUIT),
        .is_unanswered = has_unanswered_signal(vm) ||
                         hotspot_number(vm, listener, sizeof(int)) == LISTENER_STARTING,
        .has_listened = hotspot_number(vm, listener, sizeof(int)) == LISTENER_STARTED,
    };
    int temporary_fd = process_open_file(process, "/tmp", O_PATH | O_DIRECTORY, 0);
    struct user_identity own;
    int fd = -1;

    if (temporary_fd < 0) {
        error_set_errno(error, "cannot open /tmp of process %d", process->pid);
    } else if (jvm_assume_user(process, &own, error)) {
        fd = connect_or_signal(process, temporary_fd, state, error);
        if (fd >= 0) /* an earlier sonde's too */
            unlinkat(temporary_fd, name_file(TRIGGER, process).text, 0);
        jvm_resume_identity(&own);
    }
    file_close(&temporary_fd);
    return fd;
}

static bool read_answer(int fd, struct text *answer)
{
    char bytes[LONGEST_ANSWER];
    ssize_t size = 1;

    while (size != 0 && answer->length < LONGEST_ANSWER) {
        size = read(fd, bytes, sizeof(bytes));
        if (size < 0 && errno != EINTR)
            return false;
        text_append(answer, bytes, MAX(size, 0));
    }
    return true;
}

bool jvm_attach_load(const struct hotspot *vm, const char *library, const char *options,
                     struct text *answer, struct error *error)
{
    const char *words[] = {"1", "load", library, "true", options};
    int fd = connect_to_jvm(vm, error);
    struct text request = {0};

    if (fd < 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(words); i++)
        text_append(&request, words[i], strlen(words[i]) + 1);

    bool is_answered =
        send(fd, request.bytes, request.length, MSG_NOSIGNAL) > 0 && read_answer(fd, answer);

    if (!is_answered)
        error_set_errno(error, "the JVM of process %d did not answer", vm->process->pid);
    text_close(&request);
    close(fd);
    return is_answered;
}

bool jvm_is_launcher(const struct process *process)
{
    return process->executable && string_equals(process->executable->name, "java") &&
           process_find_module(process, "libjli.so");
}

/*
 * The count of arguments, the arguments, NULL, the environment, NULL, and the auxiliary vector,
 * which musl looks for only after the entry point. 0 if unreadable.
 */
static size_t count_start_words(const struct process *process, uint64_t sp)
{
    unsigned ends = 0;
    size_t count = 1;

    for (uint64_t word; ends < 3; ends += word == 0) {
        if (count >= MOST_START_WORDS || !process_read(process, sp + 8 * count, &word, 8))
            return 0;
        count += ends < 2 ? 1 : 2; /* the vector has pairs */
    }
    return count;
}

/* Builds a longer copy of the program's start-up words below them, and points sp at it. */
static bool insert_argument(struct stopped *stopped, const char *argument, struct error *error)
{
    pid_t pid = stopped->process->pid;
    struct thread_registers registers;

    if (!thread_get_registers(pid, &registers))
        return error_set_errno(error, "cannot read the registers of process %d", pid);

    uint64_t old_sp = thread_sp(&registers);
    size_t count = count_start_words(stopped->process, old_sp);
    uint64_t string = old_sp - ALIGN_UP(strlen(argument) + 1, STACK_ALIGNMENT);
    uint64_t sp = string - ALIGN_UP((count + 1) * sizeof(uint64_t), STACK_ALIGNMENT);

    if (count < 4)
        return error_set(error, "cannot read the arguments of process %d", pid);

    uint64_t *words = memory_alloc((count + 1) * sizeof(*words));
    bool is_done = stopped_read(stopped, old_sp, words + 1, count * sizeof(*words), error);

    words[0] = words[1] + 1;
    words[1] = words[2];
    words[2] = string;
    is_done = is_done && stopped_write(stopped, string, argument, strlen(argument) + 1, error) &&
              stopped_write(stopped, sp, words, (count + 1) * sizeof(*words), error);
    free(words);
    thread_set_sp(&registers, sp);
    return is_done && (thread_set_registers(pid, &registers) ||
                       error_set_errno(error, "cannot set the registers of process %d", pid));
}

bool jvm_attach_at_launch(struct launch *launch, struct process *process, const char *library,
                          const char *options, struct error *error)
{
    struct stopped stopped = {0};
    struct text argument = {0};

    text_printf(&argument, "-agentpath:%s=%s", library, options);

    bool is_done = launch_run_to_entry(launch, error) && stopped_open(&stopped, process, error) &&
                   insert_argument(&stopped, argument.bytes, error);

    stopped_close(&stopped);
    text_close(&argument);
    return is_done;
}
