/* Made from anywhere but the trampoline, the system call raises SIGILL. */
#include "arch/return_trampoline.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/macros.h"

enum {
    URETPROBE_SYSTEM_CALL = 335,
    HARMLESS = 0,
    FILTERED,
};

static volatile sig_atomic_t verdict_on_signal;

static void end_with_verdict(int signal_number)
{
    (void)signal_number;
    _exit(verdict_on_signal);
}

static void try_system_call(void)
{
    /* Refuses a call whose first argument is 1. */
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, URETPROBE_SYSTEM_CALL, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, 1, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    bool was_filtered = prctl(PR_GET_SECCOMP) > 0;
    sigset_t none;

    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGILL, end_with_verdict);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT_OF(code), code}) != 0)
        _exit(was_filtered ? FILTERED : HARMLESS);
    syscall(URETPROBE_SYSTEM_CALL, 1);
    verdict_on_signal = FILTERED;
    syscall(URETPROBE_SYSTEM_CALL, 0);

    /* The kernel has no such call, or sonde's own filter hides it. */
    _exit(was_filtered ? FILTERED : HARMLESS);
}

bool return_trampoline_is_filtered(void)
{
    static int status = -1;

    if (status == -1) {
        pid_t child = fork();

        if (child == 0)
            try_system_call();
        while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR)
            continue;
    }
    return !WIFEXITED(status) || WEXITSTATUS(status) != HARMLESS;
}
